"""Running the checks with the baseline in place, to find the changes that they depend on.

All changes are undone first. While a check then fails, the likeliest causes get waivers and are put
back, so the waived changes are always enough for the checks to pass.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from ralph_git.gate import output as printed
from ralph_git.gate import stored_results
from ralph_git.gate.baseline.causes import BaselineFailure, likeliest_causes
from ralph_git.gate.baseline.files import CHECKERS, BaselineChange, with_restored
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.confirm import confirm
from ralph_git.gate.missing_tests import MissingTests, find_missing
from ralph_git.gate.runners.results import Outcomes, failed, with_status
from ralph_git.gate.waivers import WaiverFactory
from ralph_git.git import trees
from ralph_git.git.swap import swapped
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import History
from ralph_git.model.waivers import Waiver

_LOW_COVERAGE = re.compile(
    r"(?i)coverage.{0,80}(fail|threshold|not (been )?(meet|met|reached)|below|less than)"
    r"|fail.{0,40}coverage"
)
_RUNS_TESTS = re.compile(r"test|spec|jest|mocha|\.sh\b|[;&|]")
_DECLARES_SKIP = re.compile(rb"(?i)skip|xfail|expectedFailure|\bx(it|describe)\b|\.todo|pending")


@dataclass
class BaselineTrial:
    runner: CheckRunner
    workspace: Workspace
    tree: str
    current: dict[str, CheckOutput]  # by command, on the tree as it is
    waivers: list[Waiver] = field(default_factory=list)
    failure: BaselineFailure | None = None  # the first that needs a waiver
    explained: set[str] = field(default_factory=set)  # the tests that the waivers are about
    proven: set[str] = field(default_factory=set)  # the tests that passed in some trial
    flaky: set[str] = field(default_factory=set)
    seconds: float = 0.0

    def run(self, changes: list[BaselineChange]) -> None:
        factory, causes = WaiverFactory(self.runner.spec), likeliest_causes(self.workspace.repo)
        while changes and (failures := self._failures_without(changes)):
            real = [failure for failure in failures if not failure.needs_new_tests]
            if real or not (released := self._new_tests(changes, failures)):
                failure = (real or failures)[0]
                granted = [each for each in changes if factory.is_granted(each.change)]
                waived = _listed(granted, failure) or causes(changes, failure)
                self._waive(factory, waived, failure)
                released = granted or list(waived)
            changes = [change for change in changes if change not in set(released)]

    def missing(self, command: str, now: Outcomes) -> MissingTests:
        repo, baseline = self.workspace.repo, self.runner.spec.baseline

        def declares_skips(file: str) -> bool:
            text = trees.read(repo, baseline.tree, file)
            return not text or bool(_DECLARES_SKIP.search(text))

        return find_missing(self.at_start(command), now, declares_skips, self.proven)

    def at_start(self, command: str) -> Outcomes:
        return stored_results.load(
            self.workspace.repo, self.runner.spec.baseline.tests.get(command)
        )

    def _failures_without(self, changes: list[BaselineChange]) -> list[BaselineFailure]:
        workspace = self.workspace
        restored = workspace.pins.add(partial(with_restored, workspace.repo, self.tree, changes))
        runner = self.runner._replace(
            always_run=self.current, history=History(), should_retry=self._would_block
        )
        with swapped(workspace, self.tree, restored):
            outputs = confirm(runner, workspace, restored)
        for output in outputs:
            self.proven.update(with_status(output.tests.outcomes, "passed"), output.result.flaky)
            self.flaky.update(output.result.flaky)
            self.seconds += output.result.seconds
        return [failure for output in outputs for failure in self._judge(output)]

    def _would_block(self, output: CheckOutput) -> bool:
        is_first = not (self.waivers or self.runner.spec.settings.allow_test_edits)
        return is_first and any(not failure.needs_new_tests for failure in self._judge(output))

    def _judge(self, output: CheckOutput) -> Iterator[BaselineFailure]:
        """Judge the baseline tests by their own outcomes, and other checks by their result."""
        result, outcomes = output.result, output.tests.outcomes
        if not (current := self.current.get(result.name)):
            if result.blocks:  # --setup has failed
                yield BaselineFailure(result, {}, outcomes)
            return
        excused = {*failed(current.tests.outcomes), *result.flaky}
        if tests := [id for id in failed(outcomes) if id not in excused]:
            yield BaselineFailure(
                result, {t: output.tests.messages.get(t, "") for t in tests}, outcomes
            )
        elif result.blocks and not failed(outcomes):
            yield BaselineFailure(result, {}, outcomes, self._needs_new_tests(output))
        elif lost := self._lost_only_here(result.name, outcomes, current):
            places = self.at_start(result.name) | outcomes
            yield BaselineFailure(result, dict.fromkeys(lost, "does not run"), places)

    def _lost_only_here(self, command: str, outcomes: Outcomes, current: CheckOutput) -> list[str]:
        lost = self.missing(command, outcomes).lost
        also_now = set(self.missing(command, current.tests.outcomes).lost) if lost else set()
        return [id for id in lost if id not in also_now]

    def _needs_new_tests(self, output: CheckOutput) -> str:
        """Return which new tests a check may need, if it failed with no failing test."""
        result, tests = output.result, output.tests
        if result.kind == "metric":
            return "known"
        if tests.problem or printed.count_failures(result.report):
            return ""
        is_checker = CHECKERS.search(result.name) and not _RUNS_TESTS.search(_program(result.name))
        if is_checker or _LOW_COVERAGE.search(result.report):
            return "all"
        had_tests = with_status(self.at_start(result.name), "passed", "failed")
        has_results = tests.outcomes or (self.current[result.name].tests.outcomes and not had_tests)
        is_complete = not self._lost_only_here(
            result.name, tests.outcomes, self.current[result.name]
        )
        return "known" if has_results and is_complete else ""

    def _new_tests(
        self, changes: list[BaselineChange], failures: list[BaselineFailure]
    ) -> list[BaselineChange]:
        """Select the tests that may be as they are now, since no baseline test fails."""
        runs = (*(f.outcomes for f in failures), *(c.tests.outcomes for c in self.current.values()))
        known = {outcome.file for outcomes in runs for outcome in outcomes.values()}
        takes_all = any(failure.needs_new_tests == "all" for failure in failures)
        return [c for c in changes if c.is_test and (takes_all or c.is_added or c.path in known)]

    def _waive(
        self,
        factory: WaiverFactory,
        waived: dict[BaselineChange, list[str]],
        failure: BaselineFailure,
    ) -> None:
        self.failure = self.failure or failure
        self.explained.update(failure.tests)
        for change, ids in waived.items():
            tests = {id: failure.tests[id] for id in ids[:200]}
            self.waivers.append(factory.for_file(change.change, failure.describe(len(ids)), tests))


def _listed(
    granted: list[BaselineChange], failure: BaselineFailure
) -> dict[BaselineChange, list[str]]:
    """Select the granted changes to list. An added test is seldom what a failure comes from."""
    edited = [change for change in granted if not (change.is_added and change.is_test)]
    return failure.blame(edited or granted)


def _program(command: str) -> str:
    """Return a command without the paths that it is given, which may well be called tests."""
    return re.sub(r"\s(\./)?(tests?|specs?)(/\S*)?(?=\s|$)(?<!npm test)(?<!make test)", "", command)
