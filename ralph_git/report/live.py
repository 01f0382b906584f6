"""On a terminal: the console's lines, above a panel with the run's progress."""

import time
from collections import deque
from contextlib import suppress
from typing import TextIO

from rich.console import Console as Terminal
from rich.console import Group
from rich.live import Live
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ralph_git import events
from ralph_git.report import words
from ralph_git.report.console import Console
from ralph_git.rounds import Usage
from ralph_git.run import Run
from ralph_git.text import one_line
from ralph_git.units import show_count, show_duration

_RECENT_LINES = 5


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
        self._recent: deque[str] = deque(maxlen=_RECENT_LINES)
        self._usage, self._began, self._drawn = Usage(), 0.0, 0.0

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.RoundBegan(run=run):
                self._run, self._usage, self._began = run, Usage(), time.monotonic()
                self._recent.clear()
            case events.Spent(usage):
                self._usage = usage
            case events.CheckBegan(name):
                self._recent.append(one_line(f"checking: {name}"))
            case events.Activity(text):
                self._recent.extend(filter(None, map(one_line, text[-2000:].split("\n"))))
        if not isinstance(event, events.Activity):
            super().__call__(event)
        elif time.monotonic() - self._drawn < 0.1:
            return
        self._draw()

    def write(self, styled: str) -> None:
        with suppress(OSError):  # the terminal may be gone
            self._terminal.print(Text.from_ansi(styled), soft_wrap=True)

    def close(self) -> None:
        self._run = None
        with suppress(OSError):
            self._live.stop()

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
        return Panel(
            Group(self._gauges(run), "", *recent),
            title=Text(run.name),
            title_align="left",
            subtitle="Ctrl-C records this round and stops",
            subtitle_align="right",
            border_style="dim",
        )

    def _gauges(self, run: Run) -> Table:
        settings, usage = run.settings, run.usage + self._usage
        running = time.monotonic() - self._began
        table = Table.grid(padding=(0, 2))
        for width in (6, 20, None):
            table.add_column(width=width, no_wrap=width is not None)

        def gauge(label: str, value: float, limit: float, text: str) -> None:
            bar = ProgressBar(limit, value, complete_style="cyan", finished_style="cyan")
            table.add_row(label, bar, Text(text, no_wrap=True, overflow="ellipsis"))

        cap = settings.max_iterations
        gauge(
            "round",
            run.next_number,
            cap,
            f"{run.next_number} of {cap}, {show_duration(int(running))}",
        )
        if tasks := run.verdict.tasks:
            total, task = (
                tasks.done + tasks.open,
                f", now: {one_line(tasks.next)}" if tasks.next else "",
            )
            gauge("tasks", tasks.done, total, f"{tasks.done} of {total}{task}")
        spent = f"{words.tokens(usage)} of {show_count(settings.max_tokens)}, {words.cost(usage)}"
        gauge("budget", usage.tokens, settings.max_tokens, spent)
        if limit := settings.max_cost:
            gauge("cost", usage.cost, limit, f"{words.cost(usage)} of ${limit:g}")
        if limit := settings.max_time:
            seconds = int(run.seconds + running)
            gauge("time", seconds, limit, f"{show_duration(seconds)} of {show_duration(limit)}")
        return table
