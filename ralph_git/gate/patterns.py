"""Matching tests and files against --allow-failing, an agent's reasons and `ralph approve`."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_PART_END = re.compile(r"::|[\[/.]|: | > |$")
_PART_START = re.compile(r"^|::|[/.]| > ")


class Patterns:
    """A pattern is a glob, or whole parts of a name: a directory, a file, a suite or a test."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._all = {pattern.removeprefix("./").rstrip("/"): pattern for pattern in patterns}
        self._globs = [pattern for pattern in self._all if re.search(r"[*?]", pattern)]

    def best_match(self, names: Iterable[str]) -> str:
        """Return the longest pattern for the first name that has one, or an empty string."""
        for name in names if self._all else ():
            parts = _parts(name)
            matching = [*(parts & self._all.keys()), *self._matching_globs(parts)]
            if matching:
                return self._all[max(sorted(matching), key=len)]
        return ""

    def _matching_globs(self, parts: set[str]) -> Iterable[str]:
        # A bracket is part of a parametrized test's id, and "**/" may stand for nothing.
        for glob in self._globs:
            pattern = glob.replace("[", "[[]").replace("**/", "*")
            if any(fnmatchcase(part, pattern) for part in parts):
                yield glob


def _parts(name: str) -> set[str]:
    """Return each run of whole parts in a name."""
    starts = [match.end() for match in _PART_START.finditer(name)]
    ends = [match.start() for match in _PART_END.finditer(name)]
    return {name[start:end] for start in starts[:12] for end in ends[-12:] if start < end} | {name}
