"""Ticking, skipping and adding tasks in a JSON or YAML plan."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ralph_git.plans import documents, structured, vocabulary
from ralph_git.plans.documents import Edit
from ralph_git.plans.item import Items, PlanItem
from ralph_git.plans.vocabulary import fields_of, normalize

_STATE_KEYS = (*vocabulary.STATUSES, *vocabulary.FLAGS)
_SPRINT_KEY = "development_status"  # where BMAD keeps the stories


def new_item(title: str, items: Items) -> PlanItem:
    """Return an open task with the keys that the plan's last one uses."""
    last = _last_outermost(items)
    if last and _is_map_entry(last):
        return PlanItem(title, source=json.dumps({"id": title, "status": _first_status(last)}))
    example: dict[str, Any] = json.loads(last.source) if last else {"passes": False}
    spelled = {normalize(key): key for key in example}
    title_key = next((spelled[key] for key in vocabulary.TITLES if key in spelled), "title")
    id = {spelled["id"]: _next_id(example[spelled["id"]], title, items)} if "id" in spelled else {}
    status = "open" if normalize(example.get("status")) in ("open", "closed") else "pending"
    state = {
        spelled[key]: status if key in vocabulary.STATUSES else False
        for key in _STATE_KEYS
        if key in spelled
    }
    return PlanItem(title, source=json.dumps(id | {title_key: title} | state))


def skipped(item: PlanItem, status: str = "deferred") -> PlanItem:
    fields = json.loads(item.source)
    key = next((key for key in fields if normalize(key) in vocabulary.STATUSES), "status")
    return item._replace(optional=True, source=json.dumps(fields | {key: status}))


def ticked(item: PlanItem, status: str = "done") -> PlanItem:
    fields = json.loads(item.source)
    keys = (key for key in fields if normalize(key) in _STATE_KEYS)
    states = {key: _done_value(key, fields[key], status) for key in keys}
    return item._replace(done=True, source=json.dumps(fields | (states or {"status": status})))


def with_states(text: str, name: str, states: Mapping[PlanItem, PlanItem]) -> str:
    """Return the text with the state and the notes of each task's other version."""
    edits = (edit for item, new in states.items() for edit in _state_edits(text, name, item, new))
    return documents.with_edits(text, edits)


def with_tasks(text: str, name: str, added: Sequence[PlanItem]) -> str:
    """Return the text with these tasks at the end of the last task list."""
    last = _last_outermost(structured.items(text, name))
    place = last.place[:-1] if last else structured.first_empty_list(text, name)
    if not documents.load(text, name) and name.lower().endswith((".json", *documents.YAML)):
        text = "[]\n"
    for item in added:
        fields = json.loads(item.source)
        fields |= {} if vocabulary.has_state(fields_of(fields)) else {"status": "pending"}
        key = vocabulary.scalar(fields_of(fields).get("id")) or item.title
        if last and _is_map_entry(last) and fields.keys() == {"id", "status"}:
            fields = str(fields["status"])
        text = documents.with_edits(text, [documents.append(text, name, place, key, fields)])
    return text


def _is_map_entry(item: PlanItem) -> bool:
    """Return whether a task is no more than `TITLE: STATUS`."""
    return item.place[-1] == item.id and json.loads(item.source).keys() == {"id", "status"}


def _first_status(entry: PlanItem) -> str:
    """BMAD's own tools know no "pending"."""
    return "backlog" if _SPRINT_KEY in entry.place else "pending"


def _done_value(key: str, now: object, status: str) -> bool | str:
    if normalize(key) not in vocabulary.STATUSES:
        return True
    return {"open": "closed", "failing": "passing"}.get(normalize(now), status)


def _state_edits(text: str, name: str, item: PlanItem, new: PlanItem) -> Iterator[Edit]:
    value, fields = documents.value_at(text, name, item.place), json.loads(new.source)
    if not vocabulary.has_state(fields_of(fields)):  # the name of its list was its state
        fields["status"] = "done" if new.done else "pending"
    if not isinstance(value, dict):
        is_keyed = isinstance(item.place[-1], str)
        yield documents.set_value(
            text, name, item.place, fields.get("status", fields) if is_keyed else fields
        )
        return
    spelled = {normalize(key): key for key in value}
    for key, each in fields.items():
        if (own := spelled.get(normalize(key))) is None:
            yield documents.add_field(text, name, item.place, key, each)
        elif value[own] != each and normalize(key) in (*_STATE_KEYS, "notes", "optional"):
            yield documents.set_value(text, name, (*item.place, own), each)


def _last_outermost(items: Items) -> PlanItem | None:
    outermost = [item for item in items if item.parent is None]
    required = [item for item in outermost if not item.optional]
    # A sprint file has a list of action items after its stories.
    stories = [item for item in outermost if _SPRINT_KEY in item.place]
    return next(reversed(stories or required or outermost), None)


def _next_id(example: object, title: str, items: Items) -> int | str:
    """Count on from an id such as 7 or US-007, to one that no task has.

    After one such as export-csv, the id is made of the title.
    """
    match = re.fullmatch(r"(.*?)(\d{0,9})", str(example), re.DOTALL)
    prefix, digits = match.groups() if match else ("", "")
    taken, number = {item.id for item in items}, int(digits or 1)
    if not digits:
        slug = "-".join(re.findall(r"\w+", title.lower())[:4]) or "task"
        if slug not in taken:
            return slug
        prefix = f"{slug}-"
    while (id := f"{prefix}{number:0{len(digits)}}") in taken:
        number += 1
    return number if isinstance(example, int) else id
