"""The constraints and ruled-out paths that still apply after all rounds so far."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from ralph_git.memory import decisions
from ralph_git.memory.decisions import DecisionItem
from ralph_git.model.run import Run

_MIN_LIFT_SCORE = 0.9


class Lesson(NamedTuple):
    item: DecisionItem
    origin: str
    line: str  # as the prompt shows it
    key: str  # equal for a repeat


def current_lessons(run: Run) -> list[Lesson]:
    """Return the lessons that have not been lifted, oldest first and without repeats."""
    kept: dict[str, Lesson] = {}
    for new in _all_lessons(run):
        if new.item.label != "lifted":
            kept.setdefault(new.key, new)
        elif lesson := lifted_by(new.item, kept.values()):
            del kept[lesson.key]
    return list(kept.values())


def lifted_by(lift: DecisionItem, lessons: Iterable[Lesson]) -> Lesson | None:
    best = max(lessons, key=lambda lesson: decisions.lift_score(lift, lesson.item), default=None)
    return best if best and decisions.lift_score(lift, best.item) >= _MIN_LIFT_SCORE else None


def _all_lessons(run: Run) -> Iterator[Lesson]:
    yield from _lessons_in(run.latest_start.lessons, "lesson", True, "")
    for rounds, suffix in ((run.inherited, " of an earlier run"), (run.rounds, "")):
        for round in rounds:
            why = round.flags.get("discarded") if round.verdict else ""
            discard_note = f"{round.reply.summary}: tried and discarded, {why}" if why else ""
            origin = f"round {round.number}{suffix}"
            yield from _lessons_in(round.reply.decision, origin, round.kept, discard_note)


@cache
def _lessons_in(decision: str, origin: str, is_kept: bool, discard_note: str) -> list[Lesson]:
    """Return a round's lessons. An undone round keeps only its ruled-out and lifted items."""
    labels = ("ruled out", "lifted", "constraint") if is_kept else ("ruled out", "lifted")
    items = [item for item in decisions.items(decision) if item.label in labels]
    items += [decisions.item("ruled out", discard_note)] if discard_note else []
    return [
        Lesson(i, origin, f"- {i.label}: {i.text} ({origin})", f"{i.label}{i.normalized}")
        for i in items
    ]
