"""The two checks on the baseline: its tests pass, and those that ran at the start still run."""

from collections.abc import Iterator

from msgspec import structs

from ralph_git.gate.baseline.causes import BaselineFailure, own_files, support_files
from ralph_git.gate.baseline.files import BaselineChange
from ralph_git.gate.baseline.trial import BaselineTrial
from ralph_git.gate.output import failure_report
from ralph_git.gate.policy import MAX_NAMED
from ralph_git.gate.runners.results import with_status
from ralph_git.gate.waivers import WaiverFactory, with_waivers
from ralph_git.model.verdict import CheckResult
from ralph_git.model.waivers import Waiver
from ralph_git.text import join_names, plural

BASELINE_TESTS = "the baseline tests"
_STILL_RUN = "each test that ran at the start still runs"


def check_baseline(trial: BaselineTrial, changes: list[BaselineChange]) -> Iterator[CheckResult]:
    if changes and not trial.place.shows_any_tree:
        yield _waived_unseen(trial, changes)
    elif changes:
        trial.run(changes)
        yield _baseline_tests_pass(trial, changes)
    if any(map(trial.at_start, trial.current)):
        yield _tests_still_run(trial, changes)


def _waived_unseen(trial: BaselineTrial, changes: list[BaselineChange]) -> CheckResult:
    """In the person's checkout no change is undone to see what it does, so each needs a waiver."""
    edited = [change for change in changes if not (change.is_added and change.is_test)]
    evidence = "the checks ran in the checkout, so they were not tried without this change"
    factory = WaiverFactory(trial.runner.spec)
    trial.waivers += (factory.for_file(change, evidence, [], {}) for change in edited)
    summary = f"{join_names(change.path for change in edited)} changed" if edited else ""
    return with_waivers(CheckResult("tests", BASELINE_TESTS, False, summary), trial.waivers)


def _baseline_tests_pass(trial: BaselineTrial, changes: list[BaselineChange]) -> CheckResult:
    flaky = tuple(sorted(trial.flaky))[:MAX_NAMED]
    result = CheckResult("tests", BASELINE_TESTS, True, seconds=trial.seconds, flaky=flaky)
    if not (failure := trial.failure):
        edited = [change.path for change in changes if not (change.is_added and change.is_test)]
        added = f"{plural(len(changes), 'new file')} left out"
        return structs.replace(result, result=f"{join_names(edited)} changed" if edited else added)
    check, paths = failure.result, join_names((w.subject for w in trial.waivers), 3)
    effect = f"fails ({check.result})" if check.result else "does not run all of them"
    summary = f"{paths} changed; without that, `{check.name}` {effect}"
    report = check.report or failure_report("", list(failure.tests))
    return with_waivers(structs.replace(result, result=summary, report=report), trial.waivers)


def _tests_still_run(trial: BaselineTrial, changes: list[BaselineChange]) -> CheckResult:
    lost, waivers, expected = list[str](), list[Waiver](), 0
    for command, output in trial.current.items():
        ids = trial.missing(command, output.tests.outcomes).lost
        expected += len(with_status(trial.at_start(command), "passed", "failed"))
        lost += ids
        waivers += _waivers(trial, command, [i for i in ids if i not in trial.explained], changes)
        waivers += trial.waivers if trial.explained.intersection(ids) else []
    if not lost:
        return CheckResult("tests", _STILL_RUN, True, f"all {expected} do" if expected else "")
    summary = f"no longer run: {join_names(lost, 3)}"
    failure = CheckResult("tests", _STILL_RUN, False, summary, failure_report("", lost))
    earlier = {waiver.digest: waiver for waiver in trial.waivers}
    return with_waivers(failure, (earlier.get(waiver.digest, waiver) for waiver in waivers))


def _waivers(
    trial: BaselineTrial, command: str, lost: list[str], changes: list[BaselineChange]
) -> Iterator[Waiver]:
    """Blame a changed file for the tests that run without its change, and else name the tests."""
    factory, start = WaiverFactory(trial.runner.spec), trial.at_start(command)
    by_changes = dict.fromkeys((id for id in lost if id in trial.proven), "")
    for rule in (own_files, support_files):
        failure = BaselineFailure(trial.current[command].result, by_changes, start)
        causes = rule(trial.place.repo, changes, failure) if by_changes else {}
        for change, ids in causes.items():
            verb = "runs" if len(ids) == 1 else "run"
            evidence = f"with this change, {plural(len(ids), 'passing test')} no longer {verb}"
            yield factory.for_file(change, evidence, ids, by_changes)
        blamed = {id for ids in causes.values() for id in ids}
        by_changes = {id: "" for id in by_changes if id not in blamed}
        lost = [id for id in lost if id not in blamed]
    yield from factory.for_missing(lost, start)
