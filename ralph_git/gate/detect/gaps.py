"""Which parts of a project a run would leave unchecked, given the candidates that are of no use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ralph_git.gate.detect import failures
from ralph_git.gate.detect.candidates import CheckCandidate
from ralph_git.gate.detect.files import ProjectFiles, is_aside, upwards
from ralph_git.model.found import Part, part_of
from ralph_git.workspace.source_files import is_code

# Narrower than gate.testFiles, which has fixtures and helpers too.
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
        overlooked = {p for p in self._found_none if any(map(_has_tests, self._code(p, known)))}
        missed = (self.with_tests | overlooked | (self._unbuilt - built)) - tested
        return [part for part in sorted(missed) if self._has_code(part, missed | tested)]

    def _has_code(self, part: Part, parts: set[Part]) -> bool:
        """A script in no known language may be for code that is another part's."""
        if part.language and part in self.with_tests:
            return True
        return any(self._code(part, {each for each in parts if each.folder == part.folder}))

    def _code(self, part: Part, parts: set[Part]) -> Iterator[str]:
        """Yield the files of code that belong to this part, and to no other of these."""
        code = filter(is_code, filter(part.has, self.files.paths))
        return (path for path in code if part_of(path, parts) == part)


def _has_tests(path: str) -> bool:
    return bool(TEST_FILE.search(path) or _IN_TEST_FOLDER.search(path))
