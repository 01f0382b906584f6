"""A run's limits on tokens, cost and time, with or without what is kept back for a review."""

from typing import NamedTuple

from ralph_git.config.settings import Settings
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.units import format_count, format_duration

# What a review is given, unless that is more than a share of the limit.
_TOKENS, _DOLLARS, _SECONDS = 300_000, 5.0, 1200.0
_MAX_SHARE = 0.2


class Allowance(NamedTuple):
    settings: Settings
    keeps_back: bool = False

    @property
    def cost(self) -> float:
        return self._less(self.settings.max_cost, _DOLLARS)

    def exceeded(self, usage: Usage, seconds: float) -> str:
        """Return which limit is reached, or an empty string."""
        settings = self.settings
        if self.keeps_back and (reason := Allowance(settings).exceeded(usage, seconds)):
            return reason
        rest = ", but for what is kept back for a review" if self.keeps_back else ""
        if usage.tokens >= self._less(settings.max_tokens, _TOKENS):
            return f"--max-tokens {format_count(settings.max_tokens)} is spent{rest}"
        if settings.max_cost and usage.cost >= self.cost:
            return f"--max-cost ${settings.max_cost:g} is spent{rest}"
        if settings.max_time and seconds >= self._less(settings.max_time, _SECONDS):
            return f"--max-time {format_duration(settings.max_time)} is up{rest}"
        return ""

    def _less(self, limit: float, for_review: float) -> float:
        return limit - min(for_review, limit * _MAX_SHARE) if self.keeps_back else limit


def for_rounds(run: Run) -> Allowance:
    return Allowance(run.settings, keeps_back=run.reviews_left > 0)
