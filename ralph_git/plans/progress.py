"""Comparing two versions of a plan: which edits an agent may make, and carrying its ticks over."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rapidfuzz import fuzz

from ralph_git.errors import RalphError
from ralph_git.plans.deferrals import takes_tick_back
from ralph_git.plans.item import Items, PlanItem
from ralph_git.plans.plan import format_of, parse_plan
from ralph_git.text import join_names

_MIN_REWORDED = 60  # percent by which a new title is like a lost one
_MAX_COMPARED = 200  # lost tasks

Identity = tuple[str, str]  # title and details


class PlanChanges(NamedTuple):
    pairs: list[tuple[PlanItem, PlanItem]]  # each task that both versions have
    lost: list[PlanItem]
    added: list[PlanItem]

    @property
    def unfair(self) -> list[PlanItem]:
        return [*self.lost, *(old for old, new in self.pairs if not _is_fair(old, new))]


def compare(old: Items, new: Items) -> PlanChanges:
    """Pair the tasks by title, in which a ticked one may have gained a note.

    Of those with one title, the ones in the same context pair first, and the others in order.
    """
    rest, pairs = list(zip(new, _original_identities(old, new), strict=True)), []
    for context_of in (lambda item: item.context, lambda _item: ()):
        waiting: dict[object, deque[PlanItem]] = defaultdict(deque)
        for item in old:
            waiting[_identity(item), context_of(item)].append(item)
        unpaired = []
        for item, identity in rest:
            if queue := waiting[identity, context_of(item)]:
                pairs.append((queue.popleft(), item))
            else:
                unpaired.append((item, identity))
        rest = unpaired
        old = tuple(item for queue in waiting.values() for item in queue)
    return PlanChanges(pairs, list(old), [item for item, _ in rest])


def unfair_edit_reason(before: str, after: str, name: str) -> str:
    """Return why the agent may not make this edit, or an empty string if it may.

    Ticking and adding tasks is allowed. In a plan with no tasks, every line is a requirement.
    """
    try:
        new = parse_plan(after, name)
    except RalphError as error:
        return f"it was left unreadable: {error.first_line}"
    with suppress(RalphError):  # if a person has broken it, the agent may fix that
        lost = set(map(str.strip, before.split("\n"))) - set(map(str.strip, after.split("\n")))
        if not parse_plan(before, name) and lost - {""}:
            return "requirements were removed or reworded"
    changes = compare(_readable_items(before, name), new)
    titles = join_names(item.title for item in changes.unfair)
    notes = join_names((f'"{note}"' for pair in changes.pairs if (note := _deferral(*pair))), 3)
    cause = f" (a tick does not count with the note {notes})" if notes else ""
    return titles and f"tasks were removed, reworded or set aside: {titles}{cause}"


def fair_part(before: str, after: str, name: str) -> str:
    """Return `before` with the ticks and the new open tasks of `after`, and nothing else."""
    changes = compare(_readable_items(before, name), _readable_items(after, name))
    versions = {
        old: new for old, new in changes.pairs if _is_fair(old, new) and old.done != new.done
    }
    added = [
        item for item in changes.added if item.is_open and not _is_reworded(item, changes.lost)
    ]
    return _edited(before, name, versions, added)


def with_added_tasks(text: str, before: str, after: str, name: str) -> str:
    """Return a third version of a plan, with the open tasks that `after` has gained."""
    if before == after:
        return text
    base = _readable_items(before, name)
    changes, others = (compare(base, _readable_items(each, name)) for each in (after, text))
    added = (
        item for item in compare(tuple(others.added), tuple(changes.added)).added if item.is_open
    )
    return _edited(text, name, {}, [i for i in added if not _is_reworded(i, changes.lost)])


def with_progress(text: str, before: str, after: str, name: str) -> str:
    """Return a third version of a plan, with the ticks and the tasks that `after` has gained."""
    base = _readable_items(before, name)
    theirs, own = (compare(base, _readable_items(each, name)) for each in (after, text))
    changed = {old: new for old, new in theirs.pairs if _state(old) != _state(new)}
    versions = {
        item: changed[old]
        for old, item in own.pairs
        if old in changed and _state(item) == _state(old)
    }
    in_both = compare(tuple(own.added), tuple(theirs.added))
    versions |= {item: new for item, new in in_both.pairs if item.is_open and not new.is_open}
    return _edited(text, name, versions, in_both.added)


def _edited(text: str, name: str, versions: dict[PlanItem, PlanItem], added: list[PlanItem]) -> str:
    """Change these tasks, and then add those. A step that would break the plan is left out."""
    plan_format = format_of(name)
    with suppress(RalphError):
        parse_plan(ticked := plan_format.with_states(text, name, versions), name)
        text = ticked
        if added:
            parse_plan(extended := plan_format.with_tasks(text, name, added), name)
            text = extended
    return text


def _readable_items(text: str, name: str) -> Items:
    """Return the tasks that can be read, even if others cannot."""
    with suppress(RalphError):
        return tuple(item for item in format_of(name).items(text, name) if item.title)
    return ()


def _is_fair(old: PlanItem, new: PlanItem) -> bool:
    return old.optional or not (new.optional or _deferral(old, new))


def _deferral(old: PlanItem, new: PlanItem) -> str:
    """Return a new note on a ticked task which says that it is not done."""
    beside = (note for note in new.notes if note not in old.notes) if old.is_open else ()
    notes = (_identity(new)[0].removeprefix(_identity(old)[0]), *(beside if new.done else ()))
    return next((note.strip() for note in notes if note and takes_tick_back(note)), "")


def _is_reworded(item: PlanItem, lost: list[PlanItem]) -> bool:
    return any(
        (item.id and item.id == old.id)
        or fuzz.token_set_ratio(item.title.casefold(), old.title.casefold()) >= _MIN_REWORDED
        for old in lost[:_MAX_COMPARED]
    )


def _state(item: PlanItem) -> tuple[bool, bool]:
    return item.done, item.optional


def _identity(item: PlanItem) -> Identity:
    return " ".join(item.title.split()).rstrip("."), item.details


def _original_identities(old: Items, new: Items) -> Iterator[Identity]:
    """Yield each new task's identity, without its note if an old task would else be missing."""
    known = Counter(map(_identity, old))
    missing = known - Counter(map(_identity, new))
    for item in new:
        identity = _identity(item)
        if missing and item.done and identity not in known:
            identity = next((each for each in _without_notes(item) if missing[each] > 0), identity)
            missing[identity] -= 1
        yield identity


def _without_notes(item: PlanItem) -> Iterator[Identity]:
    """Yield what a task may have been before a note was added to its title, the longest first."""
    title = _identity(item)[0]
    ends = [match.start() for match in re.finditer(r"\W", title[:4000])]
    return ((title[:end], item.details) for end in reversed(ends))
