"""Parsing a review's final message."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import Literal, NamedTuple

from ralph_git.loop.reply import last_tag, reasons_by_subject
from ralph_git.model.review import Point
from ralph_git.text import one_line, sanitize, says_nothing, shorten

_MAX_POINTS = 300
_MAX_COMMAND = 10_000  # characters
_CLAIMS: dict[str, Literal["met", "broken", "unchecked"]] = {
    **dict.fromkeys(("met", "ok", "pass", "passed", "shown", "fixed"), "met"),
    **dict.fromkeys(("unchecked", "not checked", "not shown", "untested"), "unchecked"),
    **dict.fromkeys(("broken", "still broken", "not met", "unmet", "fail", "failed"), "broken"),
    **dict.fromkeys(("missing", "partial", "partly met", "partially met"), "broken"),
}
_POINT = re.compile(rf"(?i)[\W\d_]{{0,12}}({'|'.join(_CLAIMS)})[*_\]]*(?: ?[:：]| [-–—])[*_]*(.*)")
_COMMAND = re.compile(r"(?s)```\w*\n(.*?)\s*```|``(?!`)(.+?)``|`([^`]+)`")
# A point may end with an option, a call or a file's name in backticks, which is no command.
_NO_COMMAND = re.compile(r"(?s)-.*|[\w.]+\(.*\)|[\w/-]+\.\w+")


class Answer(NamedTuple):
    points: list[Point]
    veto: str
    cleared: dict[str, str]  # its reasons, by a doubt's id or place
    how_to_try: str


def parse_answer(message: str) -> Answer | None:
    """Return None if the message has no verdict, or one that was cut off."""
    text = sanitize(message)
    *closed, rest = re.split(r"(?i)</points>", text)
    points = list(_points(last_tag(closed[-1], "points"))) if closed else []
    if any(_points(last_tag(rest, "points"))):
        return None
    if not points and (closed or "<veto>" not in text.lower()):
        return None
    veto, how_to_try = last_tag(text, "veto"), last_tag(text, "try")
    if len(points) > _MAX_POINTS:
        points.sort(key=lambda point: point.claim != "broken")
    return Answer(
        points=list(dict.fromkeys(points))[:_MAX_POINTS],
        veto="" if says_nothing(veto) else shorten(veto, 6000),
        cleared=reasons_by_subject(last_tag(text, "cleared")),
        how_to_try="" if says_nothing(how_to_try) else shorten(how_to_try, 2000),
    )


def _points(section: str) -> Iterator[Point]:
    """A point goes on until the next one. A line of a fenced command starts none."""
    items: list[tuple[str, list[str]]] = []
    is_fenced = False
    for line in section.split("\n"):
        if not is_fenced and (match := _POINT.fullmatch(line)):
            items.append((match[1].lower(), [match[2]]))
        elif not is_fenced and re.match(r"[-*+•] ", line):
            items.append(("unchecked", [line[2:]]))
        elif items:
            items[-1][1].append(line)
        is_fenced ^= bool(items) and line.count("```") == 1
    for label, lines in items:
        text, command = _split_command("\n".join(lines).strip())
        if not says_nothing(text or command):
            yield Point(text=one_line(text or command, 600), claim=_CLAIMS[label], command=command)


def _split_command(item: str) -> tuple[str, str]:
    """Return a point's text, and the command that it ends with."""
    last = next(reversed(list(_COMMAND.finditer(item))), None)
    if not last or item[last.end() :].strip(" .)`\n"):
        return item, ""
    command = dedent(next(filter(None, last.groups()), "")).strip()
    if _NO_COMMAND.fullmatch(command) or len(command) > _MAX_COMMAND:
        return item, ""
    return item[: last.start()].rstrip(" \n:(-–—"), command
