"""The loop's events as plain lines."""

import os
import sys
import time
from typing import TextIO

import click

from ralph_git import events
from ralph_git.history.files import RunFiles, make_ignored
from ralph_git.report import words
from ralph_git.rounds import Check
from ralph_git.run import Run
from ralph_git.text import one_line, plain, plural

_LINES_A_ROUND = 300  # after these, one a second: the log has all


class Console:
    def __init__(self, stream: TextIO | None = None, quiet: bool = False) -> None:
        self._stream, self._quiet = stream or sys.stdout, quiet
        self._shown, self._last_shown = 0, 0.0

    def __call__(self, event: events.Event) -> None:
        match event:
            case _ if self._quiet:
                pass
            case events.Notice(text):
                self.say(text)
            case events.Alert(text):
                self.say(f"warning: {text}", "yellow")
            case events.RoundBegan():
                self._round_began(event)
            case events.Activity(text):
                self._activity(text)
            case Check():
                self.say(words.check(event), "green" if event.passed else "red")
            case events.RoundEnded(run):
                self._round_ended(run)

    def say(self, text: str, colour: str | None = None) -> None:
        self.write(click.style("[ralph] ", dim=True) + click.style(plain(text), fg=colour))

    def write(self, styled: str) -> None:
        """A run outlives its terminal, and `| head`."""
        try:
            click.echo(styled, self._stream, color=False if os.environ.get("NO_COLOR") else None)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def close(self) -> None:
        """The loop has ended."""

    def ending(self, run: Run, evidence: str = "") -> None:
        if self._quiet and run.done:
            return
        if evidence:
            self.write(plain(evidence))
        self.say(f"in all: {words.spent(run.usage, run.seconds)}")
        self.say(words.headline(run), "green" if run.verified else "yellow" if run.done else "red")
        for purpose, command in words.next_steps(run):
            self.write(f"  {purpose + ':':<16} {command}")

    def _round_began(self, event: events.RoundBegan) -> None:
        self._shown = 0
        self.say(f"iteration {event.run.next_number}/{event.run.settings.max_iterations}", "cyan")
        if event.reflections:
            self.say(f"loading previous reflection ({plural(event.reflections, 'round')})...")
        if event.decisions:
            self.say(f"injecting {plural(event.decisions, 'prior decision')} into context")
        if event.feedback:
            self.say(f"injecting {plural(event.feedback, 'item')} of feedback")

    def _activity(self, text: str) -> None:
        if self._shown > _LINES_A_ROUND and time.monotonic() - self._last_shown < 1:
            return
        lines = [line for line in text[-4000:].split("\n") if line.strip()]
        lines = lines[-1:] if self._shown > _LINES_A_ROUND else lines[-40:]
        self._shown, self._last_shown = self._shown + len(lines), time.monotonic()
        if lines:
            self.write(click.style("\n".join(f"  | {one_line(x, 160)}" for x in lines), dim=True))

    def _round_ended(self, run: Run) -> None:
        round = run.rounds[-1]
        if round.fault and round.fault.kind not in round.flags:
            self.say(f"warning: {round.fault.kind}: {round.fault.words}", "yellow")
        for flag, reason in round.flags.items():
            self.say(f"warning: {flag}: {reason}", "yellow")
        if round.reply.promised and not round.done:
            self.say(f"the agent promised, but {_why_not_done(run)}: not done", "yellow")
        used = words.spent(round.usage, round.seconds)
        self.say(f"committed {round.commit[:7]}: {round.reply.summary} ({used})")


class ConsoleLog(Console):
    """The same lines in a file, for `ralph logs`."""

    def __init__(self, files: RunFiles) -> None:
        super().__init__()
        self._files = files
        self._file: TextIO | None = None

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.RoundBegan):
            self.close()  # the agent may have deleted it
        super().__call__(event)

    def write(self, styled: str) -> None:
        if not self._file:
            make_ignored(self._files.directory)
            self._file = self._files.console_log.open("a", buffering=1, encoding="utf-8")
        print(click.unstyle(styled), file=self._file)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _why_not_done(run: Run) -> str:
    round = run.rounds[-1]
    if round.gate == "fail":
        return "the gate does not hold"
    if not round.kept or not round.verdict:
        return "its work was not judged" if round.kept else "its work was discarded"
    return f"--min-iterations is {run.settings.min_iterations}"
