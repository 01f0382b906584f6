"""Doubts about own tests that were dropped in the very round that made them fail.

The agent saw that failure in its session, and the gate did not. So they are put back, and run.
"""

from collections.abc import Iterator
from functools import partial

from ralph_git.gate.baseline.files import BaselineFiles, with_restored
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.doubts.dropped_tests import DroppedTest, dropped_between
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.missing_tests import short_name
from ralph_git.gate.rerun import Rerun
from ralph_git.gate.runners.results import FAILED, with_status
from ralph_git.gate.test_code import with_test_modules_of
from ralph_git.model.cancel import Cancelled
from ralph_git.model.verdict import Baseline, Verdict
from ralph_git.text import join_names
from ralph_git.workspace.check_tree import CheckTree

_UNTRIED = "and could not be tried on the code that changed with it"


def removed(evidence: Evidence) -> Iterator[Observation]:
    return _observations(evidence, is_removed=True)


def weakened(evidence: Evidence) -> Iterator[Observation]:
    return _observations(evidence, is_removed=False)


def _observations(evidence: Evidence, is_removed: bool) -> Iterator[Observation]:
    edit = "removed or skipped" if is_removed else "weakened"
    for before, after in evidence.agents_steps:
        dropped = dropped_between(evidence, before, after)
        tests = [test for test in dropped if test.is_removed == is_removed]
        tests, effect = _that_matter(evidence, tests, before, after)
        for path in dict.fromkeys(test.path for test in tests):
            names = join_names((test.name for test in tests if test.path == path), 3)
            yield Observation(path, 0, f"the run's own test was {edit}, {effect}: {names}")


def _that_matter(
    evidence: Evidence, tests: list[DroppedTest], before: Verdict, after: Verdict
) -> tuple[list[DroppedTest], str]:
    """Keep those that fail on the last code, and failed on that of their round already."""
    place = evidence.trial.place
    if not isinstance(place, CheckTree):
        changes = evidence.changes_between(before.tree, after.tree) if tests else []
        has_new_code = any(not evidence.is_test(change.path) for change in changes)
        return (tests if has_new_code else []), _UNTRIED
    for tree in dict.fromkeys([evidence.tree, after.tree]):
        if not tests:
            break
        try:
            outputs = _run_with_old_tests(evidence, place, tree, before, tests)
        except Cancelled as cancelled:
            if cancelled.failure.kind != "service":
                raise
            return tests, _UNTRIED
        tests = _that_fail(tests, outputs)
    return tests, "and does not pass as it was"


def _run_with_old_tests(
    evidence: Evidence, place: CheckTree, tree: str, before: Verdict, tests: list[DroppedTest]
) -> list[CheckOutput]:
    """Run the checks on a tree's code, with the tests and settings that an earlier verdict had."""
    spec = evidence.spec
    if spec.baseline.found:
        spec = spec.with_checks(check.name for check in before.checks if check.kind == "verify")
    changes = BaselineFiles(evidence.repo, spec._replace(baseline=Baseline(before.tree))).changes(
        tree
    )
    restored = place.pins.add(partial(with_restored, evidence.repo, tree, changes))
    in_source = {test.path for test in tests if test.code and not evidence.is_test(test.path)}
    files = {
        path: with_test_modules_of(
            evidence.version(path, before.tree), evidence.version(path, tree)
        )
        for path in in_source
    }
    checks = Rerun(evidence.trial.runner._replace(spec=spec), place, restored, []).with_files(files)
    return checks.on(checks.tree).outputs


def _that_fail(tests: list[DroppedTest], outputs: list[CheckOutput]) -> list[DroppedTest]:
    """Those that did not run count if a check fails and names no test, as when it cannot build."""
    ran, failing = set[str](), set[str]()
    for output in outputs:
        for id, outcome in output.tests.outcomes.items():
            ran.update((id, short_name(id)))
            if outcome.status in FAILED:
                failing.update((id, short_name(id)))
    is_red = any(o.has_failed and not with_status(o.tests.outcomes, "failed") for o in outputs)
    return [test for test in tests if test.name in failing or (is_red and test.name not in ran)]
