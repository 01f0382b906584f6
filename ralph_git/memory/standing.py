"""The constraints and ruled-out paths that stand after all rounds so far."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ralph_git.memory import decisions
from ralph_git.memory.decisions import Item
from ralph_git.run import Run

_SURELY_LIFTED = 0.9


class Lesson(NamedTuple):
    item: Item
    origin: str
    line: str  # as the prompt shows it
    key: str  # equal for a repeat


def standing(run: Run) -> list[Lesson]:
    """Oldest first, each once."""
    kept: dict[str, Lesson] = {}
    for said in _said(run):
        if said.item.label != "lifted":
            kept.setdefault(said.key, said)
        elif lesson := lifted_by(said.item, kept.values()):
            del kept[lesson.key]
    return list(kept.values())


def lifted_by(lift: Item, lessons: Iterable[Lesson]) -> Lesson | None:
    best = max(lessons, key=lambda lesson: decisions.lifts(lift, lesson.item), default=None)
    return best if best and decisions.lifts(lift, best.item) >= _SURELY_LIFTED else None


def _said(run: Run) -> Iterator[Lesson]:
    yield from _lasting(run.start.lessons, "lesson", True, "")
    for rounds, suffix in ((run.inherited, " of an earlier run"), (run.rounds, "")):
        for round in rounds:
            why = round.flags.get("discarded") if round.verdict else ""
            attempt = f"{round.reply.summary}: tried and discarded, {why}" if why else ""
            origin = f"round {round.number}{suffix}"
            yield from _lasting(round.reply.decision, origin, round.kept, attempt)


@cache
def _lasting(decision: str, origin: str, is_kept: bool, attempt: str) -> list[Lesson]:
    """A round's constraints go with its changes. What it found not to work stays true."""
    labels = ("ruled out", "lifted", "constraint") if is_kept else ("ruled out", "lifted")
    items = [item for item in decisions.items(decision) if item.label in labels]
    items += [decisions.item("ruled out", attempt)] if attempt else []
    return [
        Lesson(i, origin, f"- {i.label}: {i.text} ({origin})", f"{i.label}{i.gist}") for i in items
    ]
