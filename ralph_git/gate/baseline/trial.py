"""Running the checks with changes to the baseline undone, to find those that they depend on.

All are undone first. While a check then goes wrong, its causes are searched for and put back, so
the waived changes are always enough for the baseline tests to pass.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from ralph_git.gate import stored_results
from ralph_git.gate.baseline import suspects
from ralph_git.gate.baseline.causes import Cause, CauseSearch, Effect, Effects
from ralph_git.gate.baseline.files import BaselineChange, BaselineFiles, with_restored
from ralph_git.gate.baseline.suspects import Suspect
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.missing_tests import MissingTests, find_missing, short_name, without_parameters
from ralph_git.gate.runners.results import Outcomes, failed, with_status
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import tests_in
from ralph_git.git import trees
from ralph_git.model.verdict import History, TestRun
from ralph_git.text import parent_directories
from ralph_git.workspace.check_tree import CheckPlace

_DECLARES_SKIP = re.compile(rb"(?i)skip|xfail|expectedFailure|\bx(it|describe)\b|\.todo|pending")
# Trials go on while there have been few, or while they have been quick.
_FEW_TRIALS, _MAX_TRIALS, _QUICK_SECONDS = 5, 40, 120


class Problem(NamedTuple):
    message: str
    suspects: Suspect


@dataclass
class BaselineTrial:
    runner: CheckRunner
    place: CheckPlace
    tree: str
    current: dict[str, CheckOutput]  # by command, on the tree as it is
    causes: list[Cause] = field(default_factory=list)  # which need waivers
    proven: set[str] = field(default_factory=set)  # pass as they were, or moved with a waiver
    flaky: set[str] = field(default_factory=set)
    seconds: float = 0.0
    _trials: dict[frozenset[str], list[CheckOutput]] = field(default_factory=dict)  # by paths

    def run(self, changes: list[BaselineChange]) -> None:
        first = problems = self._on_baseline(changes)
        while problems:
            found = self._suspects(changes, problems, first)
            causes = self._causes(found, problems)
            self.causes += causes
            put_back = {change for cause in causes for change in cause.changes}
            self.proven.update(self._moved_tests(put_back))
            if not causes:  # so it went wrong for want of changes that need no waiver
                put_back = set(changes).difference(found)
            changes = [each for each in changes if each not in put_back]
            problems = self._on_baseline(changes) if changes else {}
        self._drop_needless_causes(changes)

    @property
    def explained(self) -> set[str]:
        """The tests that the causes are about."""
        return {effect.test for cause in self.causes for effect in cause.effects}

    def may_go_on(self) -> bool:
        return may_try_more(len(self._trials), self.seconds)

    def without(self, changes: list[BaselineChange], retries: bool = False) -> list[CheckOutput]:
        """Return what the checks give with these changes undone, and no others."""
        key = frozenset(change.path for change in changes)
        if key not in self._trials:
            self._trials[key] = self._try_without(changes, retries)
        return self._trials[key]

    def printed_without(self, changes: list[BaselineChange]) -> str:
        return "\n".join(output.printed for output in self.without(changes) if output.has_failed)

    def missing(self, command: str, now: Outcomes) -> MissingTests:
        repo, baseline = self.place.repo, self.runner.spec.baseline

        def declares_skips(file: str) -> bool:
            text = trees.read(repo, baseline.tree, file)
            return not text or bool(_DECLARES_SKIP.search(text))

        edited = baseline.tests.get(command, TestRun()).edited_files
        expected = {id: t for id, t in self.at_start(command).items() if t.file not in edited}
        return find_missing(expected, now, declares_skips, self.proven)

    def at_start(self, command: str) -> Outcomes:
        return stored_results.load(self.place.repo, self.runner.spec.baseline.tests.get(command))

    def _try_without(self, changes: list[BaselineChange], retries: bool) -> list[CheckOutput]:
        restored = self.place.pins.add(partial(with_restored, self.place.repo, self.tree, changes))
        flaky = self.runner.history.flaky.union(*(o.result.flaky for o in self.current.values()))

        def should_retry(output: CheckOutput) -> bool:
            if not (retries and output.has_failed):
                return False
            problems = dict(self._problems_of(output))
            new = {e: problem for e, problem in problems.items() if e.test not in self.explained}
            return bool(_among(changes, new.values(), [output]))

        runner = self.runner._replace(
            always_run=self.current,
            history=History(flaky=flaky),
            should_retry=should_retry,
            sets_up=False,
        )
        outputs = list(runner.run(self.place, restored))
        for output in outputs:
            self.flaky.update(output.result.flaky)
            self.seconds += output.result.seconds
        return outputs

    def _on_baseline(self, changes: list[BaselineChange]) -> dict[Effect, Problem]:
        """Try it with all changes undone that have not been put back, which is what counts."""
        outputs = self.without(changes, retries=not self.runner.spec.settings.allow_test_edits)
        # Such a test has shown what it can. It fails now only among files that do not fit together.
        passed_before = set(self.proven)
        for output in outputs:
            self.proven.update(with_status(output.tests.outcomes, "passed"), output.result.flaky)
        problems = self._problems_without(changes)
        return {e: problem for e, problem in problems.items() if e.test not in passed_before}

    def _suspects(
        self,
        changes: list[BaselineChange],
        problems: dict[Effect, Problem],
        first: dict[Effect, Problem],
    ) -> list[BaselineChange]:
        """A waived file may need an added one, and that is no further reason to ask."""
        unexplained = first.keys() - {effect for cause in self.causes for effect in cause.effects}
        narrowed = (
            each
            if effect in unexplained
            else each._replace(suspects=each.suspects & Suspect.EDITED)
            for effect, each in problems.items()
        )
        return _among(changes, narrowed, self.without(changes))

    def _causes(self, changes: list[BaselineChange], wanted: dict[Effect, Problem]) -> list[Cause]:
        def undo(some: list[BaselineChange]) -> Effects:
            problems = self._problems_without(some)
            return {effect: each.message for effect, each in problems.items() if effect in wanted}

        search = CauseSearch(undo, self.may_go_on, self.printed_without)
        edited = [change for change in changes if not change.is_added_test]
        added = [change for change in changes if change.is_added_test]
        return (
            search.causes_among(edited)
            or search.causes_among(added)
            or search.causes_among(changes)
        )

    def _drop_needless_causes(self, undone: list[BaselineChange]) -> None:
        """Undoing a new helper fails the edited test that calls it, but not the baseline's."""
        for cause in list(self.causes):
            others = [each for each in self.causes if each is not cause]
            explained = {effect for each in others for effect in each.effects}
            if not (undone and cause.effects.keys() <= explained and self.may_go_on()):
                continue
            if not self._problems_without([*undone, *cause.changes]):
                self.causes.remove(cause)
                undone = [*undone, *cause.changes]

    def _problems_without(self, changes: list[BaselineChange]) -> dict[Effect, Problem]:
        outputs = self.without(changes)
        return dict(each for output in outputs for each in self._problems_of(output))

    def _problems_of(self, output: CheckOutput) -> Iterator[tuple[Effect, Problem]]:
        """Judge the baseline tests by their own outcomes, and other checks by their result."""
        result, outcomes = output.result, output.tests.outcomes
        command, current = result.name, self.current[result.name]
        excused = {*failed(current.tests.outcomes), *result.flaky}
        if failing := self._of_baseline(command, outcomes, excused):
            for id, was_fine in failing.items():
                found = suspects.for_test(outcomes[id].status, was_fine)
                yield Effect(command, id), Problem(output.tests.messages.get(id, ""), found)
        elif result.blocks and not failed(outcomes):
            yield Effect(command, ""), Problem("", self._suspects_for_command(output))
        else:
            for id in self._lost_only_here(command, outcomes):
                yield Effect(command, id), Problem("does not run", suspects.for_test("", True))

    def _of_baseline(self, command: str, now: Outcomes, excused: set[str]) -> dict[str, bool]:
        """Return the baseline tests that fail, each with whether it was fine at the start."""
        start = self.at_start(command)
        ran = with_status(start, "passed", "failed", "skipped")
        names, loaded = set(map(without_parameters, ran)), {start[id].file for id in ran}
        # A Go test fails with any of its subtests, so it would tie unrelated changes together.
        parents = {up for id in failed(now) for up in parent_directories(id) if "::" in up}
        found = {}
        for id in failed(now):
            is_new = now[id].status == "failed" and without_parameters(id) not in names
            if id in excused or id in parents or (is_new and now[id].file in loaded):
                continue
            found[id] = start[id].status == "passed" if id in start else now[id].file in loaded
        return found

    def _suspects_for_command(self, output: CheckOutput) -> Suspect:
        command, outcomes = output.result.name, output.tests.outcomes
        had_tests = with_status(self.at_start(command), "passed", "failed")
        if self.current[command].tests.outcomes and not outcomes and (self.causes or not had_tests):
            return Suspect.SETTING | Suspect.SUPPORT  # no test is left to run
        start = self.runner.spec.baseline.tree
        verdicts = (verdict for verdict in self.runner.history.kept if verdict.tree == start)
        was_fine = any(c.name == command and c.passed for each in verdicts for c in each.checks)
        return suspects.for_command(output, not self._lost_only_here(command, outcomes), was_fine)

    def _lost_only_here(self, command: str, outcomes: Outcomes) -> list[str]:
        if not (lost := self.missing(command, outcomes).lost):
            return []
        also_now = set(self.missing(command, self.current[command].tests.outcomes).lost)
        only_here = (id for id in lost if id not in also_now)
        return [id for id in only_here if short_name(id) not in self._moved_out_of_source]

    @cached_property
    def _moved_out_of_source(self) -> set[str]:
        """The names of the tests that have left Rust's source files, which no trial restores."""
        repo, spec, names = self.place.repo, self.runner.spec, set[str]()
        is_test = BaselineFiles(repo, spec).is_test
        for path, *files in trees.changes(repo, spec.baseline.tree, self.tree):
            if path.endswith(".rs") and not is_test(path):
                versions = (SourceFile(path, trees.content(repo, file)) for file in files)
                old, new = ({test.name for test in tests_in(each)} for each in versions)
                names |= old - new
        return names

    def _moved_tests(self, changes: Iterable[BaselineChange]) -> Iterator[str]:
        """Yield the tests of moved files that have kept their name there."""
        new_paths = {each.path: each.moved_to.path for each in changes if each.moved_to}
        if not new_paths:
            return
        for command, output in self.current.items():
            now = {(test.file, short_name(id)) for id, test in output.tests.outcomes.items()}
            for id, test in self.at_start(command).items():
                if (new_paths.get(test.file), short_name(id)) in now:
                    yield id


def may_try_more(trials: int, seconds: float) -> bool:
    return trials < _FEW_TRIALS or (trials < _MAX_TRIALS and seconds < _QUICK_SECONDS)


def _among(
    changes: list[BaselineChange], problems: Iterable[Problem], outputs: list[CheckOutput]
) -> list[BaselineChange]:
    """Select the changes that are suspect for one of these problems."""
    kinds = Suspect(0)
    for problem in problems:
        kinds |= problem.suspects
    ran = {test.file for output in outputs for test in output.tests.outcomes.values()}
    return [change for change in changes if suspects.kind_of(change, ran) in kinds]
