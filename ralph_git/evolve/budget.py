"""One budget for a whole search, in rollouts, tokens and cost.

What comes from the cache is charged as if it had run. So a search that is started again replays to
the point where it stood, and ends where it would have.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from ralph_git.rounds import Usage


class OutOfBudget(Exception):
    pass


class Share(NamedTuple):
    tokens: int
    cost: float  # 0 for no limit


@dataclass
class Budget:
    max_rollouts: int
    max_tokens: int
    max_cost: float
    reserved: int = 0  # rollouts, with their part of tokens and cost, for the final test
    rollouts: int = 0
    usage: Usage = field(default_factory=Usage)
    _dearest: Share = field(default_factory=lambda: Share(1, 0))

    def share(self, sessions: int, are_rollouts: bool) -> Share:
        """What each of these may spend. They do not start if the dearest so far would not fit."""
        open_part = 1 - self.reserved / self.max_rollouts
        tokens = int((self.max_tokens * open_part - self.usage.tokens) / sessions)
        cost = (self.max_cost * open_part - self.usage.cost) / sessions
        if are_rollouts and self.rollouts + sessions > self.max_rollouts - self.reserved:
            raise OutOfBudget("--max-rollouts")
        if tokens < self._dearest.tokens:
            raise OutOfBudget("--max-tokens")
        if self.max_cost and cost <= self._dearest.cost:
            raise OutOfBudget("--max-cost")
        return Share(tokens, cost if self.max_cost else 0)

    def charge(self, usage: Usage, is_rollout: bool) -> None:
        self.usage += usage
        self.rollouts += is_rollout
        dearest = self._dearest
        self._dearest = Share(max(dearest.tokens, usage.tokens), max(dearest.cost, usage.cost))
