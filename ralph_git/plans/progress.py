"""Comparing two versions of a plan: which edits an agent may make, and carrying its ticks over."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rapidfuzz import fuzz

from ralph_git.errors import RalphError
from ralph_git.plans.item import Items, PlanItem
from ralph_git.plans.plan import format_of, parse_plan
from ralph_git.text import join_names

# A note that takes its tick back, such as "(deferred)" or "- skipped since it is hard".
_NOT_DONE = re.compile(
    r"\W*(deferred|skipp(ed|ing)|cancell?ed|optional|postponed|dropped|descoped|obsolete|blocked"
    r"|won.?t ?(do|fix)|not (done|implemented|needed)|out of scope|partly|partial(ly)?|later|todo"
    r"|n/a)\s*([^\w\s]|$|(because|since|until|to|for|as|due|done|implemented)\b)",
    re.IGNORECASE,
)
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
    """Pair the tasks. Those with one title go in order, and a ticked one may have gained a note."""
    waiting: dict[Identity, deque[PlanItem]] = defaultdict(deque)
    for item in old:
        waiting[_identity(item)].append(item)
    missing = Counter(map(_identity, old)) - Counter(map(_identity, new))
    pairs, added = [], []
    for item in new:
        identity = _identity(item)
        if not waiting.get(identity) and item.done and missing:
            identity = next((each for each in _without_notes(item) if missing[each] > 0), identity)
            missing[identity] -= 1
        if waiting.get(identity):
            pairs.append((waiting[identity].popleft(), item))
        else:
            added.append(item)
    return PlanChanges(pairs, [item for rest in waiting.values() for item in rest], added)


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
    titles = join_names(item.title for item in compare(_readable_items(before, name), new).unfair)
    return titles and f"tasks were removed, reworded or set aside: {titles}"


def fair_part(before: str, after: str, name: str) -> str:
    """Return `before` with the ticks and the new open tasks of `after`, and nothing else."""
    changes = compare(_readable_items(before, name), _readable_items(after, name))
    pairs = [(old, new) for old, new in changes.pairs if _is_fair(old, new)]
    new_work = [
        item for item in changes.added if item.is_open and not _is_reworded(item, changes.lost)
    ]
    return _with_changes(before, name, PlanChanges(pairs, [], new_work))


def with_progress(text: str, before: str, after: str, name: str) -> str:
    """Return a third version of a plan, with the ticks and the tasks that `after` has gained."""
    changes = compare(_readable_items(before, name), _readable_items(after, name))
    # The third version may have a new task too, and still open.
    as_open = [(item._replace(done=False, optional=False), item) for item in changes.added]
    return _with_changes(text, name, changes._replace(pairs=[*changes.pairs, *as_open]))


def _with_changes(text: str, name: str, changes: PlanChanges) -> str:
    """Apply the changes of state, and then add the tasks. A step that fails is left out."""
    plan_format = format_of(name)
    with suppress(RalphError):
        versions = {old: new for old, new in changes.pairs if _state(old) != _state(new)}
        own = compare(tuple(old for old, _ in changes.pairs), parse_plan(text, name)).pairs
        states = {
            item: versions[old]
            for old, item in own
            if old in versions and _state(item) == _state(old)
        }
        parse_plan(ticked := plan_format.with_states(text, name, states), name)
        text = ticked
        if added := compare(tuple(changes.added), parse_plan(text, name)).lost:
            parse_plan(extended := plan_format.with_tasks(text, name, added), name)
            text = extended
    return text


def _readable_items(text: str, name: str) -> Items:
    """Return the tasks that can be read, even if others cannot."""
    with suppress(RalphError):
        return tuple(item for item in format_of(name).items(text, name) if item.title)
    return ()


def _is_fair(old: PlanItem, new: PlanItem) -> bool:
    note = _identity(new)[0].removeprefix(_identity(old)[0])
    return (old.optional or not new.optional) and (old.optional or not _NOT_DONE.match(note))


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


def _without_notes(item: PlanItem) -> Iterator[Identity]:
    """Yield what a task may have been before a note was added to its title, the longest first."""
    title = _identity(item)[0]
    ends = [match.start() for match in re.finditer(r"\W", title[:4000])]
    return ((title[:end], item.details) for end in reversed(ends))
