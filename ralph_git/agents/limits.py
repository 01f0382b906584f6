"""Which agents are at a rate or usage limit."""

from typing import Protocol

from ralph_git.errors import Warn
from ralph_git.model.session import Failure

_SAME_WAIT = 60.0  # seconds


class Limits(Protocol):
    """Until when each agent is at a limit. Jobs that run side by side share this."""

    by_agent: dict[str, Failure]

    def add(self, agent: str, limit: Failure, announcement: str) -> None: ...


class LocalLimits:
    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self.by_agent: dict[str, Failure] = {}

    def add(self, agent: str, limit: Failure, announcement: str) -> None:
        """Record a limit, and announce it unless it is about the same as one that has begun."""
        known = self.by_agent.get(agent)
        left = known.seconds_left if known else 0
        if announcement and (not left or limit.seconds_left > left + _SAME_WAIT):
            self._warn(announcement)
        if limit.seconds_left > left:
            self.by_agent[agent] = limit
