"""Parsing a plan, counting its tasks, and checking the agent's edits of it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath

from ralph_git.errors import RalphError
from ralph_git.model.verdict import PlanCounts
from ralph_git.plans import markdown, structured
from ralph_git.plans.item import PlanItem
from ralph_git.text import decode, join_names, one_line

# By file ending. Anything else is Markdown.
FORMATS: dict[str, Callable[[str, str], Iterator[PlanItem]]] = {
    ".json": structured.json_items,
    ".yaml": structured.yaml_items,
    ".yml": structured.yaml_items,
}


@lru_cache(maxsize=4)
def parse_plan(text: str, name: str) -> tuple[PlanItem, ...]:
    items = tuple(FORMATS.get(PurePath(name).suffix.lower(), markdown.items)(text, name))
    _refuse_cycles(items, name)
    return items


def count_items(items: tuple[PlanItem, ...]) -> PlanCounts:
    dependencies = _dependencies(items, "the plan")
    blocking = [n for n, item in enumerate(items) if not item.done and not item.optional]
    ready = (items[n] for n in blocking if all(items[other].done for other in dependencies[n]))
    upcoming = min(ready, key=lambda item: item.priority, default=None)
    done = sum(item.done for item in items)
    optional = len(items) - done - len(blocking)
    return PlanCounts(len(blocking), done, optional, upcoming.title if upcoming else None)


def forbidden_edit_reason(before: bytes, after: bytes, name: str) -> str:
    """Return why the agent may not make this edit, or an empty string if it may.

    Ticking and adding tasks is allowed. In a plan with no tasks, every line is a requirement.
    """
    try:
        old_text, new_text = decode(before, name), decode(after, name)
        old, new = parse_plan(old_text, name), parse_plan(new_text, name)
    except RalphError as error:
        return f"it was left unreadable: {error.first_line}"
    if not old:
        lost = set(map(str.strip, old_text.split("\n"))) - set(map(str.strip, new_text.split("\n")))
        return "requirements were removed or reworded" if lost - {""} else ""
    if gone := Counter(map(_identity, old)) - Counter(map(_identity, new)):
        return f"tasks were removed, reworded or made optional: {join_names(k[0] for k in gone)}"
    return ""


def _identity(item: PlanItem) -> tuple[str, str, bool]:
    return " ".join(item.title.split()), item.details, item.optional


def _dependencies(items: tuple[PlanItem, ...], name: str) -> dict[int, list[int]]:
    """Map each item's position to the positions of the items that it still waits for."""
    known = {item.title.casefold(): n for n, item in enumerate(items)}
    known |= {item.id.casefold(): n for n, item in enumerate(items) if item.id}
    depends_on = {n: () if item.done else item.depends_on for n, item in enumerate(items)}
    for n, keys in depends_on.items():
        if unknown := [key for key in keys if key.casefold() not in known]:
            raise RalphError(
                f'{name}: "{one_line(items[n].title)}" depends on {join_names(unknown)}, '
                "but no task has that id or title.",
                "Correct the dependency, or add the task.",
            )
    return {n: [known[key.casefold()] for key in keys] for n, keys in depends_on.items()}


def _refuse_cycles(items: tuple[PlanItem, ...], name: str) -> None:
    try:
        TopologicalSorter(_dependencies(items, name)).prepare()
    except CycleError as error:
        members = (items[n].id or items[n].title for n in sorted(set(error.args[1])))
        raise RalphError(
            f"{name}: these tasks wait for each other: {join_names(members)}.",
            "Remove one of the dependencies.",
        ) from None
