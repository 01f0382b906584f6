"""Comparing the checks on a merge with those on its parent, test by test."""

from collections.abc import Collection, Iterable

from msgspec import structs

from ralph_git.gate import policy, stored_results
from ralph_git.gate.runners.results import Outcomes, TestResults, failed, with_status
from ralph_git.git.repo import Repo
from ralph_git.loop.progress import metric_regression
from ralph_git.model.run import Run
from ralph_git.model.verdict import CheckResult, TestRun, Verdict
from ralph_git.parallel.merge_queue import Candidate
from ralph_git.runner.job_run import is_comparable
from ralph_git.text import join_names

_NOT_RUN = "the checks"


def not_run(tree: str, error: str) -> Verdict:
    return Verdict(tree, (CheckResult("verify", _NOT_RUN, False, f"they could not run: {error}"),))


def judged(repo: Repo, run: Run, merge: Candidate, verdict: Verdict) -> Candidate:
    """Return a merge onto the run's tip with its problem, if it has one."""
    if problem := _first_regression(repo, run.verdict, verdict, excused=()):
        flaky = run.flaky.union(verdict.flaky)
        is_flaky = not _first_regression(repo, run.verdict, verdict, excused=flaky)
        return merge._replace(problem=problem, is_flaky=is_flaky)
    if not (job := run.jobs.get(merge.job)):
        return merge
    if run.settings.ratchet and (problem := metric_regression(run, verdict)):
        return merge._replace(problem=problem)
    if job.base == run.tip or not (own := run.verdict_of(job)):
        return merge
    verdicts = (job.base_verdict, verdict, run.verdict, own)
    base, merged, *sides = (stored_results.of_verdict(repo, each) for each in verdicts)
    return merge._replace(problem=_silenced(base, sides, merged))


def with_flaky(repo: Repo, first: Verdict, second: Verdict) -> Verdict:
    """Return the second verdict on a tree, which names what had another outcome in the first."""

    def marked(check: CheckResult) -> CheckResult:
        if not (old := first.result_of(check.kind, check.name)):
            return check
        ids = policy.flaky_tests(*(stored_results.load(repo, each.tests) for each in (check, old)))
        whole = (check.name,) if old.blocks and not check.blocks else ()
        return structs.replace(check, flaky=ids or whole)

    return structs.replace(second, checks=tuple(map(marked, second.checks)))


def _first_regression(repo: Repo, before: Verdict, now: Verdict, excused: Collection[str]) -> str:
    """Return what got worse, with that check's report below, or an empty string."""
    for check in (c for c in now.checks if c.kind == "verify" and c.name not in excused):
        old = None if check.name == _NOT_RUN else before.result_of("verify", check.name)
        if reason := _regression(repo, old, structs.replace(check, flaky=()), excused):
            return f"{reason}\n\n{check.report}".strip()
    return ""


def _silenced(base: Outcomes, sides: Iterable[Outcomes], merged: Outcomes) -> str:
    """Name the tests that one side has added, and that the other keeps from running.

    No job's gate has seen that. A test that is gone counts only with its whole file, as ids vary.
    """
    running = {merged[id].file for id in with_status(merged, "passed", "failed")}
    ids = (
        id
        for side in sides
        for id in with_status(side, "passed")
        if id not in base
        if (merged[id].status == "skipped" if id in merged else side[id].file not in running)
    )
    names = join_names(ids, 3)
    return names and f"the merge keeps tests from running: {names}"


def _regression(
    repo: Repo, old: CheckResult | None, now: CheckResult, flaky: Collection[str]
) -> str:
    if not old:
        return f"`{now.name}` fails ({now.result})" if now.blocks else ""
    previous, outcomes = (stored_results.load(repo, each.tests) for each in (old, now))
    results = TestResults(outcomes, problem=now.tests.problem if now.tests else "")
    broken = policy.broken_tests(now.blocks, results, previous)
    if broken and not now.tests:
        return f"it broke `{now.name}`, which no longer runs its tests"
    # A test that a file which did not load has hidden so far is not new.
    known = {*failed(previous), *flaky} if previous and is_comparable(old) else outcomes
    if new := [id for id in failed(outcomes) if id not in known]:
        return f"it {'broke' if broken else 'adds failing tests:'} {join_names(new, 3)}"
    tests = now.tests and structs.replace(now.tests, broken=tuple(broken))
    if old.waivers and old.tests and tests and _end_alike(old.tests, tests):
        old = structs.replace(old, passed=False, waivable=False)  # a merge's check has no waivers
    return policy.regression(old, structs.replace(now, tests=tests), flaky)


def _end_alike(one: TestRun, other: TestRun) -> bool:
    return (one.exit_status, one.problem) == (other.exit_status, other.problem)
