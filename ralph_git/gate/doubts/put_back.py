"""Running the checks with dropped tests put back, to learn whether those fail."""

from dataclasses import dataclass, replace
from functools import partial

from ralph_git.gate.baseline.files import BaselineFiles, with_restored
from ralph_git.gate.baseline.trial import may_try_more
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.doubts.dropped_tests import Comparison, OwnTest
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.rerun import Rerun
from ralph_git.gate.runners.results import FAILED, with_status
from ralph_git.gate.test_code import with_test_modules_of
from ralph_git.model.cancel import Cancelled
from ralph_git.model.verdict import Baseline, GateSpec
from ralph_git.workspace.check_tree import CheckTree


@dataclass
class PutBack:
    evidence: Evidence
    _count: int = 0
    _seconds: float = 0.0

    def passing(self, step: Comparison, tests: list[OwnTest], tree: str) -> list[OwnTest] | None:
        """Return those that pass on a tree's code, or None if that cannot be tried."""
        place = self.evidence.trial.place
        if not (isinstance(place, CheckTree) and may_try_more(self._count, self._seconds)):
            return None
        try:
            outputs = self._run(place, step, tests, tree)
        except Cancelled as cancelled:
            if cancelled.failure.kind != "service":
                raise
            return None
        self._count += 1
        self._seconds += sum(output.result.seconds for output in outputs)
        return [test for test in tests if not _fails(test, outputs)]

    def _run(
        self, place: CheckTree, step: Comparison, tests: list[OwnTest], tree: str
    ) -> list[CheckOutput]:
        evidence, spec = self.evidence, self._spec_for(step)
        paths = {test.path for test in tests if test.summary}
        files = BaselineFiles(evidence.repo, spec._replace(baseline=Baseline(step.old_tree)))
        changes = files.changes(tree)
        if all(test.summary for test in tests):  # so no setting or shared helper has dropped one
            changes = [each for each in changes if each.path in paths or not each.change.new]
        restored = place.pins.add(partial(with_restored, evidence.repo, tree, changes))
        in_source = {}
        for path in paths:
            if not evidence.is_test(path):
                old, new = evidence.version(path, step.old_tree), evidence.version(path, tree)
                in_source[path] = with_test_modules_of(old, new)
        runner = evidence.trial.runner._replace(spec=spec)
        checks = Rerun(runner, place, restored, []).with_files(in_source)
        return checks.on(checks.tree).outputs

    def _spec_for(self, step: Comparison) -> GateSpec:
        """Checks that were found follow the files, so the tests may have had others."""
        spec = self.evidence.spec
        if spec.baseline.found:
            spec = spec.with_checks(c.name for c in step.before.checks if c.kind == "verify")
        return spec._replace(settings=replace(spec.settings, metric=""))


def _fails(test: OwnTest, outputs: list[CheckOutput]) -> bool:
    """One with no result fails with a check that names no failed test, as when it cannot build."""
    outcomes = {id: each for output in outputs for id, each in output.tests.outcomes.items()}
    if ids := test.ids_in(outcomes):
        return any(outcomes[id].status in FAILED for id in ids)
    return any(o.has_failed and not with_status(o.tests.outcomes, "failed") for o in outputs)
