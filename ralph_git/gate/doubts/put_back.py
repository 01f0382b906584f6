"""Running the checks with dropped tests put back, to learn whether those fail."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ralph_git.gate.baseline.files import BaselineFiles, with_restored
from ralph_git.gate.baseline.trial import may_try_more
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.doubts.dropped_tests import DroppedTest, VerdictPair
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.doubts.result_index import ResultIndex, TestKey
from ralph_git.gate.rerun import Rerun
from ralph_git.gate.runners.results import with_status
from ralph_git.gate.test_code import with_tests_of
from ralph_git.model.cancel import Cancelled
from ralph_git.model.verdict import Baseline, GateSpec
from ralph_git.workspace.check_tree import CheckTree

Result = Literal["passes", "fails", "untried"]


@dataclass
class PutBack:
    evidence: Evidence
    _count: int = 0
    _seconds: float = 0.0

    def results(
        self, step: VerdictPair, tests: list[DroppedTest], tree: str
    ) -> dict[TestKey, Result]:
        """Run these tests, as they were before the step, on a tree's code."""
        place = self.evidence.trial.place
        untried: dict[TestKey, Result] = {test.key: "untried" for test in tests}
        may_try = bool(tests) and may_try_more(self._count, self._seconds)
        if not (may_try and isinstance(place, CheckTree)):
            return untried
        try:
            outputs = self._run(place, step, tests, tree)
        except Cancelled as cancelled:
            if cancelled.failure.kind != "service":
                raise
            return untried
        self._count += 1
        self._seconds += sum(output.result.seconds for output in outputs)
        index = ResultIndex({id: t for o in outputs for id, t in o.tests.outcomes.items()})
        is_broken = any(map(_could_not_run_all, outputs))
        return {test.key: _result(step, test, index, is_broken) for test in tests}

    def _run(
        self, place: CheckTree, step: VerdictPair, tests: list[DroppedTest], tree: str
    ) -> list[CheckOutput]:
        evidence, spec = self.evidence, self._spec_for(step)
        paths = {test.key.path for test in tests if test.code}
        files = BaselineFiles(evidence.repo, spec._replace(baseline=Baseline(step.old_tree)))
        changes = files.changes(tree)
        if all(test.code for test in tests):  # so no setting or shared helper has dropped one
            changes = [each for each in changes if each.path in paths or not each.change.new]
        restored = place.pins.add(partial(with_restored, evidence.repo, tree, changes))
        in_source = {}
        for path in paths:
            if not evidence.is_test(path):
                old, new = evidence.version(path, step.old_tree), evidence.version(path, tree)
                in_source[path] = with_tests_of(old, new)
        runner = evidence.trial.runner._replace(spec=spec)
        checks = Rerun(runner, place, restored, []).with_files(in_source)
        return checks.on(checks.tree).outputs

    def _spec_for(self, step: VerdictPair) -> GateSpec:
        """Checks that were found follow the files, so the tests may have had others."""
        spec = self.evidence.spec
        if spec.baseline.found:
            spec = spec.with_checks(c.name for c in step.before.checks if c.kind == "verify")
        return spec._replace(settings=replace(spec.settings, metric=""))


def _result(step: VerdictPair, test: DroppedTest, now: ResultIndex, is_broken: bool) -> Result:
    statuses = now.statuses_of(test.key)
    if statuses & {"failed", "unloaded"}:
        return "fails"
    if "passed" in statuses:
        return "passes"
    if not step.evidence.has_results:  # the exit status is all there is
        return "fails" if is_broken else "passes"
    # Some cannot be put back, such as a doctest. That clears only one that had not failed.
    return "untried" if is_broken or test.was_failing else "passes"


def _could_not_run_all(output: CheckOutput) -> bool:
    outcomes = output.tests.outcomes
    has_unloaded = bool(with_status(outcomes, "unloaded"))
    return output.has_failed and (has_unloaded or not with_status(outcomes, "failed"))
