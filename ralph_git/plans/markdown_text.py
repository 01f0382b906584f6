"""The text of a Markdown plan that belongs to no task, and where each of its lines stands."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from ralph_git.plans.item import Items
from ralph_git.plans.markdown_blocks import read_outline
from ralph_git.plans.state_marks import without_lead
from ralph_git.text import sanitize

_END_LENGTH = 200  # characters that are looked at, at each end of a line
_CODE = re.compile(r"`[^`]*`")
_LEGEND = re.compile(r"(?i)\b(?:legend|statuses|states|enum|values|columns|one of|status key)\b")
_RULE_ROW = re.compile(r"[\s|:+=-]*")
_LABEL = re.compile(r"[^\W\d]+[ -]?\d[\w.]*")  # as in "Phase 2" and "US-003"


class Table(NamedTuple):
    start: int
    header: list[str]
    rows: dict[int, list[str]]


class LooseText:
    """Lines are named by their index. What is written inside a task is that task's business."""

    def __init__(self, text: str, read: Items) -> None:
        self.outline, self.has_tasks, self._read = read_outline(text), bool(read), read
        self._boxes = [item.place[0] for item in read if isinstance(item.place[0], int)]

    @cached_property
    def lines(self) -> dict[int, str]:
        """Each line that has text, but not the title, code, quotations or comments."""
        lines, boxes, end_of_task = {}, set(self._boxes), 0
        for index, line in enumerate(self.outline.lines):
            if index in boxes and index >= end_of_task:
                end_of_task = self.outline.end_of_block(index)
            is_hidden = index in self.outline.hidden and index not in self.outline.never_closed
            if index < end_of_task or is_hidden or line.lstrip()[:1] in ("", ">"):
                continue
            if index != self._title or not line.startswith("# "):
                lines[index] = _plain(line)
        return lines

    @cached_property
    def lists_with_boxes(self) -> set[object]:
        return {self.list_of(index) for index in self._boxes}

    def list_of(self, index: int) -> object:
        """Return what the items of one list, or the headings of one level, have in common."""
        if index in self.outline.headings:
            return self.outline.section_of(index), self.outline.depth(index)
        return self._openers[index], self.outline.depth(index)

    def introduction(self, index: int) -> str:
        """Return the heading of a line's section, and a line such as "To do:" above its list."""
        above = {self.outline.section_of(index)}
        if index not in self.outline.headings:
            above.add(self._openers[index])
        return " ".join(self.outline.lines[n][:_END_LENGTH] for n in sorted(above) if n >= 0)

    def headings_above(self, index: int) -> str:
        """Return the heading of a line's section, and the one above that unless it is the title."""
        own = self.outline.section_of(index)
        above = (own, self.outline.section_of(own))
        return " ".join(self.outline.lines[n][:_END_LENGTH] for n in above if n > self._title)

    def is_in_legend(self, index: int) -> bool:
        opener = self._openers[index]
        return opener >= 0 and bool(_LEGEND.search(self.outline.lines[opener][-_END_LENGTH:]))

    def is_at_top(self, index: int) -> bool:
        return self.outline.section_of(index) <= self._title

    def has_box_inside(self, index: int) -> bool:
        """Return whether a heading's section or a list item has a box."""
        return index in self._around_boxes

    @cached_property
    def _around_boxes(self) -> set[int]:
        found = set()
        for start in (*self.outline.headings, *self.outline.item_ends):
            following = bisect_left(self._boxes, start)
            if following == len(self._boxes):
                continue
            if self._boxes[following] < self.outline.end_of_block(start):
                found.add(start)
        return found

    def tables(self) -> Iterator[Table]:
        table, previous = None, -2
        for index, line in self.lines.items():
            if _RULE_ROW.fullmatch(line):
                previous = index
            if "|" not in line or previous == index:
                continue
            cells = self.outline.lines[index].strip().strip("|").split("|")
            cells = [cell.strip()[:_END_LENGTH] for cell in cells]
            if table and index == previous + 1:
                table.rows[index] = cells
            else:
                yield from [table] if table else []
                table = Table(index, cells, {})
            previous = index
        yield from [table] if table else []

    def names_a_task(self, text: str) -> bool:
        """Return whether a text names a task that was read, or a section that has such."""
        return not _names(text).isdisjoint(self._task_names)

    @cached_property
    def _task_names(self) -> set[str]:
        titles = [text for item in self._read for text in (item.title, item.id)]
        headings = (n for n in self.outline.headings if self.has_box_inside(n))
        titles += (without_lead(self.outline.lines[n][:_END_LENGTH]) for n in headings)
        names: set[str] = set()
        for title in titles:
            # Any start of a title counts, since a tick may add a note to it.
            for part in _names(title[:_END_LENGTH]):
                names.update(accumulate(part.split(), lambda start, word: f"{start} {word}"))
        return names

    @cached_property
    def _title(self) -> int:
        """The first heading if all others lie below it, and otherwise -1."""
        headings = self.outline.headings
        first = next(iter(headings), -1)
        has_peer = any(n != first and level <= headings[first] for n, level in headings.items())
        return -1 if has_peer else first

    @cached_property
    def _openers(self) -> list[int]:
        """For each line, the nearest above that is a heading or ends in a colon, or else -1."""
        openers, latest = [], -1
        for index, line in enumerate(self.outline.lines):
            openers.append(latest)
            is_label = line.rstrip(" *_").endswith(":") and index not in self.outline.item_ends
            if index in self.outline.headings or is_label:
                latest = index
        return openers


def _plain(line: str) -> str:
    """Make a line short and its spaces single, which bounds the time that any pattern takes."""
    if len(line) > 2 * _END_LENGTH:
        line = f"{line[:_END_LENGTH]} {line[-_END_LENGTH:]}"
    return re.sub(r"\s+", " ", _CODE.sub("code", sanitize(line))).rstrip()


def _names(text: str) -> set[str]:
    """Return "task 2 export", "task 2" and "export" for "Task 2: Export"."""
    parts = (text, *re.split(r"[:—–]| - ", text), *_LABEL.findall(text)[:1])
    return {" ".join(re.findall(r"\w+", part.casefold())) for part in parts} - {""}
