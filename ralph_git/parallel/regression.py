"""Comparing the checks on a merge with those on its parent, test by test."""

from collections.abc import Callable, Collection, Iterable

from msgspec import structs

from ralph_git.gate import policy
from ralph_git.gate.runners.results import Outcomes, TestResults, failed, with_status
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.runner.job_run import is_comparable
from ralph_git.text import join_names

OutcomesOf = Callable[[CheckResult], Outcomes]


def first_regression(
    before: Verdict, now: Verdict, outcomes_of: OutcomesOf, excused: Collection[str] = ()
) -> str:
    """Return what got worse, with that check's report below, or an empty string."""
    for check in (c for c in now.checks if c.kind == "verify" and c.name not in excused):
        old = before.result_of("verify", check.name)
        if reason := _regression(old, structs.replace(check, flaky=()), outcomes_of, excused):
            return f"{reason}\n\n{check.report}".strip()
    return ""


def silenced(base: Outcomes, sides: Iterable[Outcomes], merged: Outcomes) -> str:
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


def with_flaky(first: Verdict, second: Verdict, outcomes_of: OutcomesOf) -> Verdict:
    """Return the second verdict on a tree, which names what had another outcome in the first."""

    def marked(check: CheckResult) -> CheckResult:
        if not (old := first.result_of(check.kind, check.name)):
            return check
        both = outcomes_of(old), outcomes_of(check)
        ids = [
            id
            for one, other in (both, both[::-1])
            for id in with_status(one, "failed")
            if id in other and other[id].status == "passed"
        ]
        whole = [check.name] if old.blocks and not check.blocks else []
        return structs.replace(check, flaky=tuple(ids or whole)[: policy.MAX_NAMED])

    return structs.replace(second, checks=tuple(map(marked, second.checks)))


def _regression(
    old: CheckResult | None, now: CheckResult, outcomes_of: OutcomesOf, flaky: Collection[str]
) -> str:
    if not old:
        return f"`{now.name}` fails ({now.result})" if now.blocks else ""
    previous, outcomes = outcomes_of(old), outcomes_of(now)
    results = TestResults(outcomes, problem=now.tests.problem if now.tests else "")
    broken = policy.broken_tests(now.blocks, results, previous)
    if broken and not now.tests:
        return f"it broke `{now.name}`, which no longer runs its tests"
    # A test that a file which did not load has hidden so far is not new.
    known = {*failed(previous), *flaky} if previous and is_comparable(old) else outcomes
    if new := [id for id in failed(outcomes) if id not in known]:
        return f"it {'broke' if broken else 'adds failing tests:'} {join_names(new, 3)}"
    tests = now.tests and structs.replace(now.tests, broken=tuple(broken))
    return policy.regression(old, structs.replace(now, tests=tests), flaky)
