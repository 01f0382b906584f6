"""Running the checks with the baseline in place, to find the changes that they depend on.

All changes are undone first. While a check then fails, the likeliest causes get waivers and are put
back, so the waived changes are always enough for the checks to pass.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

from ralph_git.gate import stored_results
from ralph_git.gate.baseline.causes import RULES, BaselineFailure, Rule
from ralph_git.gate.baseline.files import BaselineChange, BaselineFiles, with_restored
from ralph_git.gate.baseline.new_tests import AllowedTests, allowed_tests, moved_tests, select_tests
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.missing_tests import MissingTests, find_missing, short_name
from ralph_git.gate.runners.results import Outcomes, failed, with_status
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import tests_in
from ralph_git.gate.waivers import WaiverFactory
from ralph_git.git import trees
from ralph_git.model.verdict import History, TestRun
from ralph_git.model.waivers import Waiver
from ralph_git.workspace.check_tree import CheckPlace

_DECLARES_SKIP = re.compile(rb"(?i)skip|xfail|expectedFailure|\bx(it|describe)\b|\.todo|pending")


@dataclass
class BaselineTrial:
    runner: CheckRunner
    place: CheckPlace
    tree: str
    current: dict[str, CheckOutput]  # by command, on the tree as it is
    waivers: list[Waiver] = field(default_factory=list)
    failure: BaselineFailure | None = None  # the first that needs a waiver
    explained: set[str] = field(default_factory=set)  # the tests that the waivers are about
    proven: set[str] = field(default_factory=set)  # passed in some trial, or moved with a waiver
    flaky: set[str] = field(default_factory=set)
    seconds: float = 0.0
    _files_that_ran: set[str] = field(default_factory=set)

    def run(self, changes: list[BaselineChange]) -> None:
        rules = iter(RULES)  # each gets one turn, so the number of trials has a limit
        while changes and (failures := self._failures_without(changes)):
            failure = min(failures, key=lambda failure: failure.allowed_tests)
            tests = select_tests(changes, failure.allowed_tests, self._files_that_ran)
            tests += moved_tests(changes) if failure.is_load_error else []
            kept = set(tests or self._waive_causes(changes, failure, rules))
            moved = {each.moved_to for each in kept}
            changes = [each for each in changes if each not in kept and each.change not in moved]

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

    def _failures_without(self, changes: list[BaselineChange]) -> list[BaselineFailure]:
        restored = self.place.pins.add(partial(with_restored, self.place.repo, self.tree, changes))
        flaky = self.runner.history.flaky.union(*(o.result.flaky for o in self.current.values()))
        runner = self.runner._replace(
            always_run=self.current,
            history=History(flaky=flaky),
            should_retry=self._would_block,
            sets_up=False,
        )
        outputs = list(runner.run(self.place, restored))
        for output in outputs:
            self.proven.update(with_status(output.tests.outcomes, "passed"), output.result.flaky)
            self._files_that_ran.update(test.file for test in output.tests.outcomes.values())
            self.flaky.update(output.result.flaky)
            self.seconds += output.result.seconds
        return [failure for output in outputs for failure in self._judge(output)]

    def _would_block(self, output: CheckOutput) -> bool:
        is_first = not (self.waivers or self.runner.spec.settings.allow_test_edits)
        failures = self._judge(output) if is_first and output.has_failed else ()
        return any(not failure.allowed_tests for failure in failures)

    def _judge(self, output: CheckOutput) -> Iterator[BaselineFailure]:
        """Judge the baseline tests by their own outcomes, and other checks by their result."""
        result, outcomes = output.result, output.tests.outcomes
        current = self.current[result.name]
        excused = {*failed(current.tests.outcomes), *result.flaky}
        if tests := [id for id in failed(outcomes) if id not in excused]:
            yield BaselineFailure(
                result, {t: output.tests.messages.get(t, "") for t in tests}, outcomes
            )
        elif result.blocks and not failed(outcomes):
            yield BaselineFailure(result, {}, outcomes, self._allowed_tests(output, current))
        elif lost := self._lost_only_here(result.name, outcomes, current):
            places = self.at_start(result.name) | outcomes
            yield BaselineFailure(result, dict.fromkeys(lost, "does not run"), places)

    def _allowed_tests(self, output: CheckOutput, current: CheckOutput) -> AllowedTests:
        command, outcomes = output.result.name, output.tests.outcomes
        had_tests = with_status(self.at_start(command), "passed", "failed")
        if current.tests.outcomes and not outcomes and (self.waivers or not had_tests):
            return allowed_tests(output, has_results=True, ran_all=True)  # none is left to run
        ran_all = not self._lost_only_here(command, outcomes, current)
        return allowed_tests(output, bool(outcomes), ran_all)

    def _lost_only_here(self, command: str, outcomes: Outcomes, current: CheckOutput) -> list[str]:
        lost = self.missing(command, outcomes).lost
        also_now = set(self.missing(command, current.tests.outcomes).lost) if lost else set()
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

    def _waive_causes(
        self, changes: list[BaselineChange], failure: BaselineFailure, rules: Iterator[Rule]
    ) -> list[BaselineChange]:
        """Make waivers for the granted changes, or else for those that the next rule finds."""
        factory, repo = WaiverFactory(self.runner.spec), self.place.repo
        granted = [each for each in changes if factory.is_granted(each)]
        found = (rule(repo, changes, failure) for rule in rules)
        causes = failure.blame(_without_added_tests(granted)) or next(filter(None, found))
        self.failure = self.failure or failure
        self.explained.update(failure.tests)
        for change, ids in causes.items():
            evidence = failure.describe(len(ids))
            self.waivers.append(factory.for_file(change, evidence, ids, failure.tests))
        self.proven.update(self._moved_tests(causes))
        return granted or list(causes)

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


def _without_added_tests(changes: list[BaselineChange]) -> list[BaselineChange]:
    """Leave out the added tests, which seldom cause a failure, unless there is nothing else."""
    return [change for change in changes if not (change.is_added and change.is_test)] or changes
