"""The constraints and ruled-out paths that stand after all rounds so far."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ralph_git.memory import decisions
from ralph_git.memory.decisions import Item
from ralph_git.rounds import Round
from ralph_git.run import Run

_SURELY_LIFTED = 0.9


class Lesson(NamedTuple):
    item: Item
    origin: str

    @property
    def line(self) -> str:
        return f"- {self.item.label}: {self.item.text} ({self.origin})"


def standing(run: Run) -> list[Lesson]:
    """Oldest first, each once."""
    kept: dict[tuple[str, tuple[str, ...]], Lesson] = {}
    for item, origin in _said(run):
        if item.is_standing:
            kept.setdefault((item.label, item.gist), Lesson(item, origin))
        elif item.label == "lifted" and (lesson := lifted_by(item, kept.values())):
            del kept[lesson.item.label, lesson.item.gist]
    return list(kept.values())


def lifted_by(lift: Item, lessons: Iterable[Lesson]) -> Lesson | None:
    best = max(lessons, key=lambda lesson: decisions.lifts(lift, lesson.item), default=None)
    return best if best and decisions.lifts(lift, best.item) >= _SURELY_LIFTED else None


def _said(run: Run) -> Iterator[tuple[Item, str]]:
    yield from ((item, "lesson") for item in decisions.items(run.start.lessons))
    for rounds, suffix in ((run.inherited, " of an earlier run"), (run.rounds, "")):
        for round in rounds:
            origin = f"round {round.number}{suffix}"
            yield from ((item, origin) for item in _lasting(round))


def _lasting(round: Round) -> Iterable[Item]:
    """A round's constraints go with its changes. What it found not to work stays true."""
    items = decisions.items(round.reply.decision)
    if round.kept:
        return items
    ruled_out = [item for item in items if item.label in ("ruled out", "lifted")]
    if "discarded" in round.flags and round.verdict:
        attempt = f"{round.reply.summary}: tried and discarded, {round.flags['discarded']}"
        ruled_out.append(decisions.item("ruled out", attempt))
    return ruled_out
