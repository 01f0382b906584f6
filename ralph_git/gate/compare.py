"""Whether a verdict is worse than an earlier one: for --ratchet, the merge queue and apply."""

from collections.abc import Collection
from typing import NamedTuple

from ralph_git.gate import policy, stored_results
from ralph_git.gate.runners.results import Outcomes, TestResults, failed, with_status
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.text import join_names, plural
from ralph_git.units import parse_target


class Merge(NamedTuple):
    """The verdicts on the rest of a merge, beside that on the branch which is merged into."""

    base: Verdict
    theirs: Verdict


def regression(
    repo: Repo,
    before: Verdict,
    now: Verdict,
    flaky: Collection[str] = (),
    target: str = "",
    merge: Merge | None = None,
) -> str:
    """Return what got worse, or an empty string. For a check, its report follows on later lines.

    A round may add a test that fails, to make it pass later. A merge may not, and has to keep
    what either side has gained. The metric counts if there is a `target`.
    """
    for check in now.checks:
        if check.kind != "verify" and not (merge and check.kind == "metric"):
            continue
        old = before.result_of(check.kind, check.name)
        previous = stored_results.of_check(repo, before, check.name)
        outcomes = stored_results.load(repo, check.tests)
        reason = check_regression(old, check, previous, outcomes, flaky, may_add_failures=not merge)
        if reason := reason or (_lost_fix(repo, check, merge) if merge else ""):
            return f"{reason}\n\n{check.report}".strip()
    return _metric_regression(before, now, target) or (
        _silenced(repo, before, now, merge) if merge else ""
    )


def check_regression(
    old: CheckResult | None,
    now: CheckResult,
    previous: Outcomes,
    outcomes: Outcomes,
    flaky: Collection[str] = (),
    may_add_failures: bool = True,
) -> str:
    """Compare two runs of one check, each with its tests."""
    if not old:
        return f"`{now.name}` fails ({now.result})" if now.blocks and not may_add_failures else ""
    results = TestResults(outcomes, problem=now.tests.problem if now.tests else "")
    broken = policy.broken_tests(not now.passed, results, previous)
    if broken and not outcomes:
        return f"it broke `{now.name}`, which no longer runs its tests"
    known = {*failed(previous), *broken}
    new = [id for id in failed(outcomes) if id not in known]
    if real := [id for id in broken if id not in flaky]:
        return f"it broke {join_names(real, 3)}" + ("" if old.blocks else f", in `{now.name}`")
    # A test that a file which did not load has hidden so far is not new.
    if new and previous and is_comparable(old) and not may_add_failures:
        return f"it adds failing tests: {join_names(new, 3)}"
    if not now.blocks or (broken and not new):
        return ""
    if not old.blocks and (new or not _has_same_failures(old, now)):
        return f"it broke `{now.name}`"
    has_only_counts = not (now.tests and old.tests)
    if has_only_counts and old.failing and now.failing and now.failing > old.failing:
        return f"`{now.name}` went from {old.failing} to {plural(now.failing, 'failing test')}"
    return ""


def is_comparable(check: CheckResult) -> bool:
    """Return whether a check passes, or else names every test that keeps it from passing."""
    return not check.blocks or bool(check.tests and check.failing and not check.tests.problem)


def _has_same_failures(old: CheckResult, now: CheckResult) -> bool:
    """Return whether a check that passed only by waivers, which a merge's lacks, ends as it did."""
    if not (old.waivers and old.tests and now.tests):
        return False
    return (old.tests.exit_status, old.tests.problem) == (now.tests.exit_status, now.tests.problem)


def _metric_regression(before: Verdict, now: Verdict, target: str) -> str:
    if before.metric is None or not target:
        return ""
    if now.metric is None:
        return "the metric could not be measured"
    if parse_target(target).score(now.metric) < parse_target(target).score(before.metric):
        return f"the metric went from {before.metric:g} to {now.metric:g}"
    return ""


def _lost_fix(repo: Repo, check: CheckResult, merge: Merge) -> str:
    base, theirs = (verdict.result_of(check.kind, check.name) for verdict in merge)
    if not (check.blocks and base and theirs):
        return ""
    if not (base.tests and theirs.tests and check.tests):
        is_lost = base.blocks and not theirs.blocks
        return f"`{check.name}` was fixed, but fails again" if is_lost else ""
    at_base, fixed, now = (stored_results.load(repo, each.tests) for each in (base, theirs, check))
    lost = set(failed(at_base)).intersection(with_status(fixed, "passed"), failed(now))
    return f"these were fixed, but fail again: {join_names(sorted(lost), 3)}" if lost else ""


def _silenced(repo: Repo, ours: Verdict, merged: Verdict, merge: Merge) -> str:
    """Name the tests that one side has added, and that the other keeps from running.

    Neither side's gate has seen that. A test that is gone counts only with its file, as ids vary.
    """
    if ours.tree == merge.base.tree:
        return ""
    verdicts = (merge.base, merged, ours, merge.theirs)
    base, now, *sides = (stored_results.of_verdict(repo, verdict) for verdict in verdicts)
    running = {now[id].file for id in with_status(now, "passed", "failed")}

    def is_silenced(id: str, side: Outcomes) -> bool:
        return now[id].status == "skipped" if id in now else side[id].file not in running

    added = ((id, side) for side in sides for id in with_status(side, "passed") if id not in base)
    names = join_names((id for id, side in added if is_silenced(id, side)), 3)
    return names and f"the merge keeps tests from running: {names}"
