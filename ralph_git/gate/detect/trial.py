"""Trying each candidate at the start, to keep those that can judge a change here."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.detect import failures
from ralph_git.gate.detect.candidates import CheckCandidate
from ralph_git.gate.detect.files import ProjectFiles
from ralph_git.gate.detect.tools import Kind
from ralph_git.gate.runners.results import with_status
from ralph_git.model.found import FoundChecks, Omission, Part

# A check that is red at the start stands in the way only of a goal that is about it.
_ABOUT: dict[Kind, str] = {
    "lint": r"lint\w*|formatt(er|ing)|warnings",
    "types": r"type.?(check|error|hint|annotation)\w*|typing",
    "build": r"(fix|repair)\w* .{0,30}build|build (error|fail|pass|work|is broken)\w*|compil\w+",
    "tests": r"hangs?|hanging|deadlock\w*|(infinite|endless) loop",
}
_ABOUT_ALL = r"(CI|checks) .{0,20}(pass|green)\w*|fix (the )?CI"
_COMMON_WORDS = ("go", "cargo", "mix", "node", "build", "make", "test", "check", "standard", "next")


class Tried(NamedTuple):
    candidate: CheckCandidate
    output: CheckOutput


@dataclass
class CandidateTrial:
    files: ProjectFiles
    goal: str
    run: Callable[[str], CheckOutput]
    start_again: Callable[[], None]  # with nothing that a command has written
    tried: list[Tried] = field(default_factory=list)  # those that are kept, or may yet be
    left_out: dict[str, str] = field(default_factory=dict)  # the reasons, by name
    _unsure: list[Tried] = field(default_factory=list)  # red tests that show no failing test
    _red_builds: list[Tried] = field(default_factory=list)
    _lacking: set[Part] = field(default_factory=set)  # where tests could not run, for a known cause
    _outputs: dict[str, CheckOutput] = field(default_factory=dict)
    _settled: dict[Part, str] = field(default_factory=dict)  # with why it has no check, if so

    def keep(self, candidate: CheckCandidate) -> None:
        """Take a check that an earlier start has chosen, whatever it gives now."""
        self._keep(Tried(candidate, self.output_of(candidate.ways[0])))

    def consider(self, candidate: CheckCandidate) -> None:
        if candidate.is_covered_by(self._kept) or (
            candidate.is_spare and self._ran(candidate.part)
        ):
            self._settle(candidate, "")
            return
        if reason := candidate.refusal or self._try(candidate):
            self._leave_out(candidate, reason)
            for piece in candidate.pieces if reason != failures.NEVER_ENDS else ():
                self.consider(piece._replace(is_spare=candidate.is_spare))

    def finish(self) -> tuple[FoundChecks, list[CheckOutput]]:
        """Return the checks, and their outputs if those are what a run of just these would give."""
        for each in sorted(self._unsure, key=lambda each: not each.output.tests.outcomes):
            is_replaced = any(each.candidate.part in kept.covers for kept in self._kept)
            # With no word of any test, it most likely lacks what another candidate has lacked.
            is_hopeless = each.candidate.part in self._lacking and not _shows_tests(each.output)
            if not (is_replaced or is_hopeless or self._ran(each.candidate.part)):
                self._unsure.remove(each)
                self._keep(each)
        needed = [each for each in self._red_builds if self._may_need(each.candidate)]
        for each in needed:
            self._red_builds.remove(each)
            self._keep(each)
        kept = [each for each in self.tried if each not in (*self._unsure, *self._red_builds)]
        found = FoundChecks(
            commands=tuple(each.output.result.name for each in kept),
            left_out=tuple(Omission(name, reason) for name, reason in self.left_out.items()),
            parts=tuple(self._settled),
            untested=tuple(p for p, why in self._settled.items() if why and not self._ran(p)),
            has_tests=any(each.candidate.kind == "tests" for each in kept),
        )
        return found, [] if needed else [each.output for each in kept]

    @property
    def _kept(self) -> list[CheckCandidate]:
        pending = (*self._unsure, *self._red_builds)
        return [each.candidate for each in self.tried if each not in pending]

    def _try(self, candidate: CheckCandidate) -> str:
        """Keep the first way that works, or return why none does."""
        failure, is_explained = "", False
        for command in candidate.ways:
            is_new = command not in self._outputs
            tried = Tried(candidate, self.output_of(command))
            reason = failures.why_it_cannot_run(self.files, candidate, tried.output)
            if self._is_of_use(tried, reason):
                self._keep(tried)
                return ""
            if reason == failures.NEVER_ENDS:
                return reason
            if not is_explained:  # once a runner has shown what is lacking, only success counts
                failure = (failure or reason) if reason else failures.FAILS
                is_explained = bool(reason and tried.output.tests.outcomes)
                if is_new and not reason:
                    self._hold(tried)
        return failure

    def _is_of_use(self, tried: Tried, reason: str) -> bool:
        candidate, output = tried
        if reason:
            return reason == failures.NEVER_ENDS and self._is_asked_for(candidate)
        if candidate.kind == "tests" or output.tests.outcomes:
            return failures.has_run_its_tests(output)
        return output.result.passed or self._is_asked_for(candidate)

    def _is_asked_for(self, candidate: CheckCandidate) -> bool:
        words = [_ABOUT[candidate.kind]]
        if candidate.kind != "tests":
            programs = (each[1] for each in candidate.does if each[1] not in _COMMON_WORDS)
            words += [_ABOUT_ALL, *map(re.escape, (candidate.name, *programs))]
        return bool(re.search(rf"(?i)(?<!\w)({'|'.join(words)})(?!\w)", self.goal))

    def _hold(self, tried: Tried) -> None:
        """Put off the decision on a red candidate, until it is known what else there is."""
        if tried.candidate.kind == "tests":
            self._unsure.append(tried)
            self.tried.append(tried)
        elif tried.candidate.kind == "build":
            self._red_builds.append(tried)
            self.tried.append(tried)
            self.start_again()  # or the tests might pass on half a build
            for each in self.tried:
                if each.candidate.kind == "build" and each not in self._red_builds:
                    self.run(each.output.result.name)

    def _may_need(self, build: CheckCandidate) -> bool:
        """Return whether tests in a build's language are kept, and none of them passes."""
        kept = (each for each in self.tried if each not in self._unsure)
        tests = [
            e.output
            for e in kept
            if e.candidate.kind == "tests" and e.candidate.part.language == build.part.language
        ]
        if any(each.does == build.does for each in self._kept):
            return False
        return any(not (e.result.passed or with_status(e.tests.outcomes, "passed")) for e in tests)

    def output_of(self, command: str) -> CheckOutput:
        if command not in self._outputs:
            self._outputs[command] = self.run(command)
        return self._outputs[command]

    def _keep(self, tried: Tried) -> None:
        if tried not in self.tried:
            self.tried.append(tried)
        self.left_out.pop(tried.candidate.name, None)
        self._settle(tried.candidate, "")

    def _leave_out(self, candidate: CheckCandidate, reason: str) -> None:
        if not (candidate.is_spare and self._settled.get(candidate.part)):  # which says it again
            self.left_out.setdefault(candidate.name, reason)
        if candidate.kind == "tests" and not candidate.refusal and reason != failures.FAILS:
            self._lacking.add(candidate.part)
        if reason != failures.NO_TESTS:  # so that tests which appear there are run
            self._settle(candidate, reason)

    def _settle(self, candidate: CheckCandidate, reason: str) -> None:
        if candidate.kind == "tests":
            for part in sorted({candidate.part, *candidate.covers}):
                self._settled[part] = reason and self._settled.get(part, reason)

    def _ran(self, part: Part) -> bool:
        """Return whether a check that is kept has run tests of this part."""
        kept = (each for each in self.tried if each not in self._unsure)
        files = {test.file for each in kept for test in each.output.tests.outcomes.values()}
        return any(map(part.has, files))


def _shows_tests(output: CheckOutput) -> bool:
    return bool(output.tests.outcomes or output.result.failing)
