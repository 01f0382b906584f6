"""Which parts of a project a run would leave unchecked, given the candidates that are of no use."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ralph_git.gate.detect import failures, python_tests
from ralph_git.gate.detect.candidates import CheckCandidate
from ralph_git.gate.detect.files import ProjectFiles, is_aside, is_within, upwards
from ralph_git.model.found import Part, part_of
from ralph_git.workspace.source_files import is_code

# Narrower than gate.testFiles, which has fixtures and helpers too.
TEST_FILE = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$|\.(test|spec)\.\w+$")
_IN_TEST_FOLDER = re.compile(r"(^|/)tests?/(?!.*(__init__|conftest|setup|helper))")
# Of the languages that have no usual command unless there are tests.
_MANIFESTS = {
    "node": ("package.json",),
    "python": python_tests.MANIFESTS,
    "ruby": ("Gemfile",),
    "php": ("composer.json",),
}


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

    def without_checks(self, checked: set[Part], root: str) -> list[Part]:
        """List the projects that have no check, in a language that no check elsewhere could reach.

        A manifest beside that of a checked part is most often for its tools.
        """
        languages, folders = {p.language for p in checked}, {p.folder for p in checked}
        if not checked or "" in languages:  # an unknown script may check anything
            return []
        own = (f for f in self.files.names if is_within(f, root) and not is_aside(f, root))
        parts = {
            Part(folder, language)
            for folder in set(own) - folders
            for language, names in _MANIFESTS.items()
            if language not in languages and self.files.find(folder, *names)
        }
        return [part for part in sorted(parts) if any(self._code(part, parts))]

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
