"""One budget for a whole search, in rollouts, tokens and cost.

Cached results are charged as if they had run. So a restarted search replays to where it stopped,
and ends where it would have.
"""

from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from ralph_git.model.session import Usage


class OutOfBudget(Exception):
    """The search cannot afford its next step. The argument is the flag that sets the limit."""


class BudgetShare(NamedTuple):
    tokens: int
    cost: float  # 0 for no limit


@dataclass
class SearchBudget:
    max_rollouts: int
    max_tokens: int
    max_cost: float
    reserved: int = 0  # rollouts kept for the final test, along with their likely usage
    rollouts: int = 0
    usage: Usage = field(default_factory=Usage)
    stopped_by: str = ""
    _sessions: list[Usage] = field(default_factory=list)

    def share(self, sessions: int, are_rollouts: bool) -> BudgetShare:
        """Return what each of these sessions may use, or raise OutOfBudget if they may not fit."""
        if are_rollouts and self.rollouts + sessions > self.max_rollouts - self.reserved:
            raise self.exhausted("--max-rollouts")
        tokens = self._share_of(self.max_tokens, [each.tokens for each in self._sessions], sessions)
        if tokens < 1:
            raise self.exhausted("--max-tokens")
        cost = self._share_of(self.max_cost, [each.cost for each in self._sessions], sessions)
        if self.max_cost and not cost:
            raise self.exhausted("--max-cost")
        return BudgetShare(int(tokens), round(cost, 6))

    def _share_of(self, limit: float, spent: list[float], sessions: int) -> float:
        mean, largest = (fmean(spent), max(spent)) if spent else (0, 0)
        left = limit - sum(spent) - self.reserved * mean * 1.25
        return left / sessions if left > (sessions - 1) * mean + largest else 0

    def exhausted(self, flag: str) -> OutOfBudget:
        self.stopped_by = flag
        return OutOfBudget(flag)

    def charge(self, usage: Usage, is_rollout: bool) -> None:
        self.usage += usage
        self.rollouts += is_rollout
        self._sessions += [usage] if usage.tokens else []
