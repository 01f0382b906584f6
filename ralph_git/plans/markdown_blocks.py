"""The block structure of a Markdown plan: its headings, its list items, and what is not text."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from ralph_git.plans import front_matter
from ralph_git.plans.deferrals import is_optional_heading

if TYPE_CHECKING:
    from markdown_it.token import Token

MAX_DEPTH = 100  # of lists in lists

_REQUIRED_LABEL = re.compile(r"(?i)(\*\*|__)\W*(must|required|mandatory)\b[^*_]{0,40}\1:?\s*")
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n(?:[ \t].*\n)*)+---$", re.MULTILINE)
# Markdown would read all up to the next blank line as HTML.
_BLOCK_TAG = re.compile(r"^[ \t]*</?(details|summary|div|section)\b.*", re.MULTILINE)


@dataclass(frozen=True)
class Outline:
    """Lines are named by their index."""

    lines: list[str]
    headings: dict[int, int]  # each one's level
    item_ends: dict[int, int]  # for each list item, the line after it
    hidden: frozenset[int]  # in fenced code or a comment
    never_closed: dict[int, int]  # for a line that is hidden by mistake, where that began
    too_deep: int | None  # the first line that lies deeper than MAX_DEPTH

    def depth(self, index: int) -> int:
        line = self.lines[index].expandtabs(4)
        indent = len(line) - len(line.lstrip(" >"))
        return self.headings[index] - 7 if index in self.headings else indent

    def end_of_block(self, index: int) -> int:
        """Return the line after a heading's section or a list item, before any blank lines."""
        end = self._section_ends.get(index) or self.item_ends.get(index, index + 1)
        while not self.lines[end - 1].strip():
            end -= 1
        return end

    def heading_above(self, index: int) -> str:
        position = bisect_left(self._heading_lines, index)
        return self.lines[self._heading_lines[position - 1]].strip(" #") if position else ""

    def section_of(self, index: int) -> int:
        """Return the nearest heading above a line. For a heading, that is one of a higher level."""
        position = bisect_left(self._heading_lines, index) - 1
        return self._parent_headings.get(
            index, self._heading_lines[position] if position >= 0 else -1
        )

    def is_optional(self, index: int) -> bool:
        return bisect_right(self._optional_bounds, index) % 2 == 1

    @cached_property
    def _heading_lines(self) -> list[int]:
        return list(self.headings)

    @cached_property
    def _parent_headings(self) -> dict[int, int]:
        parents, latest = {}, dict.fromkeys(range(7), -1)  # the last heading up to a level
        for index, level in self.headings.items():
            parents[index] = latest[level - 1]
            latest |= dict.fromkeys(range(level, 7), index)
        return parents

    @cached_property
    def _section_ends(self) -> dict[int, int]:
        ends: dict[int, int] = {}
        following = dict.fromkeys(range(1, 7), len(self.lines))  # the next heading up to a level
        for index, level in reversed(self.headings.items()):
            ends[index] = following[level]
            following |= dict.fromkeys(range(level, 7), index)
        return ends

    @cached_property
    def _optional_bounds(self) -> list[int]:
        """The first line of each optional section, and the line after it."""
        bounds: list[int] = []
        for index in self.headings:
            text = self.lines[index].strip(" #")
            is_task = re.match(r"\[.?\]", text)
            if index >= (bounds or [0])[-1] and is_optional_heading(text) and not is_task:
                section = range(index, self._section_ends[index])
                labels = (n for n in section if _REQUIRED_LABEL.fullmatch(self.lines[n]))
                bounds += [index, next(labels, section.stop)]
        return bounds


@lru_cache(maxsize=4)
def read_outline(text: str) -> Outline:
    from markdown_it import MarkdownIt  # many runs have no plan

    front = front_matter.with_tasks_in(text)
    if front:  # its last line goes too
        text = "\n" * front.count("\n") + text[len(front) + len("---") :]
    text = _BLOCK_TAG.sub("", text.replace("\u00a0", " "))
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    # People indent lists as they like, so indentation never makes code.
    parser = MarkdownIt("commonmark", {"maxNesting": 2 * MAX_DEPTH + 2}).disable(["inline", "code"])
    blocks = [(token, token.map[0], token.map[1]) for token in parser.parse(text) if token.map]
    items = [block for block in blocks if block[0].type == "list_item_open"]
    hiding = [each for block in blocks for each in _hidden_lines(*block)]
    return Outline(
        lines=text.split("\n"),
        headings={start: int(t.tag[1]) for t, start, _ in blocks if t.type == "heading_open"},
        item_ends={start: end for _, start, end in reversed(items)},
        hidden=frozenset(index for lines, _ in hiding for index in lines),
        never_closed={i: lines[0] for lines, is_closed in hiding if not is_closed for i in lines},
        too_deep=next((start for t, start, _ in items if t.level > 2 * MAX_DEPTH), None),
    )


def _hidden_lines(token: "Token", start: int, end: int) -> Iterator[tuple[range, bool]]:
    """Yield the lines of a block's code or comments, and whether that is closed."""
    if token.type == "fence":
        inner_lines = token.content.removesuffix("\n").count("\n") + bool(token.content)
        yield range(start, end), inner_lines == end - start - 2
    elif token.type == "html_block":
        for part in re.split(r"(?s)(<!--.*?(?:-->|\Z))", token.content):
            if part.startswith("<!--"):
                yield range(start, start + part.count("\n") + 1), part.endswith("-->")
            start += part.count("\n")
