"""Parsing a plan in any format, counting its tasks, and finding what each one waits for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.model.verdict import PlanCounts
from ralph_git.plans import documents, prose, structured, structured_edits
from ralph_git.plans.item import Items, PlanItem
from ralph_git.text import join_names, one_line


class PlanFormat(NamedTuple):
    """The first two arguments of each function that takes strings are a file's text and name."""

    items: Callable[[str, str], Iterable[PlanItem]]
    refuse_unread: Callable[[str, str], None]
    with_states: Callable[[str, str, Mapping[PlanItem, PlanItem]], str]
    with_tasks: Callable[[str, str, Sequence[PlanItem]], str]
    new_item: Callable[[str, Items], PlanItem]
    skipped: Callable[[PlanItem], PlanItem]
    ticked: Callable[[PlanItem], PlanItem]


_PROSE = PlanFormat(
    items=prose.items,
    refuse_unread=prose.refuse_unread,
    with_states=prose.with_states,
    with_tasks=prose.with_tasks,
    new_item=prose.new_item,
    skipped=prose.skipped,
    ticked=prose.ticked,
)
_STRUCTURED = PlanFormat(
    items=structured.items,
    refuse_unread=structured.refuse_unread,
    with_states=structured_edits.with_states,
    with_tasks=structured_edits.with_tasks,
    new_item=structured_edits.new_item,
    skipped=structured_edits.skipped,
    ticked=structured_edits.ticked,
)


def format_of(name: str) -> PlanFormat:
    return _STRUCTURED if PurePath(name).suffix.lower() in documents.ENDINGS else _PROSE


@lru_cache(maxsize=4)
def parse_plan(text: str, name: str) -> Items:
    format_of(name).refuse_unread(text, name)
    items = tuple(format_of(name).items(text, name))
    _refuse_cycles(items, name)
    return items


def count_items(items: Items) -> PlanCounts:
    waits_for = dependencies(items)
    open = [n for n, item in enumerate(items) if item.is_open]
    ready = (items[n] for n in open if all(items[other].done for other in waits_for[n]))
    upcoming = min(ready, key=lambda item: item.priority, default=None)
    done = sum(item.done for item in items)
    return PlanCounts(len(open), done, len(items) - done - len(open), upcoming and upcoming.title)


def dependencies(items: Items, name: str = "the plan") -> list[list[int]]:
    """Return for each open task the positions of the tasks that it depends on.

    An id means a task in the same list first, since each list may count from 1.
    """
    known: dict[tuple[object, str], int] = {}
    for n, item in enumerate(items if any(item.depends_on for item in items) else ()):
        parent = items[item.parent].id if item.parent is not None else ""
        for key in filter(None, (item.title, item.id, parent and f"{parent}.{item.id}")):
            known[item.place[:-1], key.casefold()] = n
            if item.parent is None or (None, key.casefold()) not in known:
                known[None, key.casefold()] = n

    def find(item: PlanItem, key: str) -> int:
        position = known.get((item.place[:-1], key.casefold()), known.get((None, key.casefold())))
        if position is None:
            raise RalphError(
                f'{name}: "{one_line(item.title)}" depends on {one_line(key)}, '
                "but no task has that id or title.",
                "Correct the dependency, or add the task.",
            )
        return position

    return [[find(item, key) for key in item.depends_on if item.is_open] for item in items]


def with_parts(items: Items, position: int) -> list[int]:
    """Return a task's position and those of its subtasks, at any depth."""
    found = {position}
    for n in range(position + 1, len(items)):
        if items[n].parent not in found:
            break
        found.add(n)
    return sorted(found)


def _refuse_cycles(items: Items, name: str) -> None:
    try:
        TopologicalSorter(dict(enumerate(dependencies(items, name)))).prepare()
    except CycleError as error:
        members = (items[n].id or items[n].title for n in sorted(set(error.args[1])))
        raise RalphError(
            f"{name}: these tasks wait for each other: {join_names(members)}.",
            "Remove one of the dependencies.",
        ) from None


def dependencies_with_parents(items: Items) -> list[list[int]]:
    """Return each task's dependencies, with those of the tasks that it is a part of."""
    found: list[list[int]] = []
    for item, own in zip(items, dependencies(items), strict=True):
        found.append(own + ([] if item.parent is None else found[item.parent]))
    return found
