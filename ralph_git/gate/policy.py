"""Judging one run of a check, test by test. Nothing here reads a file or runs a command."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import structs

from ralph_git.gate import output
from ralph_git.gate.runners.results import FAILED, Outcomes, TestResults, failed, with_status
from ralph_git.gate.waivers import WaiverFactory, with_waivers
from ralph_git.model.verdict import CheckResult, TestRun
from ralph_git.workspace.commands import CommandResult

MAX_NAMED = 20  # tests in a list that the journal stores


class EarlierResults(NamedTuple):
    """What one command gave before."""

    start: Outcomes
    start_run: TestRun | None
    previous: Outcomes  # in the last kept round
    same_tree: Outcomes
    is_retry: bool


def judge(
    command: str,
    completed: CommandResult,
    results: TestResults,
    earlier: EarlierResults,
    waivers: WaiverFactory,
) -> CheckResult:
    tests = _summarize(completed, results, earlier)
    flaky = _flaky(command, completed, results, earlier)
    result = CheckResult(
        "verify", command, True, seconds=completed.seconds, tests=tests, flaky=flaky
    )
    if not (summary := _failure_summary(completed, results, earlier)):
        return result
    messages = {id: results.messages.get(id, "") for id in failed(results.outcomes)}
    count = _count_failures(completed, results)
    lines = [f"{id}: {message}".removesuffix(": ") for id, message in messages.items()]
    result = structs.replace(
        result,
        passed=False,
        result=f"{summary}, {count} failing" if count else summary,
        report=output.failure_report(completed.output, lines),
        failing=count,
    )
    asked = waivers.for_failing(messages, results.outcomes) if tests and tests.old_failures else []
    return with_waivers(result, asked) if asked else result


def _failure_summary(
    completed: CommandResult, results: TestResults, earlier: EarlierResults
) -> str:
    """Return why the check fails. A failed test fails it, whatever the exit status."""
    if completed.error:
        return completed.error
    at_start = earlier.start_run
    was_incomplete = at_start and at_start.exit_status == 0 and at_start.problem
    if results.problem and not was_incomplete:
        return f"exit 0, but {results.problem}"
    return "exit 0" if failed(results.outcomes) else ""


def _count_failures(completed: CommandResult, results: TestResults) -> int | None:
    """Return None if a file that does not load may hide any number of failures."""
    if with_status(results.outcomes, "unloaded"):
        return None
    return len(failed(results.outcomes)) or output.count_failures(completed.output)


def _summarize(
    completed: CommandResult, results: TestResults, earlier: EarlierResults
) -> TestRun | None:
    now, start = results.outcomes, earlier.start
    broken = _first(broken_tests(bool(completed.error), results, earlier.previous))
    if not (now or results.problem or broken):
        return None
    ran_at_start = with_status(start, "passed", "failed")
    return TestRun(
        passed=len(with_status(now, "passed")),
        failed=len(failed(now)),
        skipped=len(with_status(now, "skipped")),
        exit_status=completed.status,
        problem=results.problem,
        fixed=sum(_status(now, id) == "passed" for id in with_status(start, "failed")),
        missing=sum(_status(now, id) in ("", "skipped") for id in ran_at_start),
        broken=broken,
        old_failures=_first(_old_failures(completed, results, earlier)),
    )


def broken_tests(has_failed: bool, results: TestResults, previous: Outcomes) -> list[str]:
    """List the tests that passed, and now fail or are kept from running by a new failure."""
    now = results.outcomes
    has_new_crash = any(id not in previous for id in with_status(now, "unloaded"))
    was_cut = has_failed and (has_new_crash or results.problem or not now)
    lost = ("", *FAILED) if was_cut else FAILED
    return [id for id in with_status(previous, "passed") if _status(now, id) in lost]


def _old_failures(
    completed: CommandResult, results: TestResults, earlier: EarlierResults
) -> list[str]:
    """List the failing tests, if the check ends as it did at the start and only for them."""
    now, at_start = results.outcomes, earlier.start_run
    if results.problem or not at_start or completed.status not in (0, at_start.exit_status):
        return []
    if with_status(now, "unloaded") and not with_status(now, "passed"):
        return []  # the runner has given up before any test
    failures = failed(now)
    return failures if all(_status(earlier.start, id) == now[id].status for id in failures) else []


def _flaky(
    command: str, completed: CommandResult, results: TestResults, earlier: EarlierResults
) -> tuple[str, ...]:
    if not results.outcomes:
        return (command,) if earlier.is_retry and not completed.error else ()
    return _flaky_tests(results.outcomes, earlier.same_tree)


def _flaky_tests(one: Outcomes, other: Outcomes) -> tuple[str, ...]:
    """List the tests that pass in one and fail in the other of two runs on the same tree."""
    return _first(id for id in one if {one[id].status, _status(other, id)} == {"passed", "failed"})


def _status(outcomes: Outcomes, id: str) -> str:
    return outcomes[id].status if id in outcomes else ""


def _first(ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(ids)[:MAX_NAMED]
