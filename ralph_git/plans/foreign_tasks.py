"""Refusing tasks that are written without a box, since a run could be done with them still open.

What tells a task from a requirement is that it has a state, or is called a task. No rule here looks
at whether a box is ticked, so a tick never makes a plan unreadable.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath

from ralph_git.errors import RalphError
from ralph_git.plans import state_marks
from ralph_git.plans.item import Items
from ralph_git.plans.markdown_text import LooseText
from ralph_git.plans.state_marks import Mark
from ralph_git.text import one_line

_LIST_NAME = re.compile(r"(?i)(?:to-?dos?|tasks)(?:\.\w+)?|.*\.(?:taskpaper|todo)")
_LIST_HEADING = re.compile(
    r"(?i)[\W\d]*(?:(?:open|remaining|pending|implementation|development|technical) )?"
    r"(task(?=s| list)|to.?do)(?:s| list)?\W*"
)
_NUMBERED_TASK = re.compile(r"(?i)\W*task \d")
_ISSUE_FILE = re.compile(r"issue-\d+\.md")
_DATA_ENDINGS = (".toml", ".csv", ".tsv", ".xml", ".opml", ".ini", ".json5", ".jsonc")
_DATA_WORD = re.compile(
    r"(?i)(?<![a-z])(?:tasks?|to-?dos?|(?:user)?stor(?:y|ies)|status|done|completed|passes|pending)"
    r"(?![a-z])"
)
_OF_TASKS = re.compile(
    r"(?i)\b(?:tasks?|to.?dos?(?! app)|plan|backlog|roadmap|checklist|progress|milestones"
    r"|(?:next|implementation) steps|(?:work|action) items|phase \d+|sprint)\b|任务|待办"
)
_TASK = r"tasks?|to.?dos?|stor(?:y|ies)|steps?|tickets?|(?:work )?items?|任务"
_TASK_NAME = re.compile(rf"(?i)\b(?:{_TASK})\b")
_WORK_NAME = re.compile(
    rf"(?i)\b(?:{_TASK}|features?|requirements?|phases?|milestones?|deliverables?|work|title|what)\b"
)
_RECORD_NAME = re.compile(
    r"(?i)\b(?:risks?|questions?|decisions?|assumptions?|dependenc(?:y|ies)|approv\w+|sign.?offs?"
    r"|stakeholders?|revisions?|meaning|metadata|document(?= info| control|\W*$)|adr)\b"
)
_STATUS_COLUMN = re.compile(
    r"(?i)\W*(?:(?:\w+ )?status|state|done|completed?|progress|状态|[✅✓])\W*"
)


def refuse_foreign_tasks(text: str, name: str, read: Items) -> None:
    """Refuse the first task that is not among those that were read."""
    loose = LooseText(text, read)
    rules = (_by_syntax, _by_status_field, _by_table, _by_entry)
    found = [index for rule in rules for index in rule(loose)]
    # An issue is the goal too, and a plain list of tasks is a usual way to write one.
    if not found and not _ISSUE_FILE.fullmatch(PurePath(name).name):
        found = [*_by_file_name(loose, name), *_by_heading(loose)]
    if not found:
        return
    index = min(found)
    line = loose.outline.lines[index]
    raise RalphError(
        f'{name}, line {index + 1}: "{one_line(line, 80)}" looks like a task, '
        "but cannot be read as one.",
        _fix(name, line),
    )


def _fix(name: str, line: str) -> str:
    if PurePath(name).suffix.lower() in _DATA_ENDINGS:
        return "Write the tasks in Markdown as `- [ ] TITLE`, or in a .json or .yaml file."
    if line.startswith("todos:"):
        return "Put the front matter at the top of the file, between two lines of `---`."
    return "Write each task as `- [ ] TITLE`. If this is none, put it into backticks or a comment."


def _by_file_name(loose: LooseText, name: str) -> Iterator[int]:
    """In todo.txt or tasks.md, a task needs no mark. Nor does it in a file of data."""
    if loose.has_tasks:
        return
    path = PurePath(name)
    is_json = next(iter(loose.lines.values()), "").strip().startswith(("{", "[{"))
    if _LIST_NAME.fullmatch(path.name) and path.suffix.lower() == ".md":
        yield from (index for index in loose.lines if index in loose.outline.item_ends)
    elif _LIST_NAME.fullmatch(path.name):
        yield from loose.lines
    elif is_json or path.suffix.lower() in _DATA_ENDINGS:
        yield from (index for index, line in loose.lines.items() if _DATA_WORD.search(line))


def _by_heading(loose: LooseText) -> Iterator[int]:
    """As for a plain list below "Tasks", and for "Task 2: Export" with no box below it."""
    outline = loose.outline
    if not loose.has_tasks:
        yield from _plain_task_lists(loose)
    numbered = [n for n in outline.headings if _NUMBERED_TASK.match(outline.lines[n])]
    # If the tasks are listed elsewhere, these sections only describe them.
    are_the_tasks = not loose.has_tasks or any(map(loose.has_box_inside, numbered))
    if len(numbered) > 1 and are_the_tasks:
        yield from (n for n in numbered if n in loose.lines and not loose.has_box_inside(n))


def _plain_task_lists(loose: LooseText) -> Iterator[int]:
    """A list below "Tasks" in which every other line speaks of tasks describes an app for them."""
    outline, sections = loose.outline, defaultdict[int, list[int]](list)
    for index in loose.lines:
        if index in outline.item_ends:
            sections[outline.section_of(index)].append(index)
    for items in sections.values():
        heading = _LIST_HEADING.fullmatch(outline.heading_above(items[0])[:80])
        if not heading:
            continue
        about_tasks = [n for n in items if heading[1].casefold() in outline.lines[n].casefold()]
        if 2 * len(about_tasks) < len(items):
            yield items[0]


def _by_syntax(loose: LooseText) -> Iterator[int]:
    """As in `** TODO Export` and `- Export @done`."""
    marks = {}
    for index, line in loose.lines.items():
        mark = state_marks.of_syntax(line)
        if mark and not loose.is_in_legend(index):
            marks[index] = mark
    has_company = loose.has_tasks or len(marks) > 1
    has_todo_or_done = any(mark.certainty != "possible" for mark in marks.values())
    for index, mark in marks.items():
        if loose.has_tasks and not mark.is_open:  # a note on what was done
            continue
        if mark.certainty == "sure" or (has_company and has_todo_or_done):
            yield index


def _by_status_field(loose: LooseText) -> Iterator[int]:
    """As in `Status: pending` below a heading. The document as a whole may have one too."""
    marks = {}
    for index, line in loose.lines.items():
        mark = state_marks.of_field(line)
        if not mark:
            continue
        if mark.certainty == "sure" or not _RECORD_NAME.search(loose.headings_above(index)):
            marks[index] = mark
    at_top = [index for index in marks if loose.is_at_top(index)]
    # An indented one belongs to the list item above it.
    if len(at_top) == 1 and not loose.lines[at_top[0]].startswith(" "):
        del marks[at_top[0]]
    for index, mark in marks.items():
        section = index if index in loose.outline.headings else loose.outline.section_of(index)
        if loose.has_box_inside(section) and not loose.is_at_top(index):
            continue
        is_under_task = bool(_TASK_NAME.search(loose.headings_above(index)))
        if not mark.is_open:
            is_task = is_under_task and not loose.has_tasks
        else:
            is_task = is_under_task or mark.certainty == "sure" or len(marks) > 1
        if is_task:
            yield index


def _by_table(loose: LooseText) -> Iterator[int]:
    """As in `| Export | todo |`, in a column that is headed "Status"."""
    for start, header, rows in loose.tables():
        columns = {n for n, cell in enumerate(header) if _STATUS_COLUMN.fullmatch(cell)}
        others = " ".join(cell for n, cell in enumerate(header) if n not in columns)
        is_of_tasks = bool(_TASK_NAME.search(others))
        is_of_records = _RECORD_NAME.search(f"{others} {loose.introduction(start)}")
        if not columns or (is_of_records and not is_of_tasks):
            continue
        # Beside tasks that were read, a table of phases or features only sums them up.
        if not loose.has_tasks:
            is_of_tasks |= bool(_WORK_NAME.search(others)) or _is_introduced(loose, start)
        column = min(columns)
        if column == 0 and not is_of_tasks:  # it explains each status
            continue
        for index, cells in rows.items():
            mark = state_marks.of_value(cells[column]) if column < len(cells) else None
            if not mark or not mark.is_open or not (is_of_tasks or mark.certainty == "sure"):
                continue
            numbered = f"{header[0]} {cells[0]}"  # as "2" in the column "Step"
            if not any(map(loose.names_a_task, (numbered, *cells))):
                yield index


def _by_entry(loose: LooseText) -> Iterator[int]:
    """As in `- ⏳ Export`, `### Export (pending)` and an entry with no mark among ticked ones."""
    lists = defaultdict[object, dict[int, Mark | None]](dict)
    decorated = set()
    for index, line in loose.lines.items():
        text = state_marks.without_lead(line)
        mark = state_marks.of_entry(text)
        has_sign_for_bullet = mark and not text[:1].isalnum() and "|" not in text
        if (text != line.strip() or has_sign_for_bullet) and not loose.has_box_inside(index):
            lists[loose.list_of(index)][index] = mark
        if state_marks.is_decorated(text):
            decorated.add(loose.list_of(index))
    for key, entries in lists.items():
        first = next(iter(entries))
        is_introduced = _is_introduced(loose, first)
        if loose.is_in_legend(first) or _RECORD_NAME.search(loose.introduction(first)):
            continue
        if is_introduced or key not in decorated:
            yield from _open_entries(entries, key in loose.lists_with_boxes, is_introduced)


def _open_entries(
    entries: dict[int, Mark | None], is_beside_box: bool, is_introduced: bool
) -> Iterator[int]:
    """The less certain a mark is, the more its list must look like one of tasks."""
    marks = [mark for mark in entries.values() if mark]
    has_tick = any(not mark.is_open for mark in marks)
    is_mostly_marked = len(marks) > 1 and 2 * len(marks) > len(entries)
    for index, mark in entries.items():
        if mark is None:
            is_task = has_tick and is_introduced and not is_beside_box
        elif mark.certainty == "possible":
            is_task = mark.is_open and (is_beside_box or (is_introduced and has_tick))
        else:
            has_company = is_beside_box or is_introduced or is_mostly_marked
            is_task = mark.is_open and (mark.certainty == "sure" or has_company)
        if is_task:
            yield index


def _is_introduced(loose: LooseText, index: int) -> bool:
    """Return whether a line stands under words such as "Tasks", or is the first in its file."""
    introduction = loose.introduction(index)
    if introduction:
        return bool(_OF_TASKS.search(introduction))
    return index == next(iter(loose.lines))
