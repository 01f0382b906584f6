"""What a round has used so far, and whether it must be stopped."""

import time
from functools import partial

from ralph_git.events import EventBus, UsageUpdated
from ralph_git.gate.commands import CommandRunner
from ralph_git.history.files import CHECKS, RunFiles
from ralph_git.loop.stop import exceeded_limit
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Usage

_CANCELLED = Failure("interrupted", "it was told to stop")


class Budget:
    """Counts one round's tokens, cost and time on top of the run's."""

    def __init__(self, run: Run, cancel: CancelToken, events: EventBus) -> None:
        self._run, self.cancel, self._events = run, cancel, events
        self._started = self._last_event = time.monotonic()
        self.usage = Usage()  # of the round's sessions that have ended

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 3)

    @property
    def dollars_left(self) -> float | None:
        if not (limit := self._run.settings.max_cost):
            return None
        return round(max(limit - self._run.usage.cost - self.usage.cost, 1e-4), 6)

    def add(self, usage: Usage) -> None:
        self.usage += usage
        self._events.emit(UsageUpdated(self.usage))

    def stop_session(self, used: Usage, waiting: bool = False) -> Failure | None:
        """Return why a session must end. A stop after the round does not wait out a rate limit."""
        if waiting and self.cancel.signal:
            return _CANCELLED
        return self._stop_reason(self.usage + used, counted=self._run.usage + self.usage + used)

    def stop_check(self) -> Failure | None:
        """Return why a check must end. Checks use no tokens, so only the time limit applies."""
        return self._stop_reason(self.usage, counted=Usage())

    def raise_if_stopped(self) -> None:
        if failure := self.stop_check():
            raise Cancelled(failure)

    def _stop_reason(self, shown: Usage, counted: Usage) -> Failure | None:
        if time.monotonic() - self._last_event >= 1:
            self._last_event = time.monotonic()
            self._events.emit(UsageUpdated(shown))
        if self.cancel.immediate:
            return _CANCELLED
        reason = exceeded_limit(self._run.settings, counted, self._run.seconds + self.seconds)
        return Failure("budget", reason) if reason else None


def command_runner(run: Run, number: int, files: RunFiles, budget: Budget) -> CommandRunner:
    """Return a runner for commands that count against this budget and log to this round's file."""
    log = partial(files.writable_path, number, CHECKS)
    return CommandRunner(run.settings, log, budget.stop_check)
