"""A line for each task or attempt of a parallel run, wherever that is shown."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ralph_git.model.activity import Activity
from ralph_git.model.journal import Job, Round, TaskName
from ralph_git.model.run import Run
from ralph_git.report import format
from ralph_git.text import join_names, one_line
from ralph_git.units import format_duration

# What needs a look comes first.
STATES = (
    *("working", "queued", "sent back", "finished", "parked"),
    *("stopped", "waiting", "landed", "undone", "cancelled"),
)


class JobLine(NamedTuple):
    title: str
    state: str  # one of STATES
    round: int = 0  # the present or the latest
    checks: str = ""
    detail: str = ""
    job: Job | None = None
    rounds: tuple[Round, ...] = ()


def job_lines(
    run: Run, open_tasks: Iterable[TaskName], activities: Mapping[int, Activity]
) -> list[JobLine]:
    """List the jobs, and then the tasks that have none."""
    rounds = defaultdict(list)
    for round in run.rounds:
        rounds[round.job].append(round)
    places = {job.id: place for place, job in enumerate(run.merge_queue, 1)}
    lines = [
        _line(run, job, tuple(rounds[id]), places.get(id, 0), activities.get(id))
        for id, job in run.jobs.items()
    ]
    begun = {job.task for job in run.jobs.values() if job.is_open}
    waiting = (task for task in open_tasks if task not in begun and run.settings.attempts == 1)
    return [*lines, *(JobLine(one_line(task.label), "waiting") for task in waiting)]


def most_urgent(lines: list[JobLine], limit: int) -> tuple[list[JobLine], str]:
    """Return up to `limit` lines in their order, and a count of the others."""
    ranked = sorted(range(len(lines)), key=lambda n: STATES.index(lines[n].state))
    others = count_states(lines[n] for n in ranked[limit:])
    return [lines[n] for n in sorted(ranked[:limit])], others and f"and {others}"


def count_states(lines: Iterable[JobLine]) -> str:
    counts = Counter(line.state for line in lines)
    return ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])


def as_text(lines: list[JobLine], title_width: int = 48) -> Iterator[str]:
    rows = [
        (x.state, one_line(x.title, title_width), f"round {x.round}" if x.round else "", x.checks)
        for x in lines
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, line in zip(rows, lines, strict=True):
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width)
        yield f"  {'  '.join(cells)}  {line.detail}".rstrip()


def _line(
    run: Run, job: Job, rounds: tuple[Round, ...], place: int, activity: Activity | None
) -> JobLine:
    last = rounds[-1] if rounds else None
    verdict = last and last.verdict
    state, detail = _state(job, place, activity, any(round.dropped for round in rounds))
    if state == "queued" and not activity and (paths := _conflicts_of_others(run, job)):
        detail += f"; a change to {paths} waits for another task's conflict"
    number = last.number if last else 0
    if activity and activity.is_in_round(run):
        number, took = activity.round, format_duration(int(time.time() - activity.round_started))
        detail = f"{took}: {detail}"
    checks = format.checks_in_words(verdict) if verdict else ""
    if verdict and verdict.metric is not None:
        checks = f"metric {verdict.metric:g}"
    return JobLine(one_line(job.title), state, number, checks, one_line(detail, 200), job, rounds)


def _conflicts_of_others(run: Run, job: Job) -> str:
    others = (j for j in run.jobs.values() if j.id != job.id and j.state in ("working", "queued"))
    return join_names(dict.fromkeys(path for other in others for path in other.conflicts), 3)


def _state(job: Job, place: int, activity: Activity | None, is_undone: bool) -> tuple[str, str]:
    on_branch = f"on {job.branch}" if job.tree != job.base_verdict.tree else ""
    match job.state:
        case "working":
            return ("working", activity.text) if activity else ("stopped", on_branch)
        case "queued" | "landing":
            doing = f", {activity.text}" if activity else ""
            return "queued", f"place {place or 1} in the queue{doing}"
        case "returned":
            return "sent back", job.rejection.partition("\n")[0]
        case "parked":
            why = f"{job.end.outcome}: {one_line(job.end.reason, 100)}" if job.end else ""
            return "parked", "; ".join(filter(None, (why.removesuffix(": "), on_branch)))
        case "landed":
            return "undone" if is_undone else "landed", job.merge[:7]
    return job.state, on_branch
