"""Choosing the notes that fit into the next prompt, within maxContextChunk characters."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ralph_git.memory import decisions
from ralph_git.memory.lessons import Lesson, current_lessons
from ralph_git.model.journal import Round
from ralph_git.model.run import Run
from ralph_git.text import shorten

_MIN_CUT = 500  # characters; once the memory is full, long lessons are cut, but not below this


class Memory(NamedTuple):
    lessons: list[str]
    latest: list[str]  # the next step, the last reflection and what was done
    left_out: list[str]  # the full text of lines that were dropped or shortened
    rounds: int  # how many left any notes
    decisions: int  # how many items the prompt has


def select_memory(run: Run) -> Memory:
    """Choose the lessons and the latest notes for the next prompt.

    The latest round gets a quarter of the room, plus any that is left over. Lessons go oldest
    first, since a fresh session is least likely to see those anywhere else.
    """
    if not run.settings.enable_decision_log:
        return Memory([], [], [], 0, 0)
    limit = run.settings.max_context_chunk
    with_notes = [r for r in run.remembered if r.reply.reflection or r.reply.decision]
    recent = list(_latest_notes(next(filter(_has_news, reversed(run.remembered)), None)))
    lessons = current_lessons(run)
    reserved = min(sum(len(line) + 1 for line in recent), limit // 4)
    shown = _choose_lessons(lessons, limit - reserved, f"round {run.last_number}")
    lines = [shown[index] for index in sorted(shown)]
    latest = _cut_to_fit(recent, limit - sum(len(line) + 1 for line in lines))
    shown_in_full = {*lines, *latest}
    left_out = [line for line in (*map(Lesson.line, lessons), *recent) if line not in shown_in_full]
    steps = sum(not line.startswith(("- reflection", "- did")) for line in latest)
    return Memory(lines, latest, left_out, len(with_notes), len(lines) + steps)


def _has_news(round: Round) -> bool:
    """Finished work outdates the next step of an earlier round, even if it comes with no notes."""
    has_work = round.changed and not round.failure
    return round.kept and bool(round.reply.reflection or round.reply.decision or has_work)


def _latest_notes(round: Round | None) -> Iterator[str]:
    if round:
        items = decisions.items(round.reply.decision)
        yield from (f"- next: {item.text}" for item in items if item.label == "next")
        if round.reply.reflection:
            yield f"- reflection: {' '.join(round.reply.reflection.split())}"
        yield from (f"- {item.text}" for item in items if item.label == "remark")
        yield f"- did, in round {round.number}: {round.reply.summary}"


def _choose_lessons(lessons: list[Lesson], room: int, newest: str) -> dict[int, str]:
    """Return the lines that fit, by the lesson's position.

    The newest round gets a small share first, or a full memory would never take in a new lesson.
    """
    chosen: dict[int, str] = {}
    limit = _longest_that_fits(lessons, room)

    def take(indexes: Iterable[int], share: int) -> int:
        used = 0
        for index in indexes:
            if index not in chosen:
                line = lessons[index].line(limit)
                if used + len(line) + 1 > share:
                    break
                chosen[index], used = line, used + len(line) + 1
        return used

    every = range(len(lessons))
    room -= take((index for index in every if lessons[index].origin == newest), room // 8)
    ruled_out = (index for index in every if lessons[index].item.label == "ruled out")
    room -= take(ruled_out, room * 2 // 3)
    take(every, room)
    return chosen


def _longest_that_fits(lessons: list[Lesson], room: int) -> int:
    """Return the length to cut long lessons to, so that one essay cannot crowd out the rest."""
    lengths = range(_MIN_CUT, max((len(lesson.item.text) for lesson in lessons), default=0) + 1)

    def size(limit: int) -> int:
        return sum(len(lesson.line(limit)) + 1 for lesson in lessons)

    return _MIN_CUT + max(bisect_right(lengths, room, key=size) - 1, 0)


def _cut_to_fit(lines: list[str], room: int) -> list[str]:
    fitted = []
    for line in lines:
        if room > min(len(line), 20):
            fitted.append(shorten(line, room - 1))
            room -= len(fitted[-1]) + 1
    return fitted
