"""Trying each candidate at the start, to keep those that can judge a change here."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.detect import failures, goals
from ralph_git.gate.detect.candidates import CheckCandidate
from ralph_git.gate.detect.files import ProjectFiles
from ralph_git.gate.detect.gaps import TEST_FILE, Gaps
from ralph_git.gate.runners.results import with_status
from ralph_git.model.found import FoundChecks, Omission, Part, part_of

_NEED_A_SITE = ("playwright", "cypress")  # which CI sets up in ways that cannot be followed


@dataclass
class Tried:
    candidate: CheckCandidate
    output: CheckOutput
    # A red build, and red tests that name no failing test, wait until all else is known.
    state: Literal["kept", "held"]

    @property
    def has_run(self) -> bool:
        """A count of failures shows that too, where the runner gives no results test by test."""
        has_count = bool(self.output.result.failing) and not self.output.tests.outcomes
        return self.state == "kept" or has_count

    def files(self, *statuses: Literal["passed", "failed", "skipped", "unloaded"]) -> set[str]:
        outcomes = self.output.tests.outcomes
        return {outcomes[id].file for id in with_status(outcomes, *statuses)}


@dataclass
class CandidateTrial:
    files: ProjectFiles
    goal: str
    parts: Collection[Part]  # all that may have tests
    run: Callable[[str], CheckOutput]
    start_again: Callable[[], None]  # with nothing that a command has written
    _tried: list[Tried] = field(default_factory=list)
    _outputs: dict[str, CheckOutput] = field(default_factory=dict)  # by command
    _left_out: dict[str, str] = field(default_factory=dict)  # the reasons, by name

    def __post_init__(self) -> None:
        self._gaps = Gaps(self.files)

    def keep(self, candidate: CheckCandidate) -> None:
        """Take a check that an earlier start has chosen, whatever it gives now."""
        self._tried.append(Tried(candidate, self.output_of(candidate.ways[0]), "kept"))

    def consider(self, candidate: CheckCandidate) -> None:
        if candidate.repeats([each.candidate for each in self._tried if each.has_run]):
            return
        if candidate.is_spare and self._is_tested(candidate.part):
            self._add_if_it_runs_more(candidate)
            return
        if not (reason := candidate.refusal or self._try(candidate)):
            return
        self._leave_out(candidate, reason)
        if reason == failures.NEVER_ENDS:
            return
        for piece in candidate.pieces:
            self.consider(piece._replace(is_spare=candidate.is_spare and piece.kind == "tests"))

    def finish(self) -> tuple[FoundChecks, list[CheckOutput]]:
        """Return the checks, and their outputs unless those lacked a build that is now kept."""
        held = [each for each in self._tried if each.state == "held"]
        for each in sorted(held, key=lambda each: not each.output.tests.outcomes):
            if each.candidate.kind == "tests" and self._must_stay(each):
                each.state = "kept"
        builds = [each for each in held if each.candidate.kind == "build" and self._is_needed(each)]
        for each in builds:
            each.state = "kept"
        names = {each.candidate.name for each in self._kept}
        tested = set(filter(self._is_tested, self.parts)).union(
            *(k.candidate.covers for k in self._kept)
        )
        built = {each.candidate.part for each in self._kept if each.candidate.kind != "lint"}
        found = FoundChecks(
            commands=tuple(dict.fromkeys(each.output.result.name for each in self._kept)),
            left_out=tuple(
                Omission(*each) for each in self._left_out.items() if each[0] not in names
            ),
            parts=tuple(sorted(self._gaps.with_tests | tested)),
            untested=tuple(self._gaps.untested(tested, built)),
            has_tests=any(each.candidate.kind == "tests" for each in self._kept),
        )
        return found, [] if builds else [self._outputs[command] for command in found.commands]

    def output_of(self, command: str) -> CheckOutput:
        if command not in self._outputs:
            self._outputs[command] = self.run(command)
        return self._outputs[command]

    @property
    def _kept(self) -> list[Tried]:
        return [each for each in self._tried if each.state == "kept"]

    @property
    def _files_that_ran(self) -> set[str]:
        return {file for each in self._kept for file in each.files("passed", "failed", "skipped")}

    def _is_tested(self, part: Part) -> bool:
        candidates = (each.candidate for each in self._kept)
        if any(part in each.covers or (part == each.part and each.is_spare) for each in candidates):
            return True
        return any(
            part.has(file) and part_of(file, self.parts) == part for file in self._files_that_ran
        )

    def _try(self, candidate: CheckCandidate) -> str:
        """Keep the first way that works, or return why none does."""
        failure, is_explained = "", False
        for command in candidate.ways:
            output = self.output_of(command)
            reason = failures.why_it_cannot_run(self.files, candidate, output)
            if self._is_of_use(candidate, output, reason):
                self._tried.append(Tried(candidate, output, "kept"))
                return ""
            if reason == failures.NEVER_ENDS:
                return reason
            if is_explained:  # a runner has shown what is lacking, so only a success counts now
                continue
            if reason:
                failure, is_explained = failure or reason, bool(output.tests.outcomes)
            else:
                failure = failures.FAILS
                self._hold(Tried(candidate, output, "held"))
        return failure

    def _is_of_use(self, candidate: CheckCandidate, output: CheckOutput, reason: str) -> bool:
        if reason:
            return reason == failures.NEVER_ENDS and goals.is_about_a_hang(self.goal)
        if candidate.kind == "tests" or output.tests.outcomes:
            return failures.has_run_its_tests(output)
        return output.result.passed or goals.is_about(self.goal, candidate)

    def _add_if_it_runs_more(self, spare: CheckCandidate) -> None:
        """CI may have a reason to leave some test files out, so those join only if green."""
        ran, part = self._files_that_ran, spare.part
        tests = (path for path in self.files.paths if TEST_FILE.search(path) and part.has(path))
        unseen = {path for path in tests if path not in ran and part_of(path, self.parts) == part}
        if spare.refusal or not (unseen and any(map(part.has, ran))):
            return
        tried = Tried(spare, self.output_of(spare.ways[0]), "kept")
        if not unseen & tried.files("passed", "failed", "unloaded"):
            return
        if tried.output.result.passed or goals.is_about(self.goal, spare):
            self._tried.append(tried)
        else:
            self._left_out.setdefault(spare.name, failures.FAILS)

    def _hold(self, tried: Tried) -> None:
        self._tried.append(tried)
        if tried.candidate.kind == "build":
            self.start_again()  # or the tests might pass on half a build
            for each in self._kept:
                if each.candidate.kind == "build":
                    self.run(each.output.result.name)

    def _must_stay(self, tests: Tried) -> bool:
        """Decide on red tests that name no failing test."""
        candidate, output = tests.candidate, tests.output
        same = (
            e.candidate for e in self._kept if e.output.result.blocks or e.candidate is candidate
        )
        if candidate.repeats(list(same)):
            return False
        if any(does[1] in _NEED_A_SITE for does in candidate.does):
            return goals.is_about(self.goal, candidate)
        if self._is_tested(candidate.part):
            has_red_piece = any(self._left_out.get(each.name) for each in candidate.pieces)
            is_asked_for = goals.is_about(self.goal, candidate) and not has_red_piece
            seen = self._files_that_ran.union(*(each.files("unloaded") for each in self._kept))
            return bool(tests.files("unloaded") - seen) or (
                is_asked_for and not tests.files("unloaded")
            )
        if output.tests.outcomes or output.result.failing:
            return True
        # With no word of any test, it most likely lacks what others there have lacked.
        return not self._gaps.lacks_something_around(candidate.part)

    def _is_needed(self, build: Tried) -> bool:
        """Return whether tests in a build's language are kept, and none of them passes."""
        if build.candidate.repeats([each.candidate for each in self._kept]):
            return False
        language = build.candidate.part.language
        own = (each for each in self._kept if each.candidate.part.language == language)
        tests = [each for each in own if each.candidate.kind == "tests"]
        return bool(tests) and not any(e.output.result.passed or e.files("passed") for e in tests)

    def _leave_out(self, candidate: CheckCandidate, reason: str) -> None:
        if not (candidate.is_spare and candidate.part in self._gaps.with_tests):  # it says it again
            self._left_out.setdefault(candidate.name, reason)
        self._gaps.add(candidate, reason)
