"""Plans in JSON and YAML: objects in a task list, whatever that list is called."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ralph_git.errors import Refusal
from ralph_git.gate.plans.task import Task
from ralph_git.text import one_line, parse_json, parse_yaml

_TITLES = ("title", "name", "description")
_STATES = ("passes", "completed", "done", "status")
_NEEDS = ("dependson", "dependencies", "depends", "blockedby")
_TERMS = ("description", "acceptancecriteria", "steps")
_TASK_LISTS = ("tasks", "userstories", "stories", "features", "items", "todos", "phases")
_DONE = {"true", "yes", "1", "done", "completed", "complete"}
_MAX_OBJECTS = 100_000  # YAML's aliases can make millions from a few lines

Object = dict[str, Any]


def json_tasks(text: str, name: str) -> Iterator[Task]:
    return _tasks(parse_json(text, name), name)


def yaml_tasks(text: str, name: str) -> Iterator[Task]:
    return _tasks(parse_yaml(text, name), name)


def _tasks(plan: object, name: str) -> Iterator[Task]:
    pending = _task_list(plan)[::-1]
    if not pending and plan and not _has_empty_list(plan):
        raise Refusal(
            f"{name} has no list of tasks.", 'Example: {"tasks": [{"title": "…", "passes": false}]}'
        )
    for _ in range(_MAX_OBJECTS):
        if not pending:
            return
        item = pending.pop()
        inner = _task_list(item, named_only=True)
        is_group = _has_empty_list(item) or bool(inner)
        if not is_group or item.keys() & {"passes", "completed"}:
            yield _task(item, name)
        pending += reversed(inner)
    raise Refusal(f"{name} has over {_MAX_OBJECTS:,} tasks.", "Split it.")


def _task_list(value: object, named_only: bool = False, depth: int = 0) -> list[Object]:
    """By its usual names; else the lists whose objects have a state; else all that have titles."""
    if isinstance(value, list):
        return [_keyed(item) if isinstance(item, dict) else {"title": item} for item in value]
    fields = _keyed(value) if isinstance(value, dict) and depth < 3 else {}
    lists = {key: _task_list(each) for key, each in fields.items() if _holds_objects(key, each)}
    named = [item for key, items in lists.items() if key in _TASK_LISTS for item in items]
    stateful = [item for items in lists.values() if _any_has(items, _STATES) for item in items]
    if named or named_only:
        return named or ([] if fields.keys() & set(_STATES) else stateful)
    titled = [item for items in lists.values() if _any_has(items, _TITLES) for item in items]
    nested = (
        _task_list(each, depth=depth + 1) for each in fields.values() if isinstance(each, dict)
    )
    return stateful or titled or next(filter(None, nested), [])


def _holds_objects(key: str, value: object) -> bool:
    if not isinstance(value, list):
        return False
    return key == "tasks" or any(isinstance(item, dict) for item in value)


def _has_empty_list(value: object) -> bool:
    return isinstance(value, dict) and any(_keyed(value).get(key) == [] for key in _TASK_LISTS)


def _any_has(items: list[Object], keys: tuple[str, ...]) -> bool:
    return any(key in item for item in items for key in keys)


def _keyed(fields: dict[Any, Any]) -> Object:
    """dependsOn, depends_on and DependsOn are one key."""
    return {re.sub(r"[-_ ]", "", str(key).lower()): value for key, value in fields.items()}


def _task(item: Object, name: str) -> Task:
    title = next((item[key] for key in (*_TITLES, "task", "id") if item.get(key)), None)
    if not isinstance(title, str | int | float):
        raise Refusal(f"{name}: a task has no title (its keys: {', '.join(item)}).", "Give it one.")
    needs: object = next((item[key] for key in _NEEDS if item.get(key)), [])
    priority = re.fullmatch(r"[pP]?(-?\d+(?:\.\d+)?)", _scalar(item.get("priority")))
    return Task(
        title=one_line(str(title), 2000),
        done=any(_scalar(item.get(key)).lower() in _DONE for key in _STATES),
        id=_scalar(item.get("id")),
        priority=float(priority[1]) if priority else float("inf"),
        needs=tuple(map(_scalar, needs if isinstance(needs, list) else [needs])),
        terms=json.dumps([_flat(item.get(key)) for key in _TERMS]),
    )


def _flat(value: object) -> list[str]:
    return [_scalar(each) for each in (value if isinstance(value, list) else [value])]


def _scalar(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""
