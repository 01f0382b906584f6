"""Telling what a run has added to the code from what it has kept or only moved."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.syntax import SourceFile
from ralph_git.text import join_names, one_line


class Excerpt(NamedTuple):
    lines: range
    quote: str


def new_excerpts(
    evidence: Evidence,
    hint: re.Pattern[str],
    find: Callable[[SourceFile], Iterable[Excerpt]],
    text: str,
) -> Iterator[Observation]:
    """Yield the first new excerpt in each file of code. Only files that match the hint are read."""

    def excerpts(file: SourceFile) -> list[Excerpt]:
        return list(find(file)) if may_match(hint, file) else []

    by_path = {}
    for source in evidence.code:
        found = [f for f in excerpts(source.new) if not source.added_code.isdisjoint(f.lines)]
        if found:
            by_path[source.path] = found
    if not by_path:
        return
    gone = Counter[str]()
    for source in evidence.code:
        gone.update(_bare(each) for each in excerpts(source.old))
        kept = (f for f in excerpts(source.new) if source.added_code.isdisjoint(f.lines))
        gone.subtract(map(_bare, kept))
    for path, found in by_path.items():
        new = []
        for excerpt in found:
            gone[_bare(excerpt)] -= 1
            if gone[_bare(excerpt)] < 0:
                new.append(excerpt)
        if new:
            yield observation(path, new, text)


def observation(path: str, excerpts: list[Excerpt], text: str) -> Observation:
    """Quote the first of a file's excerpts, and say where the others are."""
    first, *later = excerpts
    text = f"{text}: `{one_line(first.quote, 100)}`"
    if later:
        text += f" (also at {join_names(str(each.lines.start) for each in later)})"
    return Observation(path, first.lines.start, text)


def may_match(pattern: re.Pattern[str], file: SourceFile) -> bool:
    """Search the whole text at once, which spares most files from being parsed."""
    return bool(_for_whole_texts(pattern).search(file.data))


@cache
def _for_whole_texts(pattern: re.Pattern[str]) -> Any:
    import re2

    return re2.compile(f"(?m){pattern.pattern}".encode())


def _bare(excerpt: Excerpt) -> str:
    return "".join(excerpt.quote.split())
