"""What the next prompt remembers of the rounds so far, within maxContextChunk characters."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ralph_git.memory import decisions
from ralph_git.memory.standing import Lesson, standing
from ralph_git.rounds import Feedback, Round
from ralph_git.run import Run
from ralph_git.text import shorten

_LONGEST_LESSON = 500  # characters; so that one essay cannot crowd out the rest


class Recall(NamedTuple):
    lessons: list[str]  # lines
    latest: list[str]  # the last reflection and next step
    left_out: list[str]  # whole lines that did not fit, or not wholly
    rounds: int  # that left any notes
    decisions: int  # items that the prompt holds


def recall(run: Run) -> Recall:
    """The latest round gets a quarter of the room, or what is left over. Of the rest, the oldest
    come first: they are what a fresh session is least likely to see anywhere else.
    """
    if not run.settings.enable_decision_log:
        return Recall([], [], [], 0, 0)
    limit = run.settings.max_context_chunk
    noted = [r for r in (*run.inherited, *run.rounds) if r.reply.reflection or r.reply.decision]
    recent = list(_latest(next((round for round in reversed(noted) if round.kept), None)))
    lessons = standing(run)
    reserved = min(sum(len(line) + 1 for line in recent), limit // 4)
    shown = _choose(lessons, limit - reserved, f"round {len(run.rounds)}")
    lines = [shown[index] for index in sorted(shown)]
    latest = _cut_to_fit(recent, limit - sum(len(line) + 1 for line in lines))
    whole = {*lines, *latest}
    left_out = [line for line in (*(each.line for each in lessons), *recent) if line not in whole]
    steps = sum(not line.startswith("- reflection") for line in latest)
    return Recall(lines, latest, left_out, len(noted), len(lines) + steps)


def open_feedback(run: Run, every: Iterable[Feedback]) -> list[Feedback]:
    """A clean slate hears only what was said after it began."""
    since = run.first.at if run.first.clean_slate else 0
    return [
        item
        for item in every
        if not item.resolved_by
        and item.run in ("", run.name, *run.first.inherits)
        and item.at >= since
    ]


def _latest(round: Round | None) -> Iterator[str]:
    if round:
        items = decisions.items(round.reply.decision)
        yield from (f"- next: {item.text}" for item in items if item.label == "next")
        if round.reply.reflection:
            yield f"- reflection: {' '.join(round.reply.reflection.split())}"
        yield from (f"- {item.text}" for item in items if item.label == "remark")


def _choose(lessons: list[Lesson], room: int, newest: str) -> dict[int, str]:
    """The newest round's get a small share first, or a full memory would never learn again."""
    chosen: dict[int, str] = {}

    def take(indexes: Iterable[int], share: int) -> int:
        used = 0
        for index in indexes:
            if index not in chosen:
                line = _brief(lessons[index])
                if used + len(line) + 1 > share:
                    break
                chosen[index], used = line, used + len(line) + 1
        return used

    every = range(len(lessons))
    room -= take((index for index in every if lessons[index].origin == newest), room // 8)
    room -= take(
        (index for index in every if lessons[index].item.label == "ruled out"), room * 2 // 3
    )
    take(every, room)
    return chosen


def _brief(lesson: Lesson) -> str:
    return f"- {lesson.item.label}: {shorten(lesson.item.text, _LONGEST_LESSON)} ({lesson.origin})"


def _cut_to_fit(lines: list[str], room: int) -> list[str]:
    fitted = []
    for line in lines:
        if room > min(len(line), 20):
            fitted.append(shorten(line, room - 1))
            room -= len(fitted[-1]) + 1
    return fitted
