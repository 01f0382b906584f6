"""Finding the run's own tests that were taken away or loosened between two verdicts."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ralph_git.gate import stored_results
from ralph_git.gate.doubts import removed_code, successors
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.doubts.result_index import ResultIndex, TestKey
from ralph_git.gate.doubts.successors import TestSummary
from ralph_git.gate.missing_tests import find_missing
from ralph_git.gate.runners.results import FAILED, Outcomes, with_status
from ralph_git.gate.test_code import tests_in
from ralph_git.git import trees
from ralph_git.model.verdict import Verdict


class DroppedTest(NamedTuple):
    key: TestKey
    is_removed: bool  # or skipped; else it is weaker
    was_failing: bool  # as the gate saw
    code: str = ""  # empty if only the results tell of it
    assertion: str = ""  # one that is lost


@dataclass
class VerdictPair:
    """An earlier verdict beside a later one."""

    evidence: Evidence
    before: Verdict
    old_tree: str  # that of `before`, with what a person has changed since
    after: Verdict

    def dropped(self) -> list[DroppedTest]:
        old, new = self._edited_tests()
        namesakes = defaultdict(list)
        for test in new:
            namesakes[test.name].append(test)
        judged = (self._judge(test, namesakes[test.name], new) for test in old)
        by_source = list(filter(None, judged))
        # One that was renamed or moved has lost its id too, and has just been judged.
        left = set(map(_key, old)) - set(map(_key, new))
        by_results = self._no_longer_run(but=left.union(each.key for each in by_source))
        found = by_source + by_results
        return [each for each in found if each.was_failing or not self._goes_with_code(each)]

    @property
    def may_hide_a_failure(self) -> bool:
        """It cannot if all checks had passed on the very same code."""
        is_same_code = all(self.evidence.is_test(change.path) for change in self._changes)
        return self._was_red or self.old_tree != self.before.tree or not is_same_code

    @cached_property
    def results(self) -> ResultIndex:
        return ResultIndex(stored_results.of_verdict(self.evidence.repo, self.before))

    @property
    def _was_red(self) -> bool:
        return any(check.kind == "verify" and check.blocks for check in self.before.checks)

    @cached_property
    def _changes(self) -> list[trees.FileChange]:
        return self.evidence.changes_between(self.old_tree, self.after.tree)

    @cached_property
    def _has_new_code(self) -> bool:
        return any(source.added_code for source in self.evidence.sources_in(self._changes))

    @cached_property
    def _removed_code(self) -> removed_code.RemovedCode:
        return removed_code.removed_by(self.evidence, self._changes)

    @cached_property
    def _passed_earlier(self) -> ResultIndex:
        passed: Outcomes = {}
        for verdict in self.evidence.verdicts:
            if verdict is self.before:
                break
            outcomes = stored_results.of_verdict(self.evidence.repo, verdict)
            passed |= {id: outcomes[id] for id in with_status(outcomes, "passed")}
        return ResultIndex(passed)

    def _edited_tests(self) -> tuple[list[TestSummary], list[TestSummary]]:
        """Return the own tests that are not there as they were, and all that are new or changed."""
        evidence, old, new = self.evidence, list[TestSummary](), list[TestSummary]()
        for source in evidence.sources_with_tests(self._changes):
            gone, added = successors.edited_tests(source.old, source.new)
            new += added
            if gone:
                at_start = evidence.version(source.path, evidence.spec.baseline.tree)
                of_baseline = {test.name for test in tests_in(at_start)}
                old += (test for test in gone if test.name not in of_baseline)
        return old, new

    def _judge(
        self, old: TestSummary, namesakes: list[TestSummary], new_tests: list[TestSummary]
    ) -> DroppedTest | None:
        heirs = [new for new in namesakes if successors.takes_the_place(new, old)]
        heirs = heirs or [new for new in new_tests if successors.takes_the_place(new, old)]
        if any(successors.expects_the_same(new, old) for new in heirs):
            return None
        was_failing = self._was_failing(_key(old))
        if heirs and (not was_failing or self._may_have_been_wrong(_key(old))):
            return None
        kept = {signature for new in namesakes for signature in new.assertions}
        lost = (text for signature, text in old.assertions.items() if signature not in kept)
        return DroppedTest(_key(old), not namesakes, was_failing, old.code, next(lost, ""))

    def _was_failing(self, test: TestKey) -> bool:
        """With no results test by test, any of them may be the one that failed."""
        if not self.evidence.has_results:
            return self._was_red
        return self._has_failed_tests and "failed" in self.results.statuses_of(test)

    @property
    def _has_failed_tests(self) -> bool:
        return any(check.tests and check.tests.failed for check in self.before.checks)

    def _may_have_been_wrong(self, test: TestKey) -> bool:
        """A test that has never passed may change along with the code."""
        return self._has_new_code and not self._passed_earlier.ids_of(test)

    def _no_longer_run(self, but: set[TestKey]) -> list[DroppedTest]:
        """The results also show a row that has left a table, or a test that a setting skips."""
        lost = self._lost_results()
        known = {id for test in but for id in self.results.ids_of(test)} if lost else set()
        return [
            DroppedTest(TestKey(id, test.file), is_removed=True, was_failing=test.status in FAILED)
            for id, test in lost.items()
            if id not in known
        ]

    def _lost_results(self) -> Outcomes:
        evidence, repo = self.evidence, self.evidence.repo
        by_a_person = set(trees.changed_paths(repo, self.before.tree, self.old_tree))
        now = stored_results.of_verdict(repo, self.after)
        lost = {}
        for check in self.before.checks:
            if not (evidence.spec.baseline.found or check.name in evidence.trial.current):
                continue
            old = stored_results.load(repo, check.tests)
            at_start = evidence.trial.at_start(check.name)
            of_check = stored_results.of_check(repo, self.after, check.name)
            has_run_all = of_check and not with_status(of_check, "unloaded")
            for id in find_missing(old, now, lambda _file: True).lost:
                is_own = id in old and id not in at_start and old[id].file not in by_a_person
                if is_own and (has_run_all or old[id].status in FAILED):
                    lost[id] = old[id]
        return lost

    def _goes_with_code(self, test: DroppedTest) -> bool:
        file = self.evidence.version(test.key.path, self.old_tree).text
        imports = removed_code.imports_in(file)
        return self._removed_code.is_used_by(test.code or f"{test.key.name} {imports}", imports)


def _key(test: TestSummary) -> TestKey:
    return TestKey(test.name, test.path)
