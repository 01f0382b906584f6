"""Parsing a review's final message."""

import re
from itertools import starmap
from textwrap import dedent
from typing import Literal, NamedTuple

from ralph_git.loop.reply import last_tag, reasons_by_subject
from ralph_git.model.review import Point
from ralph_git.text import one_line, sanitize, says_nothing, shorten

_MAX_POINTS = 300
_MAX_COMMAND = 10_000  # characters
_CLAIMS: dict[str, Literal["met", "broken", "unchecked"]] = {
    **dict.fromkeys(("met", "ok", "pass", "passed", "shown", "fixed"), "met"),
    **dict.fromkeys(("unchecked", "not checked", "not shown", "untested", "note"), "unchecked"),
    **dict.fromkeys(("broken", "still broken", "not met", "unmet", "fail", "failed"), "broken"),
    **dict.fromkeys(("bug", "missing", "partial", "partly met", "partially met"), "broken"),
}
_POINT = re.compile(
    rf"(?i)[\W\d_]{{0,12}}({'|'.join(_CLAIMS)})(?:[*_]* \([^)]*\))?"
    r"(?:[*_\]]*(?: ?[:：]| [-–—])[*_]*|\*\* |\] )(.*)"
)
_COMMAND = re.compile(r"(?s)```\w*\n(.*?)\s*```|``(?!`)(.+?)``|`([^`]+)`")
# A point may end with an option, a call or a file's name in backticks, which is no command.
_NO_COMMAND = re.compile(r"(?s)-.*|[\w.]+\(.*\)|[\w/-]+\.\w+")


class Answer(NamedTuple):
    points: list[Point]
    veto: str
    cleared: dict[str, str]  # its reasons, by a doubt's id or place
    how_to_try: str


def parse_answer(message: str) -> Answer | None:
    """Return None unless it has a verdict, and all of that can be read. No fault may get lost."""
    text = sanitize(message)
    items = [item for block in _blocks(text, "points") for item in _items(block)]
    vetoes = _blocks(text, "veto")
    after_last = re.split(r"(?i)</(?:points|veto)>", text)[-1]
    is_cut_off = re.search(r"(?i)(?<!`)<(points|veto)>", after_last)
    if is_cut_off or not (items or vetoes) or any(label not in _CLAIMS for label, _ in items):
        return None
    points = list(dict.fromkeys(filter(None, starmap(_point, items))))
    veto = "\n".join(each for each in vetoes if not _is_placeholder(each))
    if len(points) > _MAX_POINTS:
        points.sort(key=lambda point: point.claim != "broken")
    how_to_try = last_tag(text, "try")
    return Answer(
        points=points[:_MAX_POINTS],
        veto=shorten(veto, 6000),
        cleared=reasons_by_subject("\n".join(_blocks(text, "cleared"))),
        how_to_try="" if says_nothing(how_to_try) else shorten(how_to_try, 2000),
    )


def _blocks(text: str, tag: str) -> list[str]:
    """Return the text inside each closed tag of this name."""
    *closed, _ = re.split(f"(?i)</{tag}>", text)
    return [last_tag(part, tag) for part in closed if f"<{tag}>" in part.lower()]


def _items(block: str) -> list[tuple[str, str]]:
    """Return each point's label and text. It goes on until the next, also through a fence."""
    items: list[tuple[str, list[str]]] = []
    is_fenced = False
    for line in block.split("\n"):
        if not is_fenced and (match := _POINT.fullmatch(line)):
            items.append((match[1].lower(), [match[2]]))
        elif not is_fenced and re.match(r"([-*+•]|\d+[.)]) ", line):
            items.append(("", [line]))
        elif items:
            items[-1][1].append(line)
        is_fenced ^= bool(items) and line.count("```") == 1
    return [(label, "\n".join(lines).strip()) for label, lines in items]


def _point(label: str, item: str) -> Point | None:
    text, command = _split_command(item)
    if _is_placeholder(item):
        return None
    return Point(text=one_line(text or command, 600), claim=_CLAIMS[label], command=command)


def _is_placeholder(text: str) -> bool:
    """Return whether it says "none", and is not about None."""
    return says_nothing(text) and not re.match(r"(?i)none(-\w| ?\()", text)


def _split_command(item: str) -> tuple[str, str]:
    """Return a point's text, and the command that it ends with."""
    last = next(reversed(list(_COMMAND.finditer(item))), None)
    if not last or item[last.end() :].strip(" .)`\n"):
        return item, ""
    command = dedent(next(filter(None, last.groups()), "")).strip()
    if _NO_COMMAND.fullmatch(command) or len(command) > _MAX_COMMAND:
        return item, ""
    return item[: last.start()].rstrip(" \n:(-–—"), command
