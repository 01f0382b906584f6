"""One budget for a whole search, in rollouts, tokens and cost.

What comes from the cache is charged as if it had run. So a search that is started again replays to
the point where it stood, and ends where it would have.
"""

from dataclasses import dataclass, field
from statistics import fmean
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
    reserved: int = 0  # rollouts for the final test, with what they will likely spend
    rollouts: int = 0
    usage: Usage = field(default_factory=Usage)
    stopped_by: str = ""
    _sessions: list[Usage] = field(default_factory=list)

    def share(self, sessions: int, are_rollouts: bool) -> Share:
        """What each of these may spend. They do not start unless they are likely to fit."""
        if are_rollouts and self.rollouts + sessions > self.max_rollouts - self.reserved:
            raise self.stop("--max-rollouts")
        tokens = self._part(self.max_tokens, [each.tokens for each in self._sessions], sessions)
        if tokens < 1:
            raise self.stop("--max-tokens")
        cost = self._part(self.max_cost, [each.cost for each in self._sessions], sessions)
        if self.max_cost and not cost:
            raise self.stop("--max-cost")
        return Share(int(tokens), round(cost, 6))

    def _part(self, limit: float, spent: list[float], sessions: int) -> float:
        usual, dearest = (fmean(spent), max(spent)) if spent else (0, 0)
        left = limit - sum(spent) - self.reserved * usual * 1.25
        return left / sessions if left > (sessions - 1) * usual + dearest else 0

    def stop(self, flag: str) -> OutOfBudget:
        self.stopped_by = flag
        return OutOfBudget(flag)

    def charge(self, usage: Usage, is_rollout: bool) -> None:
        self.usage += usage
        self.rollouts += is_rollout
        self._sessions += [usage] if usage.tokens else []
