"""Comparing two candidates on the same tasks. --json prints a Comparison as it is."""

from math import comb

from msgspec import Struct, field

from ralph_git.evolve.budget import OutOfBudget
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.evaluator import Evaluator
from ralph_git.evolve.rollout import RolloutResult, mean_score, score
from ralph_git.model.task import Task


class Totals(Struct):
    score: float
    passed: int
    rounds: int
    tokens: int


class Forecast(Struct):
    rollouts: int
    rounds: int
    tokens: int
    cost_usd: float | None
    tokens_per_past_round: int | None


class Comparison(Struct):
    improved: bool = False
    reason: str = ""
    tasks: int = 0  # how many the two candidates were compared on
    before: Totals | None = None
    after: Totals | None = None
    wins: int = 0
    losses: int = 0
    chance: float | None = None
    candidate: str | None = None
    diff: str = ""
    applied: list[str] = field(default_factory=list)
    splits: dict[str, list[str]] | None = None
    at_most: Forecast | None = None
    rollouts: int = 0
    new_rollouts: int = 0
    tokens: int = 0
    cost_usd: float | None = None
    stopped_by: str = ""


def compare(evaluator: Evaluator, old: Candidate, new: Candidate, tasks: list[Task]) -> Comparison:
    try:
        old_results, new_results = evaluator.run(old, tasks), evaluator.run(new, tasks)
    except OutOfBudget as spent:
        return Comparison(reason=f"{spent} ran out before the test could tell")
    gains = [score(b) - score(a) for a, b in zip(old_results, new_results, strict=True)]
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    before, after = _totals(old_results), _totals(new_results)
    improved = after.score > before.score and after.passed >= before.passed
    reason = "" if improved else "it did no better on the test tasks"
    return Comparison(
        improved, reason, len(tasks), before, after, wins, losses, _sign_test(wins, losses)
    )


def _totals(results: list[RolloutResult]) -> Totals:
    return Totals(
        score=mean_score(results),
        passed=sum(result.verified for result in results),
        rounds=sum(result.rounds for result in results),
        tokens=sum(result.usage.tokens for result in results),
    )


def _sign_test(wins: int, losses: int) -> float:
    """Return the chance that a fair coin wins at least as many of the tasks that are not ties."""
    tosses = wins + losses
    return sum(comb(tosses, heads) for heads in range(wins, tosses + 1)) / (1 << tosses)
