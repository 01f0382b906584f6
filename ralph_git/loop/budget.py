"""What a round has used so far, and whether it must be stopped."""

from functools import partial

from ralph_git.agents.prices import add_running
from ralph_git.events import EventBus, UsageUpdated
from ralph_git.history.files import CHECKS, RunFiles
from ralph_git.loop.allowance import Allowance, for_rounds
from ralph_git.model.cancel import CANCELLED, Cancelled, CancelToken
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Role, Usage
from ralph_git.sandbox.suspend import clock
from ralph_git.workspace.commands import CommandRunner


class Budget:
    """Counts one round's tokens, cost and time on top of the run's."""

    def __init__(self, run: Run, cancel: CancelToken, events: EventBus) -> None:
        self._run, self.cancel, self._events = run, cancel, events
        self._started = self._last_event = clock()
        self.usage = Usage()  # of the round's sessions that have ended
        self._event_interval = 0.1 if run.job else 1  # seconds; jobs share their budget

    @property
    def seconds(self) -> float:
        return round(clock() - self._started, 3)

    def dollars_left(self, role: Role) -> float | None:
        if not (limit := self._limits(role).cost):
            return None
        return round(max(limit - self._run.usage.cost - self.usage.cost, 1e-4), 6)

    def add(self, usage: Usage) -> None:
        self.usage += usage
        self._events.emit(UsageUpdated(self.usage))

    def session_stop_reason(self, role: Role, used: Usage, waiting: bool = False) -> Failure | None:
        """Return why a session must end. `ralph stop` ends a wait for a rate limit at once."""
        if waiting and self.cancel.signal:
            return CANCELLED
        usage = add_running(self.usage, used)
        reason = self._stop_reason(self._limits(role), usage, self._run.usage + usage)
        if not reason and self.cancel.spent and role != "review":  # by all jobs together
            return Failure("budget", self.cancel.spent)
        return reason

    def check_stop_reason(self) -> Failure | None:
        """Return why a check must end. Checks use no tokens, so only the time limit applies."""
        return self._stop_reason(Allowance(self._run.settings), self.usage, total_usage=Usage())

    def raise_if_stopped(self) -> None:
        if failure := self.check_stop_reason():
            raise Cancelled(failure)

    def _limits(self, role: Role) -> Allowance:
        return Allowance(self._run.settings) if role == "review" else for_rounds(self._run)

    def _stop_reason(
        self, limits: Allowance, round_usage: Usage, total_usage: Usage
    ) -> Failure | None:
        if clock() - self._last_event >= self._event_interval:
            self._last_event = clock()
            self._events.emit(UsageUpdated(round_usage))
        if self.cancel.immediate:
            return CANCELLED
        reason = limits.exceeded(total_usage, self._run.seconds + self.seconds)
        return Failure("budget", reason) if reason else None


def command_runner(run: Run, number: int, files: RunFiles, budget: Budget) -> CommandRunner:
    """Return a runner for commands that count against this budget and log to this round's file."""
    log = partial(files.writable_path, number, CHECKS)
    return CommandRunner(run.settings, log, budget.check_stop_reason)
