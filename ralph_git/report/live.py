"""On a terminal: the console's lines, above a panel with the run's progress."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import TextIO

from msgspec import structs
from rich.console import Console as Terminal
from rich.console import Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ralph_git.agents.prices import with_list_price
from ralph_git.events import (
    AgentOutput,
    CheckEnded,
    CheckStarted,
    Event,
    JobEvent,
    JobsUpdated,
    LoopEnded,
    RoundStarted,
    UsageUpdated,
)
from ralph_git.model.activity import rounds_begun
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import PlanCounts
from ralph_git.report import format, jobs
from ralph_git.report.console import Console
from ralph_git.text import one_line
from ralph_git.units import format_count, format_duration

_RECENT_LINES = 5
_OTHER_LINES = 12  # of the panel, and a few above it
_STYLES = {
    "working": "cyan",
    "queued": "",
    "sent back": "yellow",
    "parked": "yellow",
    "landed": "green",
}


class LiveConsole(Console):
    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._terminal = Terminal(file=stream, highlight=False)
        self._live = Live(
            console=self._terminal,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._run: Run | None = None
        self._tasks: PlanCounts | None = None
        self._jobs: JobsUpdated | None = None
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)
        self._usage, self._started, self._drawn = Usage(), 0.0, 0.0

    def __call__(self, event: Event) -> None:
        match event:
            case JobsUpdated():
                self._jobs_updated(event)
            case JobEvent(event=RoundStarted() | CheckEnded()):  # the panel has those
                return
            case RoundStarted(run=run, tasks=tasks):
                self._tasks, self._jobs = tasks, None
                self._run, self._usage, self._started = run, Usage(), time.monotonic()
                self._recent.clear()
            case UsageUpdated(usage):
                self._usage = with_list_price(usage)
            case LoopEnded():
                self.close()
            case CheckStarted(name):
                self._recent.append(one_line(f"checking: {name}"))
            case AgentOutput(text):
                self._recent.extend(filter(None, map(one_line, text[-2000:].split("\n"))))
        if not isinstance(event, AgentOutput):
            super().__call__(event)
        is_frequent = isinstance(event, AgentOutput | JobEvent | JobsUpdated)
        if not (is_frequent and time.monotonic() - self._drawn < 0.1):
            self._draw()

    def write(self, styled: str) -> None:
        with suppress(OSError):  # the terminal may be gone
            self._terminal.print(Text.from_ansi(styled), soft_wrap=True)

    def close(self) -> None:
        self._run = None
        with suppress(OSError):
            self._live.stop()

    def _jobs_updated(self, event: JobsUpdated) -> None:
        run = self._run = event.run
        running = (each.usage for each in event.activities.values() if each.is_in_round(run))
        self._usage, self._started = sum(map(with_list_price, running), Usage()), time.monotonic()
        tasks = run.verdict.tasks
        self._jobs, self._tasks = event, tasks and structs.replace(tasks, next=None)

    def _draw(self) -> None:
        if self._run:
            self._drawn = time.monotonic()
            with suppress(OSError):
                self._live.update(self._panel(self._run))
                self._live.start()
                self._terminal.show_cursor()  # a kill would leave it hidden
                self._live.refresh()

    def _panel(self, run: Run) -> Panel:
        lines = [*self._recent, *[""] * (_RECENT_LINES - len(self._recent))]
        recent = (Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines)
        rows = self._job_rows(self._jobs) if self._jobs and run.jobs else recent
        return Panel(
            Group(self._progress_bars(run), "", *rows),
            title=Text(run.name),
            title_align="left",
            subtitle=f"Ctrl-C records {'these rounds' if self._jobs else 'this round'} and stops",
            subtitle_align="right",
            border_style="dim",
        )

    def _job_rows(self, event: JobsUpdated) -> Iterator[Text]:
        """A line for each job, as far as the terminal has room below the lines that scroll."""
        room = max(self._terminal.height - _OTHER_LINES, 3)
        every = jobs.job_lines(event.run, event.tasks, event.activities)
        lines, others = jobs.most_urgent(every, room)
        texts = jobs.as_text(lines, title_width=max(self._terminal.width // 4, 16))
        for line, text in zip(lines, texts, strict=True):
            style = _STYLES.get(line.state, "dim")
            yield Text(text.strip(), style, no_wrap=True, overflow="ellipsis")
        yield from [Text(others, "dim")] if others else []

    def _progress_bars(self, run: Run) -> Table:
        settings, usage = run.settings, run.usage + self._usage
        running = time.monotonic() - self._started
        table = Table.grid(padding=(0, 2))
        for width in (6, 20, None):
            table.add_column(width=width, no_wrap=width is not None)

        def add_bar(label: str, value: float, limit: float, text: str) -> None:
            bar = ProgressBar(limit, value, complete_style="cyan", finished_style="cyan")
            table.add_row(label, bar, Text(text, no_wrap=True, overflow="ellipsis"))

        number, cap = run.next_number, settings.max_iterations
        if self._jobs:
            begun = rounds_begun(run, self._jobs.activities.values())
            add_bar("rounds", begun, cap, f"{begun} of {cap}, {format_duration(int(run.seconds))}")
        else:
            add_bar("round", number, cap, f"{number} of {cap}, {format_duration(int(running))}")
        if tasks := self._tasks:
            total = tasks.done + tasks.open
            task = f", now: {one_line(tasks.next)}" if tasks.next else ""
            add_bar("tasks", tasks.done, total, f"{tasks.done} of {total}{task}")
        spent = (
            f"{format.tokens(usage)} of {format_count(settings.max_tokens)}, {format.cost(usage)}"
        )
        add_bar("budget", usage.tokens, settings.max_tokens, spent)
        if limit := settings.max_cost:
            add_bar("cost", usage.cost, limit, f"{format.cost(usage)} of ${limit:g}")
        if limit := settings.max_time:
            seconds = int(run.seconds + running)
            add_bar(
                "time", seconds, limit, f"{format_duration(seconds)} of {format_duration(limit)}"
            )
        return table
