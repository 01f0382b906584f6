"""The checks that were found for a run that names none."""

from collections.abc import Iterable
from typing import NamedTuple

from ralph_git.model.record import Record

_SUFFIXES = {
    "python": (".py",),
    "node": (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts", ".vue", ".svelte"),
    "rust": (".rs",),
    "go": (".go",),
    "java": (".java", ".kt", ".scala"),
    "ruby": (".rb",),
    "php": (".php",),
    "elixir": (".ex", ".exs"),
    "c": (".c", ".cc", ".cpp", ".h", ".hpp"),
    "dotnet": (".cs", ".fs"),
    "swift": (".swift",),
    "dart": (".dart",),
    "zig": (".zig",),
}


class Part(NamedTuple):
    """The code of one language in one folder."""

    folder: str
    language: str

    def has(self, path: str) -> bool:
        is_inside = not self.folder or path.startswith(f"{self.folder}/")
        return is_inside and path.endswith(_SUFFIXES.get(self.language, ""))

    @property
    def label(self) -> str:
        code = f"the {self.language} code" if self.language else "the code"
        return f"{code} in {self.folder}/" if self.folder else code


def part_of(path: str, parts: Iterable[Part]) -> Part | None:
    """Return the innermost part that has a file. One in no known language may be of any."""
    is_known = any(path.endswith(suffixes) for suffixes in _SUFFIXES.values())
    around = (
        part for part in parts if (part if is_known else part._replace(language="")).has(path)
    )
    return max(around, key=lambda part: (len(part.folder), part.language), default=None)


class Omission(NamedTuple):
    name: str
    reason: str  # follows "it"


class FoundChecks(Record, frozen=True):
    commands: tuple[str, ...] = ()  # frozen; a run's other checks have appeared with its work
    left_out: tuple[Omission, ...] = ()
    parts: tuple[Part, ...] = ()  # that had tests at the start
    untested: tuple[Part, ...] = ()  # whose tests, or else whose build, cannot run here
    without_checks: tuple[Part, ...] = ()  # that have none at all, beside a part that has
    has_tests: bool = False  # among the commands
