"""The constraints and ruled-out paths that still apply after all rounds so far."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from ralph_git.memory import decisions
from ralph_git.memory.decisions import DecisionItem
from ralph_git.model.run import Run
from ralph_git.text import shorten

_MIN_LIFT_SCORE = 0.9


class Lesson(NamedTuple):
    id: str  # such as C3; no other lesson gets it, even after a lift or a rollback
    item: DecisionItem
    origin: str

    def line(self, limit: int | None = None) -> str:
        """Return it as the prompt shows it, with at most `limit` characters of its text."""
        text = shorten(self.item.text, limit) if limit else self.item.text
        return f"- {self.id} {self.item.label}: {text} ({self.origin})"


class _Noted(NamedTuple):
    item: DecisionItem
    origin: str
    holds: bool = True  # False for a constraint or a lift of a round that was undone
    lifted: Mapping[str, str] = {}  # what the ids meant when it was written


def current_lessons(run: Run) -> list[Lesson]:
    """Return the lessons that have not been lifted, oldest first and without repeats."""
    ids: dict[object, str] = {}
    kept: dict[str, Lesson] = {}
    for item, origin, holds, lifted in _all_noted(run):
        if item.label == "lifted":
            for lesson in lifted_by(item, kept.values(), lifted) if holds else ():
                del kept[lesson.id]
            continue
        id = ids.setdefault((item.label, item.normalized), f"C{len(ids) + 1}")
        if holds and id not in kept:
            kept[id] = Lesson(id, item, origin)
    return list(kept.values())


def lifted_by(
    lift: DecisionItem, lessons: Collection[Lesson], texts: Mapping[str, str] = {}
) -> list[Lesson]:
    """Return the lessons that a `lifted:` line names, by their ids or else by its words.

    An edit of an earlier note may renumber the lessons, so `texts` says what each id meant.
    """
    if same := [lesson for lesson in lessons if lesson.item.normalized == lift.normalized]:
        return same[:1]
    ids = decisions.leading_ids(lift.text)
    meant, by_id = {texts[id] for id in ids if id in texts}, {id for id in ids if id not in texts}
    named = [lesson for lesson in lessons if lesson.item.text in meant or lesson.id in by_id]
    if named or len(lift.normalized) <= 2 * len(ids):
        return named
    best = max(lessons, key=lambda lesson: decisions.lift_score(lift, lesson.item), default=None)
    return [best] if best and decisions.lift_score(lift, best.item) >= _MIN_LIFT_SCORE else []


def lifted_texts(run: Run, decision: str) -> dict[str, str]:
    """Return the text of each lesson that a new decision lifts by id, or "" if there is none."""
    lifts = (item for item in decisions.items(decision) if item.label == "lifted")
    if not (ids := [id for lift in lifts for id in decisions.leading_ids(lift.text)]):
        return {}
    texts = {lesson.id: lesson.item.text for lesson in current_lessons(run)}
    return {id: texts.get(id, "") for id in ids}


def _all_noted(run: Run) -> Iterator[_Noted]:
    yield from _noted_in(run.latest_start.lessons, "lesson", True, "")
    for rounds, suffix in ((run.inherited, " of an earlier run"), (run.rounds, "")):
        for round in (round for round in rounds if not round.unmerged):
            why = round.flags.get("discarded") if round.verdict else ""
            discard_note = f"{round.reply.summary}: tried and discarded, {why}" if why else ""
            origin, lifted = f"round {round.number}{suffix}", round.reply.lifted
            noted = _noted_in(round.reply.decision, origin, round.kept, discard_note)
            yield from (each._replace(lifted=lifted) for each in noted) if lifted else noted


@cache
def _noted_in(decision: str, origin: str, is_kept: bool, discard_note: str) -> list[_Noted]:
    items = [item for item in decisions.items(decision) if item.is_lesson or item.label == "lifted"]
    items += [decisions.item("ruled out", discard_note)] if discard_note else []
    return [_Noted(item, origin, is_kept or item.label == "ruled out") for item in items]
