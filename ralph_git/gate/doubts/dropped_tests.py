"""Finding the run's own tests that were taken away or loosened between two verdicts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ralph_git.gate import stored_results, syntax
from ralph_git.gate.doubts import removed_code, successors
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.doubts.successors import TestSummary
from ralph_git.gate.missing_tests import find_missing
from ralph_git.gate.runners.results import FAILED, Outcomes, TestOutcome, with_status
from ralph_git.gate.test_code import tests_in
from ralph_git.git import trees
from ralph_git.model.verdict import Verdict

_PLACEHOLDER = re.compile(r"%[\w#]|\$\{.*?\}|\$[\w.]+")  # in the name of a table's test


class OwnTest(NamedTuple):
    name: str  # or its whole id, if only the results tell of it
    path: str
    summary: TestSummary | None = None

    def ids_in(self, outcomes: Outcomes) -> list[str]:
        """List its results. Some runners name a package where others name a file."""
        if not self.summary:
            return [self.name] if self.name in outcomes else []
        name = ".*".join(map(re.escape, _PLACEHOLDER.split(self.name)))
        start = " |::" if self.path.endswith(".rb") else r"::| > |\."
        pattern = re.compile(rf"(^|{start}){name}($|[\[/])")
        files = {test.file for test in outcomes.values()}
        own = {file for file in files if file == self.path or not syntax.is_source(file)}
        return [id for id, test in outcomes.items() if test.file in own and pattern.search(id)]


class DroppedTest(NamedTuple):
    test: OwnTest
    is_removed: bool  # or skipped; else it is weaker
    was_failing: bool  # as the gate saw
    assertion: str = ""  # one that is lost


@dataclass
class Comparison:
    """An earlier verdict beside a later one."""

    evidence: Evidence
    before: Verdict
    old_tree: str  # that of `before`, with what a person has changed since
    after: Verdict

    def dropped(self) -> list[DroppedTest]:
        old, new = self._edited_tests()
        found = [each for test in old if (each := self._judge(test, new))]
        # The source tells more than the results do, where it tells anything.
        new_names = {test.name for test in new}
        judged = [each.test for each in found]
        judged += (test for test in old if test.name not in new_names)
        lost = dict(self._no_longer_run())
        for test in judged:
            for id in test.ids_in(lost):
                del lost[id]
        found += (
            DroppedTest(OwnTest(id, t.file), True, t.status in FAILED) for id, t in lost.items()
        )
        return [each for each in found if each.was_failing or not self._goes_with_code(each.test)]

    @cached_property
    def has_new_code(self) -> bool:
        sources = self.evidence.sources_in(self._changes)
        return any(source.added_code for source in sources)

    @cached_property
    def has_other_code(self) -> bool:
        return not all(self.evidence.is_test(change.path) for change in self._changes)

    @cached_property
    def _changes(self) -> list[trees.FileChange]:
        return self.evidence.changes_between(self.old_tree, self.after.tree)

    @cached_property
    def _failures(self) -> Outcomes:
        outcomes = stored_results.of_verdict(self.evidence.repo, self.before)
        return {id: outcomes[id] for id in with_status(outcomes, "failed")}

    @cached_property
    def _removed_code(self) -> removed_code.RemovedCode:
        return removed_code.removed_by(self.evidence, self._changes)

    def _edited_tests(self) -> tuple[list[OwnTest], list[TestSummary]]:
        """Return the own tests that are not there as they were, and all that are new or changed."""
        evidence, old, new = self.evidence, list[OwnTest](), list[TestSummary]()
        for source in evidence.sources_with_tests(self._changes):
            path = source.path
            before, now = map(successors.tests_by_code, (source.old, source.new))
            new += (successors.summary(path, c, now[c]) for c in now if c not in before)
            gone = [successors.summary(path, c, before[c]) for c in before if c not in now]
            if gone:
                at_start = evidence.version(path, evidence.spec.baseline.tree)
                of_baseline = {test.name for test in tests_in(at_start)}
                old += (OwnTest(t.name, path, t) for t in gone if t.name not in of_baseline)
        return old, new

    def _judge(self, test: OwnTest, new_tests: list[TestSummary]) -> DroppedTest | None:
        old = test.summary
        assert old
        heirs = [new for new in new_tests if successors.takes_the_place(new, old)]
        if any(old.assertions.keys() <= new.assertions.keys() for new in heirs):
            return None
        was_failing = self._was_failing(test)
        if heirs and (not was_failing or self._may_have_been_wrong(test)):
            return None
        namesakes = [new for new in new_tests if new.name == test.name]
        kept = {signature for new in namesakes for signature in new.assertions}
        lost = (text for signature, text in old.assertions.items() if signature not in kept)
        return DroppedTest(test, not namesakes, was_failing, next(lost, ""))

    def _was_failing(self, test: OwnTest) -> bool:
        """With no results test by test, any of them may be the one that failed."""
        checks = [check for check in self.before.checks if check.kind == "verify"]
        if any(check.tests for check in checks):
            return bool(test.ids_in(self._failures))
        return any(check.blocks for check in checks)

    def _may_have_been_wrong(self, test: OwnTest) -> bool:
        """A test that has never passed may change along with the code."""
        for verdict in self.evidence.verdicts:
            if verdict is self.before:
                break
            outcomes = stored_results.of_verdict(self.evidence.repo, verdict)
            if {outcomes[id].status for id in test.ids_in(outcomes)} == {"passed"}:
                return False
        return self.has_new_code

    def _no_longer_run(self) -> Iterator[tuple[str, TestOutcome]]:
        """The results also show a row that has left a table, or a test that a setting skips."""
        evidence, repo = self.evidence, self.evidence.repo
        by_a_person = set(trees.changed_paths(repo, self.before.tree, self.old_tree))
        now = stored_results.of_verdict(repo, self.after)
        for check in self.before.checks:
            if not (evidence.spec.baseline.found or check.name in evidence.trial.current):
                continue
            old, at_start = (
                stored_results.load(repo, check.tests),
                evidence.trial.at_start(check.name),
            )
            of_check = stored_results.of_check(repo, self.after, check.name)
            has_run_all = of_check and not with_status(of_check, "unloaded")
            for id in find_missing(old, now, lambda _file: True).lost:
                is_own = id in old and id not in at_start and old[id].file not in by_a_person
                if is_own and (has_run_all or old[id].status in FAILED):
                    yield id, old[id]

    def _goes_with_code(self, test: OwnTest) -> bool:
        file = self.evidence.version(test.path, self.old_tree).text
        return self._removed_code.is_used_by(test.summary.code if test.summary else test.name, file)
