"""Which parts of a project a run would leave unchecked, given the candidates that are of no use."""

import re
from dataclasses import dataclass, field

from ralph_git.gate.detect import failures
from ralph_git.gate.detect.candidates import CheckCandidate
from ralph_git.gate.detect.files import ProjectFiles, is_aside, upwards
from ralph_git.model.found import Part, part_of
from ralph_git.workspace.source_files import is_code

TEST_FILE = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$|\.(test|spec)\.\w+$")
_IN_TEST_FOLDER = re.compile(r"(^|/)tests?/(?!.*(__init__|conftest|setup|helper))")


@dataclass
class Gaps:
    files: ProjectFiles
    with_tests: set[Part] = field(default_factory=set)  # whose command for them does not work
    _lacking: set[Part] = field(default_factory=set)  # those of them with a known cause
    _found_none: set[Part] = field(default_factory=set)  # it works, but runs no test
    _unbuilt: set[Part] = field(default_factory=set)

    def add(self, candidate: CheckCandidate, reason: str) -> None:
        """Note a candidate that is left out."""
        part = candidate.part
        lacks_something = not candidate.refusal and reason != failures.FAILS
        if reason == failures.NO_TESTS:
            self._found_none.add(part)
        elif candidate.kind == "tests":
            self.with_tests.update(candidate.covers or [part])
            if lacks_something:
                self._lacking.add(part)
        elif candidate.kind == "build" and lacks_something and not is_aside(part.folder, ""):
            self._unbuilt.add(part)

    def lacks_something_around(self, part: Part) -> bool:
        return any(Part(each, part.language) in self._lacking for each in upwards(part.folder))

    def untested(self, tested: set[Part], built: set[Part]) -> list[Part]:
        known = self.with_tests | self._found_none | tested
        overlooked = {part for part in self._found_none if self._has_test_files(part, known)}
        missed = (self.with_tests | overlooked | (self._unbuilt - built)) - tested
        return [part for part in sorted(missed) if self._has_code(part, missed | tested)]

    def _has_code(self, part: Part, parts: set[Part]) -> bool:
        """A script in no known language may be for code that is another part's."""
        if part.language and part in self.with_tests:
            return True
        peers = [each for each in parts if each.folder == part.folder]
        code = filter(is_code, filter(part.has, self.files.paths))
        return any(part_of(path, peers) == part for path in code)

    def _has_test_files(self, part: Part, parts: set[Part]) -> bool:
        code = filter(is_code, filter(part.has, self.files.paths))
        tests = (path for path in code if TEST_FILE.search(path) or _IN_TEST_FOLDER.search(path))
        return any(part_of(path, parts) == part for path in tests)
