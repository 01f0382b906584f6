"""The constraints and ruled-out paths that still apply after all rounds so far."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from ralph_git.memory import decisions
from ralph_git.memory.decisions import DecisionItem
from ralph_git.model.journal import Round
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


class _Lessons(NamedTuple):
    ids: dict[object, str]  # of all that were ever noted, by label and words
    current: dict[str, Lesson]  # by id

    def after(self, noted: Iterable[_Noted]) -> "_Lessons":
        ids, current = dict(self.ids), dict(self.current)
        for item, origin, holds, lifted in noted:
            if item.label == "lifted":
                for lesson in lifted_by(item, current.values(), lifted) if holds else ():
                    del current[lesson.id]
                continue
            id = ids.setdefault((item.label, item.normalized), f"C{len(ids) + 1}")
            if holds and id not in current:
                current[id] = Lesson(id, item, origin)
        return _Lessons(ids, current)


_latest: tuple[Run, _Lessons] | None = None  # so that a long run reads only its new round


def current_lessons(run: Run) -> list[Lesson]:
    """Return the lessons that have not been lifted, oldest first and without repeats."""
    global _latest
    if (latest := _latest) and _continues(run, latest[0]):
        lessons = latest[1].after(_noted_by(run.rounds[len(latest[0].rounds) :]))
    else:
        given = _noted_in(run.latest_start.lessons, "lesson")
        inherited = _noted_by(run.inherited, " of an earlier run")
        lessons = _Lessons({}, {}).after(chain(given, inherited, _noted_by(run.rounds)))
    _latest = run, lessons
    return list(lessons.current.values())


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


def _continues(run: Run, earlier: Run) -> bool:
    before = (earlier.latest_start.lessons, earlier.inherited, earlier.rounds)
    return (run.latest_start.lessons, run.inherited, run.rounds[: len(earlier.rounds)]) == before


def _noted_by(rounds: Iterable[Round], suffix: str = "") -> Iterator[_Noted]:
    for round in (round for round in rounds if not round.unmerged):
        origin = f"round {round.number}{suffix}"
        for each in _noted_in(round.reply.decision, origin):
            holds = round.kept or each.item.label == "ruled out"
            yield _Noted(each.item, origin, holds, round.reply.lifted)
        if why := round.verdict and round.flags.get("discarded"):
            text = f"{round.reply.summary}: tried and discarded, {why}"
            yield _Noted(decisions.item("ruled out", text), origin)


def _noted_in(decision: str, origin: str) -> Iterator[_Noted]:
    items = decisions.items(decision)
    return (_Noted(item, origin) for item in items if item.is_lesson or item.label == "lifted")
