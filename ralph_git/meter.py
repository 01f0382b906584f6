"""What a round has spent while it runs, and whether it must be cut short."""

import time

from ralph_git.events import Spent, Tell
from ralph_git.interrupt import Interrupt
from ralph_git.rounds import Fault, Usage
from ralph_git.run import Run
from ralph_git.stop import overspent

_STOPPED = Fault("interrupted", "it was told to stop")


class Meter:
    def __init__(self, run: Run, interrupt: Interrupt, tell: Tell) -> None:
        self._run, self._interrupt, self._tell = run, interrupt, tell
        self._began = self._told = time.monotonic()
        self.usage = Usage()  # of the sessions that have ended

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._began, 3)

    @property
    def dollars_left(self) -> float | None:
        limit = self._run.settings.max_cost
        return (
            round(max(limit - self._run.usage.cost - self.usage.cost, 1e-4), 6) if limit else None
        )

    def add(self, usage: Usage) -> None:
        self.usage += usage
        self._tell(Spent(self.usage))

    def brake_session(self, so_far: Usage) -> Fault | None:
        return self._brake(self.usage + so_far, counted=self._run.usage + self.usage + so_far)

    def brake_wait(self, so_far: Usage) -> Fault | None:
        """Asked to stop after this round, nobody wants to sit out a limit first."""
        return _STOPPED if self._interrupt.signal else self.brake_session(so_far)

    def brake_check(self) -> Fault | None:
        """Checks cost no tokens, so work that the budget cut short is still judged."""
        return self._brake(self.usage, counted=Usage())

    def _brake(self, shown: Usage, counted: Usage) -> Fault | None:
        if time.monotonic() - self._told >= 1:
            self._told = time.monotonic()
            self._tell(Spent(shown))
        if self._interrupt.now:
            return _STOPPED
        spent = overspent(self._run.settings, counted, self._run.seconds + self.seconds)
        return Fault("budget", spent) if spent else None
