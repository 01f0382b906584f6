"""Finding the tasks in the data of a JSON or YAML plan, however it is nested.

A list holds tasks if its name says so, or if its objects have a state. An object holds tasks as its
values by the same two signs, or if it maps them to status words. Any other list or object is
searched for such.
"""

from typing import Any, NamedTuple

from ralph_git.errors import RalphError
from ralph_git.plans import status_maps, vocabulary
from ralph_git.plans.item import Place
from ralph_git.plans.vocabulary import Fields, fields_of, has_state, normalize, scalar, title_key

_MAX_VALUES = 500_000  # YAML's aliases can make millions from a few lines
_MAX_DEPTH = 200  # keys and indexes, so two for each level of subtasks

Members = dict[Any, Any]  # an object's values by key, or a list's by index


class FoundTask(NamedTuple):
    fields: Fields  # with what its place says: the title, or the state
    value: object
    place: Place
    subtasks: list["FoundTask"]
    group: str = ""  # the title of its phase


class TaskSearch:
    """With `titles_suffice`, a list of objects holds tasks even with no usual name and no state."""

    def __init__(self, name: str, titles_suffice: bool = False) -> None:
        self._name, self._titles_suffice, self._visited = name, titles_suffice, 0
        self.empty_lists: list[Place] = []

    def tasks_in(self, value: object, place: Place) -> list[FoundTask]:
        """Return the tasks at any depth of a list, or of an object that is no task itself."""
        if not isinstance(value, list | dict):
            return []
        members = self._members(value, place)
        if isinstance(value, dict):
            tasks = _keys_of_tasks(members, place)
        else:
            tasks = set(members) if self._is_task_list(value, place) else set()
        found = {
            key: (self._task_or_group if key in tasks else self.tasks_in)(member, (*place, key))
            for key, member in members.items()
        }
        if isinstance(value, dict):
            found = _grouped_by_epic(found, members)
        real = [each for key, each in found.items() if each and not _are_labels(key, each, place)]
        return [task for each in real or found.values() for task in each]

    def _members(self, value: list[Any] | Members, place: Place) -> Members:
        self._visited += len(value)
        if len(place) > _MAX_DEPTH or self._visited > _MAX_VALUES:
            raise RalphError(f"{self._name} nests too deeply, or has too many tasks.", "Split it.")
        if isinstance(value, dict):
            return value if _is_named(place) else _without_records(value)
        self.empty_lists += [place] if not value and _is_named(place) else []
        return dict(enumerate(value))

    def _is_task_list(self, values: list[Any], place: Place) -> bool:
        objects = [fields_of(each) for each in values if isinstance(each, dict)]
        if not place or _key_of(place) in vocabulary.TEXT_LISTS or (objects and _is_named(place)):
            return True
        titled = [fields for fields in objects if title_key(fields)]
        is_flagged = any(fields.keys() & vocabulary.SURE_FLAGS for fields in objects)
        return is_flagged or any(map(has_state, titled)) or (self._titles_suffice and bool(titled))

    def _task_or_group(self, value: object, place: Place) -> list[FoundTask]:
        if isinstance(value, list):
            return self.tasks_in(value, place)
        fields, own = fields_of(value), _without_records(value) if isinstance(value, dict) else {}
        may_be_phase = not has_state(fields) or _key_of(place[:-1]) in vocabulary.PHASES
        searched = (key for key in own if may_be_phase or _is_named((key,)))
        inner = [task for key in searched for task in self.tasks_in(own[key], (*place, key))]
        inner = _set_aside(inner) if vocabulary.is_optional(fields) else inner
        if not _only_groups(fields, place, has_tasks=bool(inner)):
            return [FoundTask(_implied_fields(value, place), value, place, inner)]
        title = scalar(fields.get(title_key(fields)))
        return [task._replace(group=task.group or title) for task in inner]


def _keys_of_tasks(members: Members, place: Place) -> set[Any]:
    """Return the keys of an object's values that are tasks, or groups of tasks."""
    objects = {key: fields_of(each) for key, each in members.items() if isinstance(each, dict)}
    words = {key for key, each in members.items() if _is_word(key, each)}
    states = {key for key in words if vocabulary.is_state(members[key])}
    if _is_named(place):  # as in {"tasks": {"TITLE": "done"}}
        is_map = not objects and (states or _key_of(place) == "tasks")
        bare = (key for key in words if members[key] in ("", None) and _key_of(place) == "tasks")
        return {*objects, *bare, *(words if is_map else states)}
    if status_maps.is_status_map(members, place):
        return words | {key for key, own in objects.items() if has_state(own) or title_key(own)}
    if not place and states and len(states) == len(members):
        return states
    own = {k: fields for k, fields in objects.items() if normalize(k) not in vocabulary.ABOUT_PLAN}
    has_lists = any(isinstance(m, list) and any(map(fields_of, m)) for m in members.values())
    if not any(has_state(fields) and ("id" in fields or not has_lists) for fields in own.values()):
        return set()
    return {
        k for k, fields in objects.items() if has_state(fields) or (k in own and title_key(fields))
    }


def _grouped_by_epic(
    found: dict[Any, list[FoundTask]], members: Members
) -> dict[Any, list[FoundTask]]:
    """Make a phase of each epic that stands beside its stories. One with none stays a task."""
    words = (key for key, tasks in found.items() if tasks and isinstance(members[key], str))
    grouped = dict(found)
    for story, epic in status_maps.epics_of_stories(words).items():
        tasks = [task._replace(group=epic) for task in found[story]]
        is_optional = vocabulary.is_optional({"status": members[epic]})
        grouped[story] = _set_aside(tasks) if is_optional else tasks
        grouped[epic] = []
    return grouped


def _only_groups(fields: Fields, place: Place, has_tasks: bool) -> bool:
    """Return whether an object in a task list is a phase, which has no work of its own."""
    key, has_list = _key_of(place[:-1]), has_tasks or fields.get("tasks") == []
    if key in vocabulary.PHASES:
        return has_list
    if fields.keys() & {*vocabulary.SUBTASKS, *vocabulary.SURE_FLAGS}:
        return False
    return has_tasks and key not in vocabulary.TASK_LISTS if has_state(fields) else has_list


def _are_labels(key: object, found: list[FoundTask], place: Place) -> bool:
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


def _set_aside(tasks: list[FoundTask]) -> list[FoundTask]:
    return [
        task._replace(fields=task.fields | {"optional": True}, subtasks=_set_aside(task.subtasks))
        for task in tasks
    ]


def _without_records(members: Members) -> Members:
    return {key: each for key, each in members.items() if not _is_record(key, each)}


def _is_record(key: object, value: object) -> bool:
    """A task or a group may be called "comments" too."""
    fields = fields_of(value)
    is_work = (has_state(fields) and title_key(fields)) or "tasks" in fields
    return normalize(key) in vocabulary.RECORDS and not is_work


def _is_word(key: object, value: object) -> bool:
    """Return whether a value may be the state of a task whose title is the key. A count is not."""
    is_field = normalize(key) in (*vocabulary.STATUSES, *vocabulary.FLAGS, *vocabulary.DETAILS)
    return not (is_field or isinstance(value, list | dict) or scalar(value).isdigit())


def _is_named(place: Place) -> bool:
    key = _key_of(place)
    return key in vocabulary.TASK_LISTS or key in vocabulary.PHASES or key.endswith("tasks")


def _key_of(place: Place) -> str:
    return normalize(place[-1]) if place else ""
