"""When each job worked and waited, as positions from 0 to 100 that the report draws."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from ralph_git.report import format
from ralph_git.report.jobs import JobLine

_MAX_GAP = 5.0  # seconds that are shown of a time in which no job did anything
_TEXT_WIDTH = 24


class Bar(NamedTuple):
    start: float
    end: float
    status: str  # of a round's checks, or "queue"
    round: int = 0


class TimelineRow(NamedTuple):
    line: JobLine
    bars: list[Bar]

    @property
    def text(self) -> str:
        """The bars as characters: # for a round, and - for the merge queue."""
        cells = ["·"] * _TEXT_WIDTH
        for bar in reversed(self.bars):
            first, last = (min(int(x * _TEXT_WIDTH / 100), _TEXT_WIDTH - 1) for x in bar[:2])
            cells[first : last + 1] = ("#" if bar.round else "-") * (last + 1 - first)
        return "".join(cells)


def timeline(lines: list[JobLine]) -> tuple[list[TimelineRow], float]:
    """Return a row for each line, and the seconds that 100 stands for."""
    timed = [list(_bars(line)) for line in lines]
    starts: list[float] = []  # of each busy period
    skipped: list[float] = []  # the time that is cut before each
    busy_until = 0.0
    for bar in sorted(bar for bars in timed for bar in bars):
        if not starts or bar.start > busy_until + _MAX_GAP:
            skipped.append(skipped[-1] + bar.start - busy_until - _MAX_GAP if starts else bar.start)
            starts.append(bar.start)
        busy_until = max(busy_until, bar.end)
    total = busy_until - skipped[-1] if starts else 0

    def place(time: float) -> float:
        return round(100 * (time - skipped[bisect_right(starts, time) - 1]) / (total or 1), 2)

    placed = ([x._replace(start=place(x.start), end=place(x.end)) for x in bars] for bars in timed)
    return list(map(TimelineRow, lines, placed)), total


def _bars(line: JobLine) -> Iterator[Bar]:
    """Yield a job's rounds and its wait to land, in Unix time."""
    for each in line.rounds:
        status = format.checks_status(each.verdict) if each.kept else "none"
        yield Bar(each.at - each.seconds, each.at, status, each.number)
    if line.job and line.job.state == "landed" and line.rounds:
        yield Bar(line.rounds[-1].at, max(line.job.at, line.rounds[-1].at), "queue")
