"""Reading plans in JSON, JSON Lines and YAML: objects in task lists, whatever those are called."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ralph_git.errors import RalphError
from ralph_git.plans import documents, vocabulary
from ralph_git.plans.item import Place, PlanItem
from ralph_git.plans.vocabulary import Fields, fields_of, has_state, normalize, scalar, title_key
from ralph_git.text import one_line

_MAX_VALUES = 500_000  # YAML's aliases can make millions from a few lines
_MAX_DEPTH = 200  # keys and indexes, so two for each level of subtasks

Members = dict[Any, Any]  # an object's values by key, or a list's by index


class _Found(NamedTuple):
    fields: Fields  # with what its place says: the title, or the state
    value: object
    place: Place
    subtasks: list["_Found"]


def items(text: str, name: str) -> Iterator[PlanItem]:
    plan, search = documents.load(text, name), _Search(name)
    found = search.tasks_in(plan, ()) or _Search(name, titles_suffice=True).tasks_in(plan, ())
    if plan and not (found or search.empty_lists):
        raise RalphError(
            f"{name} has no list of tasks.", 'Example: {"tasks": [{"title": "…", "passes": false}]}'
        )
    pending: list[tuple[_Found, int | None]] = [(task, None) for task in reversed(found)]
    position = 0
    while pending:
        task, parent = pending.pop()
        yield _item(task, parent)
        pending += ((subtask, position) for subtask in reversed(task.subtasks))
        position += 1


def refuse_unread(text: str, name: str) -> None:
    if item := next((item for item in items(text, name) if not item.title), None):
        keys = one_line(", ".join(json.loads(item.source)))
        raise RalphError(
            f"{name}, line {documents.line_of(text, name, item.place)}: "
            f"a task has no title (its keys: {keys or 'none'}).",
            "Give it one.",
        )


def first_empty_list(text: str, name: str) -> Place:
    (search := _Search(name)).tasks_in(documents.load(text, name), ())
    return next(iter(search.empty_lists), ())


class _Search:
    def __init__(self, name: str, titles_suffice: bool = False) -> None:
        self._name, self._titles_suffice, self._visited = name, titles_suffice, 0
        self.empty_lists: list[Place] = []

    def tasks_in(self, value: object, place: Place) -> list[_Found]:
        """Return the tasks at any depth of a list, or of an object that is no task itself."""
        members = self._members(value, place)
        tasks = self._task_keys(value, members, place)
        found = {
            key: (self._task_or_group if key in tasks else self.tasks_in)(member, (*place, key))
            for key, member in members.items()
        }
        real = [each for key, each in found.items() if each and not _are_labels(key, each, place)]
        return [task for each in real or found.values() for task in each]

    def _members(self, value: object, place: Place) -> Members:
        self._visited += len(value) if isinstance(value, list | dict) else 0
        if len(place) > _MAX_DEPTH or self._visited > _MAX_VALUES:
            raise RalphError(f"{self._name} nests too deeply, or has too many tasks.", "Split it.")
        if value == [] and _key_of(place) in vocabulary.TASK_LISTS | vocabulary.PHASES:
            self.empty_lists.append(place)
        if isinstance(value, dict):
            return {k: each for k, each in value.items() if normalize(k) not in vocabulary.NO_TASKS}
        return dict(enumerate(value)) if isinstance(value, list) else {}

    def _task_keys(self, value: object, members: Members, place: Place) -> set[Any]:
        """Return the keys of the members that are tasks, or groups of tasks."""
        key = _key_of(place)
        objects = {k: fields_of(each) for k, each in members.items() if isinstance(each, dict)}
        is_named = key in vocabulary.TASK_LISTS | vocabulary.PHASES
        if isinstance(value, list):
            is_task_list = (
                (not place or key in vocabulary.TEXT_LISTS or (is_named and objects))
                or any(has_state(fields) for fields in objects.values())
                or (self._titles_suffice and any(map(title_key, objects.values())))
            )
            return set(members) if is_task_list else set()
        scalars = {
            k for k, v in members.items() if not (isinstance(v, list | dict) or _is_field(k))
        }
        states = {k for k in scalars if vocabulary.is_state(members[k])}
        if is_named:
            return {*objects, *(scalars if not objects and (states or key == "tasks") else states)}
        if not place and states and len(states) == len(members):
            return states
        is_keyed = any(map(has_state, objects.values())) and not _task_lists(members)
        return {k for k, f in objects.items() if is_keyed and (has_state(f) or title_key(f))}

    def _task_or_group(self, value: object, place: Place) -> list[_Found]:
        if isinstance(value, list):
            return self.tasks_in(value, place)
        fields, lists = fields_of(value), _task_lists(value)
        may_be_phase = isinstance(value, dict) and not has_state(fields)
        searched = {k: v for k, v in _nested(value).items() if may_be_phase or k in lists}
        inner = [t for key, each in searched.items() for t in self.tasks_in(each, (*place, key))]
        inner = _set_aside(inner) if vocabulary.is_optional(fields) else inner
        if _only_groups(fields, place, has_tasks=bool(inner)):
            return inner
        return [_Found(_implied_fields(value, place), value, place, inner)]


def _only_groups(fields: Fields, place: Place, has_tasks: bool) -> bool:
    """Return whether an object in a task list is a phase, which has no work of its own."""
    key, has_list = _key_of(place[:-1]), has_tasks or fields.get("tasks") == []
    if key in vocabulary.PHASES:
        return has_list
    if fields.keys() & {*vocabulary.SUBTASKS, *vocabulary.FLAGS}:
        return False
    return has_tasks and key not in vocabulary.TASK_LISTS if has_state(fields) else has_list


def _are_labels(key: object, found: list[_Found], place: Place) -> bool:
    """Return whether these are phases that have no tasks inside, which other tasks refer to."""
    if normalize(key) not in vocabulary.PHASES or any(t.place[:-2] != place for t in found):
        return False
    return normalize(key) == "phases" or not any(has_state(fields_of(t.value)) for t in found)


def _implied_fields(value: object, place: Place) -> Fields:
    """Add what only the place says, as in {"done": ["TITLE"]} and {"TITLE": "done"}."""
    is_keyed = isinstance(place[-1], str)
    fields = fields_of(value) or {"status" if is_keyed else "title": value}
    fields = fields if has_state(fields) else fields | {"status": _key_of(place[:-1])}
    return {"id": place[-1]} | fields if is_keyed else fields


def _item(task: _Found, parent: int | None) -> PlanItem:
    fields, key = task.fields, title_key(task.fields)
    priority = re.fullmatch(r"[pP]?(-?\d+(?:\.\d+)?)", scalar(fields.get("priority")))
    details = {k: _scalars(fields[k]) for k in vocabulary.DETAILS if k != key and fields.get(k)}
    own = task.value if isinstance(task.value, dict) else fields
    return PlanItem(
        title=one_line(scalar(fields.get(key)), 2000),
        done=vocabulary.is_done(fields),
        optional=vocabulary.is_optional(fields),
        id=scalar(fields.get("id")),
        priority=float(priority[1]) if priority else float("inf"),
        depends_on=tuple(vocabulary.dependencies(fields)),
        details=json.dumps(details),
        place=task.place,
        parent=parent,
        source=json.dumps({k: each for k, each in own.items() if _is_flat(each)}),
    )


def _set_aside(tasks: list[_Found]) -> list[_Found]:
    return [
        task._replace(fields=task.fields | {"optional": True}, subtasks=_set_aside(task.subtasks))
        for task in tasks
    ]


def _task_lists(value: object) -> list[str]:
    return [key for key in _nested(value) if normalize(key) in vocabulary.TASK_LISTS]


def _nested(value: object) -> Members:
    """Return an object's lists and objects, without those that describe it."""
    members = value.items() if isinstance(value, dict) else ()
    return {k: v for k, v in members if isinstance(v, list | dict) and not _is_field(k, v)}


def _is_field(key: object, value: object = None) -> bool:
    """Return whether a key describes its object, and so does not name a task or a list of them."""
    if (name := normalize(key)) in (*vocabulary.STATUSES, *vocabulary.FLAGS):
        return not isinstance(value, list)
    return name in (*vocabulary.DETAILS, *vocabulary.NO_TASKS)


def _key_of(place: Place) -> str:
    return normalize(place[-1]) if place else ""


def _is_flat(value: object) -> bool:
    return not any(
        isinstance(v, list | dict) for v in (value if isinstance(value, list) else [value])
    )


def _scalars(value: object) -> list[str]:
    """Return the texts in a value. An acceptance criterion may be an object with a state."""
    values = value if isinstance(value, list) else [value]
    return [scalar((f := fields_of(each)).get(title_key(f), each)) for each in values]
