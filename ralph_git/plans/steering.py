"""What `ralph tasks --add` and `--skip` do to a plan's text."""

import re
import unicodedata
from collections.abc import Callable
from difflib import get_close_matches
from typing import Literal

from ralph_git.errors import RalphError
from ralph_git.model.record import Record
from ralph_git.plans.item import MAX_TITLE, Items, PlanItem
from ralph_git.plans.plan import format_of, parse_plan, with_parts
from ralph_git.text import join_names, one_line, sanitize


class PlanRequest(Record, frozen=True):
    kind: Literal["add", "skip"]
    text: str  # a new title, or what names a task


def carry_out(request: PlanRequest, text: str, name: str) -> tuple[str, str]:
    """Return the new text, and a line that says what changed."""
    items = parse_plan(text, name)
    edited, title = (_add if request.kind == "add" else _skip)(request.text, text, name, items)
    is_open = [item.is_open for item in parse_plan(edited, name) if item.title == title]
    was_open = [item.is_open for item in items if item.title == title]
    if sum(is_open) - sum(was_open) != (1 if request.kind == "add" else -1):
        raise RalphError(
            f'{name} cannot take that change to "{one_line(title)}".', "Edit it by hand."
        )
    return edited, f"{'added' if request.kind == 'add' else 'skipped'}: {one_line(title)}"


def _add(typed: str, text: str, name: str, items: Items) -> tuple[str, str]:
    title = re.sub(r"^([-*] )?\[ \] ", "", " ".join(sanitize(typed).split()))
    if not 0 < len(title) <= MAX_TITLE:
        raise RalphError(
            f"a task needs a title of up to {MAX_TITLE:,} characters.",
            'Try: ralph tasks --add "The README describes the export"',
        )
    if any(item.is_open and item.title == title for item in items):
        raise RalphError(f'"{one_line(title)}" is open already.', "`ralph tasks` lists the plan.")
    plan_format = format_of(name)
    return plan_format.with_tasks(text, name, [plan_format.new_item(title, items)]), title


def _skip(selector: str, text: str, name: str, items: Items) -> tuple[str, str]:
    position, plan_format = _select(selector.strip(), items), format_of(name)
    parts = (items[n] for n in with_parts(items, position) if items[n].is_open)
    states = {item: plan_format.skipped(item) for item in parts}
    return plan_format.with_states(text, name, states), items[position].title


def _select(selector: str, items: Items) -> int:
    """Find the one open task with this title, id, number in the list, or part of a title."""
    wanted = _comparable(selector)
    tests: tuple[Callable[[int, str, PlanItem], object], ...] = (
        lambda _n, title, _item: title == wanted,
        lambda n, _title, item: wanted in (item.id.casefold(), str(n + 1)),
        lambda _n, title, _item: re.search(rf"(?<!\w){re.escape(wanted)}(?!\w)", title),
        lambda _n, title, _item: wanted in title,
    )
    titles = [_comparable(item.title) for item in items]
    for test in tests if wanted else ():
        if found := [n for n, item in enumerate(items) if test(n, titles[n], item)]:
            return _only_open(selector, items, found)
    open = [item.title for item in items if item.is_open]
    nearest = "".join(
        f'The nearest is "{one_line(t)}". ' for t in get_close_matches(selector, open, 1)
    )
    raise RalphError(
        f'no task is called "{one_line(selector)}".', f"{nearest}`ralph tasks` lists all."
    )


def _comparable(title: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", title).casefold().split())


def _only_open(selector: str, items: Items, found: list[int]) -> int:
    if not (open := [n for n in found if items[n].is_open]):
        state = "done" if items[found[0]].done else "optional or skipped"
        raise RalphError(
            f'"{one_line(items[found[0]].title)}" is {state} already.', "Choose an open task."
        )
    if open[1:]:
        names = join_names(f"{items[n].title} ({n + 1})" for n in open)
        raise RalphError(
            f'"{one_line(selector)}" fits several tasks: {names}.',
            "Give its whole title. Of tasks with one title, give the number.",
        )
    return open[0]
