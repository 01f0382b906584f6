"""A run's events as plain lines."""

import os
import sys
import time
from typing import TextIO

import click

from ralph_git.events import (
    AgentOutput,
    CheckEnded,
    Event,
    GateEnded,
    InfoEvent,
    JobEvent,
    RoundEnded,
    RoundStarted,
    RunEnded,
    StepFailed,
    WarningEvent,
)
from ralph_git.history.files import RunFiles, create_ignored_directory
from ralph_git.model.run import Run
from ralph_git.model.waivers import count_findings
from ralph_git.report import format
from ralph_git.text import one_line, plural, sanitize

_MAX_LINES_PER_ROUND = 300  # then one a second; the log has them all
_COLOURS = {"good": "green", "unsure": "yellow", "bad": "red"}
_COLOURS |= {"pass": "green", "WAIT": "yellow", "FAIL": "red", "open": "cyan", "ran": "cyan"}


class Console:
    def __init__(self, stream: TextIO | None = None, quiet: bool = False) -> None:
        self._stream, self._quiet = stream or sys.stdout, quiet
        self._shown, self._last_shown = 0, 0.0
        self._job_label = ""

    def __call__(self, event: Event) -> None:
        match event:
            case RunEnded():
                self._run_ended(event)
            case GateEnded():
                self._gate_ended(event)
            case StepFailed(text):
                self.warn(text)
            case _ if self._quiet:
                pass
            case InfoEvent(text):
                self.say(text)
            case WarningEvent(text):
                self.warn(text)
            case _:
                self._progress(event)

    def _progress(self, event: Event) -> None:
        match event:
            case RoundStarted():
                self._round_started(event)
            case AgentOutput(text):
                self._agent_output(text)
            case CheckEnded(result):
                self.say(format.check_line(result), _COLOURS[format.check_status(result)])
            case RoundEnded(run):
                self._round_ended(run)
            case JobEvent():
                self._job_event(event)

    def say(self, text: str, colour: str | None = None) -> None:
        prefix = click.style(f"[ralph] {self._job_label}", dim=True)
        self.write(prefix + click.style(sanitize(text), fg=colour))

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}", "yellow")

    def write(self, styled: str) -> None:
        """Print a line. If the terminal or the pipe has closed, drop this and all later output."""
        try:
            click.echo(styled, self._stream, color=False if os.environ.get("NO_COLOR") else None)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def close(self) -> None:
        """Release what the display holds, which for plain lines is nothing."""

    def details(self, *texts: str) -> None:
        for text in filter(None, texts):
            self.write(f"\n{sanitize(text)}\n")

    def steps(self, steps: list[tuple[str, str]]) -> None:
        for purpose, command in steps:
            self.write(sanitize(format.row(purpose, command)))

    def _job_event(self, event: JobEvent) -> None:
        """Start each line with the job's title. Its agent's output is left to the transcript."""
        if not isinstance(event.event, AgentOutput):
            self._job_label = f"[{one_line(event.job.title, 32)}] "
            Console.__call__(self, event.event)
            self._job_label = ""

    def _round_started(self, event: RoundStarted) -> None:
        self._shown = 0
        self.say(f"iteration {event.run.next_number}/{event.run.settings.max_iterations}", "cyan")
        if event.tasks and event.tasks.next:
            self.say(f"task: {one_line(event.tasks.next)}", "cyan")
        if event.rounds_with_notes:
            self.say(f"loading previous reflection ({plural(event.rounds_with_notes, 'round')})...")
        if event.decisions:
            self.say(f"injecting {plural(event.decisions, 'prior decision')} into context")
        if event.feedback:
            self.say(f"injecting {plural(event.feedback, 'item')} of feedback")

    def _agent_output(self, text: str) -> None:
        if self._shown > _MAX_LINES_PER_ROUND and time.monotonic() - self._last_shown < 1:
            return
        lines = [line for line in text[-4000:].split("\n") if line.strip()]
        lines = lines[-1:] if self._shown > _MAX_LINES_PER_ROUND else lines[-40:]
        self._shown, self._last_shown = self._shown + len(lines), time.monotonic()
        if lines:
            self.write(click.style("\n".join(f"  | {one_line(x, 160)}" for x in lines), dim=True))

    def _round_ended(self, run: Run) -> None:
        round = run.rounds[-1]
        if round.failure and round.failure.kind not in round.flags:
            self.warn(f"{round.failure.kind}: {round.failure.message}")
        for flag, reason in round.flags.items():
            self.warn(f"{flag}: {reason}")
        if round.reply.promised and not round.done:
            self.say(f"the agent promised, but {_why_not_done(run)}: not done", "yellow")
        if round.reply.blocked:
            self.say(f"question: {one_line(round.reply.blocked, 400)}", "yellow")
        used = format.spent(round.usage, round.seconds)
        if round.verdict and round.verdict.tasks:
            used = f"{format.result(round.verdict)}; {used}"
        if by := format.agents(run, round):
            used = f"{by}; {used}"
        self.say(f"committed {round.commit[:7]}: {round.reply.summary} ({used})")

    def _run_ended(self, event: RunEnded) -> None:
        run = event.run
        if self._quiet and run.done:
            return
        self.details(event.details)
        tasks = format.result(run.verdict) if run.verdict.tasks and not run.is_unchecked else ""
        totals = (tasks, format.metric_change(run), format.spent(run.usage, run.seconds))
        self.say(f"in all: {'; '.join(filter(None, totals))}")
        self.say(format.headline(run), _COLOURS[format.tone(run)])
        self.steps(event.steps)

    def _gate_ended(self, event: GateEnded) -> None:
        verdict = event.verdict
        colour = "green" if verdict.passed else "yellow" if verdict.awaits_approval else "red"
        self.details(*event.details)
        self.say(format.check_headline(verdict), colour)
        self.steps(event.steps)


class ConsoleLog(Console):
    """Writes the same lines to a file, for `ralph logs`."""

    def __init__(self, files: RunFiles) -> None:
        super().__init__()
        self._files = files
        self._file: TextIO | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, RoundStarted):
            self.close()  # the agent may have deleted it
        super().__call__(event)

    def write(self, styled: str) -> None:
        if not self._file:
            create_ignored_directory(self._files.directory)
            self._file = self._files.console_log.open("a", buffering=1, encoding="utf-8")
        print(click.unstyle(styled), file=self._file)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _why_not_done(run: Run) -> str:
    round = run.rounds[-1]
    if round.awaits_approval:
        if unexplained := run.verdict.unexplained:
            return f"gave no reason for {count_findings(unexplained)}"
        return "it takes your approval"
    if round.gate == "fail":
        return "the gate does not pass"
    if round.verdict and round.verdict.failures:
        return "tasks are open"
    if not round.kept or not round.verdict:
        return "the checks of its work were cut short" if round.kept else "its work was discarded"
    if run.last_number >= run.settings.min_iterations:
        return "your commit conflicts with its work"
    return f"--min-iterations is {run.settings.min_iterations}"
