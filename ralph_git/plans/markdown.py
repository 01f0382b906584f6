"""Plans in Markdown: list items and headings that start with a box."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.plans.item import Items, PlanItem
from ralph_git.plans.markdown_blocks import MAX_DEPTH, Outline, read_outline
from ralph_git.plans.markdown_legend import is_legend
from ralph_git.text import one_line, sanitize

_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]+"
# Any mark but a tick is open. [P] is spec-kit's tag, [1] is a citation and [x](url) a link.
_BOX = r"\\?\[\s*(?P<mark>[^\s\]\dPp\\]\ufe0f?|[!?~>*-]{2,3})?\s*\\?\](?<!\w\](?=\())"
_TASK = re.compile(
    rf"(?P<prefix>[ \t>]*(?:(?:{_BULLET})*#{{1,6}}[ \t]+|(?:{_BULLET})*))"
    rf"(?P<source>(?P<stress>\*\*|__)?(?P<box>{_BOX})(?P<star>\\?\*(?=\s))?(?P<title>.*))"
)
_TICKS = ("x", "X", "✓", "✔", "✅")
_OTHER_BOX = r"(?:\[ ?[xX~!?/>-]? ?\](?![(:])|[☐☑☒⬜🔲]|[［【][ \u3000xX]?[］】])"
_ID = r"(?:[A-Za-z][.)]|[A-Za-z]+[ -]?\d[\d.]*)"
_LOOKS_LIKE_TASK = re.compile(
    rf"^[\W\d_]{{0,400}}?(?:{_ID}\W{{1,6}})?{_OTHER_BOX}\W*\w"
    rf"|\| *(?:- )?(?!\[\]){_OTHER_BOX}"
    rf"|^\s*(?:{_BULLET}|#).*\s\[ \]\s*$"
    rf"|^\s*{_BULLET}\[(?i:to.?do|wip|done|open|pending|blocked|in.progress)\]\s"
    r"|^\W*(?i:status)\W{1,6}\[ \](?!.*\[.\])"
)
_WORD_IN_BOX = re.compile(rf"(\s*{_BULLET})\[[^\W\d][^\]]{{1,20}}\]\s")


class _TaskLine(NamedTuple):
    line: int  # its index
    match: re.Match[str]
    depth: int  # a heading's is below zero

    @property
    def title(self) -> str:
        title, stress = self.match["title"], self.match["stress"]
        return (title.replace(stress, "", 1) if stress else title).strip()


def items(text: str, _name: str) -> Iterator[PlanItem]:
    outline = read_outline(text)
    above: list[tuple[int, _TaskLine]] = []  # the tasks that a later one may be a part of
    tasks = _task_lines(text)
    for position, task in enumerate(tasks):
        following = tasks[position + 1].line if position + 1 < len(tasks) else len(outline.lines)
        end = min(outline.end_of_block(task.line), following)
        heading = outline.heading_above(task.line)
        while above and not _contains(outline, above[-1][1], task):
            above.pop()
        yield PlanItem(
            title=task.title,
            done=(task.match["mark"] or "")[:1] in _TICKS,
            optional=bool(task.match["star"]) or outline.is_optional(task.line),
            place=(task.line,),
            parent=above[-1][0] if above else None,
            context=(heading, above[-1][1].title if above else ""),
            section=outline.section_of(task.line),
            notes=(heading, *outline.lines[task.line + 1 : end]),
            source=task.match["source"],
        )
        above.append((position, task))


def refuse_unread(text: str, name: str) -> None:
    """Refuse a line that looks like a task and was not read as one."""
    outline, read = read_outline(text), {task.line for task in _task_lines(text) if task.title}
    if outline.too_deep is not None:
        raise RalphError(
            f"{name}, line {outline.too_deep + 1}: lists nest over {MAX_DEPTH} deep.",
            "Indent the tasks less.",
        )
    for index, line in enumerate(outline.lines):
        opened = outline.never_closed.get(index)
        if index in read or (index in outline.hidden and opened is None):
            continue
        bare = re.sub(r"`[^`]*`", "code", sanitize(line[:2000]))
        is_task = _match(outline, index) or _LOOKS_LIKE_TASK.search(bare)
        if (is_task or _has_word_for_box(outline, index)) and not is_legend(outline, index):
            raise RalphError(
                f'{name}, line {index + 1}: "{one_line(line, 80)}" looks like a task, '
                "but cannot be read as one.",
                "Write it as `- [ ] TITLE`. If it is no task, put it into backticks or a comment."
                if opened is None
                else f"Close the code block or comment that starts in line {opened + 1}.",
            )


def new_item(title: str, _items: Items) -> PlanItem:
    return PlanItem(title, source=f"[ ] {title}")


def skipped(item: PlanItem) -> PlanItem:
    return item._replace(optional=True, source=f"[ ]* {item.title}")


def ticked(item: PlanItem) -> PlanItem:
    return item._replace(done=True, source=re.sub(_BOX, "[x]", item.source, count=1))


def with_states(text: str, _name: str, states: Mapping[PlanItem, PlanItem]) -> str:
    """Return the text with each of these tasks replaced by its other version."""
    lines, tasks = text.split("\n"), {(task.line,): task for task in _task_lines(text)}
    for item, version in states.items():
        task = tasks[int(item.place[0]),]
        lines[task.line] = task.match["prefix"] + version.source
    return "\n".join(lines)


def with_tasks(text: str, _name: str, added: Sequence[PlanItem]) -> str:
    """Return the text with these tasks after the last one that is outside an optional section."""
    outline, outermost = read_outline(text), None
    for task in (task for task in _task_lines(text) if not outline.is_optional(task.line)):
        outermost = outermost if outermost and _contains(outline, outermost, task) else task
    if not outermost:
        section = "\n".join(["## Tasks", "", *(f"- {item.source}" for item in added)])
        return f"{text.rstrip()}\n\n{section}\n".lstrip()
    end, prefix = outline.end_of_block(outermost.line), outermost.match["prefix"] or "## "
    gap = [""] if outermost.depth < 0 else []
    lines = [line for item in added for line in (*gap, prefix + item.source)]
    rest = text.split("\n")
    return "\n".join([*rest[:end], *lines, *(rest[end:] or [""])])


@lru_cache(maxsize=4)
def _task_lines(text: str) -> list[_TaskLine]:
    outline = read_outline(text)
    visible = (index for index in range(len(outline.lines)) if index not in outline.hidden)
    return [
        _TaskLine(index, match, outline.depth(index))
        for index in visible
        if (match := _match(outline, index)) and not is_legend(outline, index)
    ]


def _match(outline: Outline, index: int) -> re.Match[str] | None:
    match = _TASK.fullmatch(outline.lines[index])
    return match if match and (match["prefix"].strip(" \t>") or index in outline.headings) else None


def _has_word_for_box(outline: Outline, index: int) -> bool:
    """Return True for a line such as `- [IN REVIEW] …` in one list with tasks."""
    if not (match := _WORD_IN_BOX.match(outline.lines[index])):
        return False
    nearby = range(max(index - 2, 0), min(index + 3, len(outline.lines)))
    return any((task := _match(outline, n)) and task["prefix"] == match[1] for n in nearby)


def _contains(outline: Outline, outer: _TaskLine, inner: _TaskLine) -> bool:
    return outer.depth < inner.depth and inner.line < outline.end_of_block(outer.line)
