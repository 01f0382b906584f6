"""Asking a run to stop, from a signal handler or from another thread."""

from dataclasses import dataclass
from signal import SIGINT, SIGUSR1

from ralph_git.model.session import Failure

STOP_AFTER_ROUND = SIGUSR1  # the signal that `ralph stop` sends
CANCELLED = Failure("interrupted", "it was stopped")


@dataclass
class CancelToken:
    """The run looks at its token between steps, and so never stops in the middle of a write."""

    signal: int = 0  # set once a stop is requested; the exit code is 128 plus this
    immediate: bool = False
    spent: str = ""  # the limit that this run and those beside it have reached together
    cause: str = ""  # why it was cancelled, if no person did that

    def cancel_now(self, signal: int = SIGINT) -> None:
        self.signal, self.immediate = signal, True

    def cancel_after_round(self) -> None:
        self.signal = self.signal or SIGINT

    def reason(self) -> Failure | None:
        """Return why whatever runs must end at once, if it must."""
        return CANCELLED if self.immediate else None


class Cancelled(Exception):
    """A check, the planner or a review was stopped by a cancellation or by the budget."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure
