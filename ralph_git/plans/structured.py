"""Plans in JSON and YAML: objects in a task list, whatever that list is called."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ralph_git.errors import RalphError
from ralph_git.plans.item import PlanItem
from ralph_git.text import one_line, parse_json, parse_yaml

_TITLES = ("title", "name", "description")
_STATES = ("passes", "completed", "done", "status")
_DEPENDENCIES = ("dependson", "dependencies", "depends", "blockedby")
_DETAILS = ("description", "acceptancecriteria", "steps")
_TASK_LISTS = ("tasks", "userstories", "stories", "features", "items", "todos", "phases")
_DONE = {"true", "yes", "1", "done", "completed", "complete"}
_MAX_OBJECTS = 100_000  # YAML's aliases can make millions from a few lines

Object = dict[str, Any]


def json_items(text: str, name: str) -> Iterator[PlanItem]:
    return _items(parse_json(text, name), name)


def yaml_items(text: str, name: str) -> Iterator[PlanItem]:
    return _items(parse_yaml(text, name), name)


def _items(plan: object, name: str) -> Iterator[PlanItem]:
    pending = _task_list(plan)[::-1]
    if not pending and plan and not _has_empty_list(plan):
        raise RalphError(
            f"{name} has no list of tasks.", 'Example: {"tasks": [{"title": "…", "passes": false}]}'
        )
    for _ in range(_MAX_OBJECTS):
        if not pending:
            return
        item = pending.pop()
        inner = _task_list(item, named_only=True)
        is_group = _has_empty_list(item) or bool(inner)
        if not is_group or item.keys() & {"passes", "completed"}:
            yield _item(item, name)
        pending += reversed(inner)
    raise RalphError(f"{name} has over {_MAX_OBJECTS:,} tasks.", "Split it.")


def _task_list(value: object, named_only: bool = False, depth: int = 0) -> list[Object]:
    """Find the tasks: in lists with a usual name, else those with a state, else with a title."""
    if isinstance(value, list):
        return [
            _normalize_keys(item) if isinstance(item, dict) else {"title": item} for item in value
        ]
    fields = _normalize_keys(value) if isinstance(value, dict) and depth < 3 else {}
    lists = {key: _task_list(each) for key, each in fields.items() if _is_object_list(key, each)}
    named = [item for key, items in lists.items() if key in _TASK_LISTS for item in items]
    stateful = [item for items in lists.values() if _any_has(items, _STATES) for item in items]
    if named or named_only:
        return named or ([] if fields.keys() & set(_STATES) else stateful)
    titled = [item for items in lists.values() if _any_has(items, _TITLES) for item in items]
    nested = (
        _task_list(each, depth=depth + 1) for each in fields.values() if isinstance(each, dict)
    )
    return stateful or titled or next(filter(None, nested), [])


def _is_object_list(key: str, value: object) -> bool:
    if not isinstance(value, list):
        return False
    return key == "tasks" or any(isinstance(item, dict) for item in value)


def _has_empty_list(value: object) -> bool:
    fields = _normalize_keys(value) if isinstance(value, dict) else {}
    return any(fields.get(key) == [] for key in _TASK_LISTS)


def _any_has(items: list[Object], keys: tuple[str, ...]) -> bool:
    return any(key in item for item in items for key in keys)


def _normalize_keys(fields: dict[Any, Any]) -> Object:
    """Make dependsOn, depends_on and DependsOn the same key."""
    return {re.sub(r"[-_ ]", "", str(key).lower()): value for key, value in fields.items()}


def _item(item: Object, name: str) -> PlanItem:
    title = next((item[key] for key in (*_TITLES, "task", "id") if item.get(key)), None)
    if not isinstance(title, str | int | float):
        raise RalphError(
            f"{name}: a task has no title (its keys: {', '.join(item)}).", "Give it one."
        )
    depends_on: object = next((item[key] for key in _DEPENDENCIES if item.get(key)), [])
    priority = re.fullmatch(r"[pP]?(-?\d+(?:\.\d+)?)", _scalar(item.get("priority")))
    return PlanItem(
        title=one_line(str(title), 2000),
        done=any(_scalar(item.get(key)).lower() in _DONE for key in _STATES),
        id=_scalar(item.get("id")),
        priority=float(priority[1]) if priority else float("inf"),
        depends_on=tuple(_scalars(depends_on)),
        details=json.dumps([_scalars(item.get(key)) for key in _DETAILS]),
    )


def _scalars(value: object) -> list[str]:
    return [_scalar(each) for each in (value if isinstance(value, list) else [value])]


def _scalar(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""
