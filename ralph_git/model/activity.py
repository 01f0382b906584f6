"""What a run or one of its jobs is doing at the moment, which no journal has yet."""

import time
from collections.abc import Iterable

from msgspec import Struct, field

from ralph_git.model.run import Run
from ralph_git.model.session import Usage


class Activity(Struct, kw_only=True):
    round: int = 0
    round_started: float = field(default=0.0, name="began")  # Unix time
    text: str = field(default="starting", name="doing")
    usage: Usage = Usage()  # of this round
    agent: str = ""  # the latest to work on it

    def begin_round(self, number: int) -> None:
        self.round, self.round_started = number, time.time()
        self.text, self.usage = "the agent works", Usage()

    def is_in_round(self, run: Run) -> bool:
        """Return whether its round has begun, and is not recorded yet."""
        return self.round > 0 and not run.round(self.round)


def rounds_begun(run: Run, activities: Iterable[Activity]) -> int:
    return len(run.rounds) + sum(each.is_in_round(run) for each in activities)


def usage_with(run: Run, activities: Iterable[Activity]) -> Usage:
    """Return a run's usage, with that of the rounds that are under way."""
    return sum((each.usage for each in activities if each.is_in_round(run)), run.usage)
