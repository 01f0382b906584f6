"""Reading plans in JSON, JSON Lines and YAML."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from ralph_git.errors import RalphError
from ralph_git.plans import documents, front_matter, vocabulary
from ralph_git.plans.item import MAX_TITLE, Items, Place, PlanItem
from ralph_git.plans.task_search import FoundTask, TaskSearch
from ralph_git.plans.vocabulary import fields_of, scalar, title_key
from ralph_git.text import one_line


@lru_cache(maxsize=4)
def items(text: str, name: str) -> Items:
    found = _tasks_in(documents.load(text, name), name)
    ids = {scalar(task.fields.get("id")) for task in found if isinstance(task.value, dict)} - {""}
    return tuple(_flatten([task for task in found if not _refers_to(task, ids)]))


def refuse_unread(text: str, name: str) -> None:
    if item := next((item for item in items(text, name) if not item.title), None):
        keys = one_line(", ".join(json.loads(item.source)))
        raise RalphError(
            f"{name}, line {documents.line_of(text, name, item.place)}: "
            f"a task has no title (its keys: {keys or 'none'}).",
            "Give it one.",
        )


def first_empty_list(text: str, name: str) -> Place:
    (search := TaskSearch(name)).tasks_in(documents.load(text, name), ())
    return next(iter(search.empty_lists), ())


def _tasks_in(plan: object, name: str) -> list[FoundTask]:
    search = TaskSearch(name)
    found = search.tasks_in(plan, ())
    if documents.is_front_matter(name):
        return [task for task in found if front_matter.is_task(task.value, task.place)]
    found = found or TaskSearch(name, titles_suffice=True).tasks_in(plan, ())
    if plan and not (found or search.empty_lists):
        raise RalphError(
            f"{name} has no list of tasks.", 'Example: {"tasks": [{"title": "…", "passes": false}]}'
        )
    return found


def _refers_to(task: FoundTask, ids: set[str]) -> bool:
    """Beside the tasks themselves, {"pending": ["T2"]} and {"T2": "pending"} only refer to one."""
    if isinstance(task.value, dict):
        return False
    return scalar(task.value) in ids or task.place[-1] in ids


def _flatten(tasks: list[FoundTask]) -> Iterator[PlanItem]:
    """Yield each task, and then its subtasks."""
    pending: list[tuple[FoundTask, int | None, str]] = [(t, None, t.group) for t in reversed(tasks)]
    position = 0
    while pending:
        task, parent, above = pending.pop()
        yield (item := _item(task, parent, above))
        pending += ((subtask, position, item.title) for subtask in reversed(task.subtasks))
        position += 1


def _item(task: FoundTask, parent: int | None, above: str) -> PlanItem:
    fields, key, id = task.fields, title_key(task.fields), scalar(task.fields.get("id"))
    priority = re.fullmatch(r"[pP]?(-?\d+(?:\.\d+)?)", scalar(fields.get("priority")))
    details = {k: _texts(fields[k]) for k in vocabulary.DETAILS if k != key and fields.get(k)}
    own = task.value if isinstance(task.value, dict) else fields
    return PlanItem(
        title=one_line(scalar(fields.get(key)), MAX_TITLE),
        done=vocabulary.is_done(fields),
        optional=vocabulary.is_optional(fields),
        id=id,
        priority=float(priority[1]) if priority else float("inf"),
        depends_on=tuple(vocabulary.dependencies(fields)),
        details=json.dumps(details),
        place=task.place,
        parent=parent,
        context=(above, id),
        section=task.group,
        notes=tuple(f"{k}: {each}" for k, each in fields.items() if k != key and _is_said(each)),
        source=json.dumps({k: each for k, each in own.items() if _is_flat(each)}),
    )


def _is_said(value: object) -> bool:
    return vocabulary.normalize(value) not in ("", "false", "no", "0")


def _is_flat(value: object) -> bool:
    return not any(isinstance(each, list | dict) for each in _as_list(value))


def _texts(value: object) -> list[str]:
    """Return the texts in a value. An acceptance criterion may be an object with a state."""
    fields = ((each, fields_of(each)) for each in _as_list(value))
    return [scalar(own.get(title_key(own), each)) for each, own in fields]


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]
