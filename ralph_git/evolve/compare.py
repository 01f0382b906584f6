"""Comparing two candidates on the same tasks. --json prints a Comparison as it is."""

from math import ceil, comb, log2

from msgspec import Struct, field, structs

from ralph_git.evolve.budget import OutOfBudget
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.evaluator import Evaluator
from ralph_git.evolve.rollout import RolloutResult, mean_score, work_score
from ralph_git.model.task import Task

MAX_CHANCE = 0.05  # that luck alone does as well, for a win to count
MIN_TEST_TASKS = ceil(-log2(MAX_CHANCE))  # with fewer, luck wins them all more often than that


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
    undecided: bool = False  # it is ahead by what may be luck, or its test was not finished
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
        return Comparison(undecided=True, reason=f"{spent} ran out before the test could tell")
    # Without the tokens: a shorter text saves a few on every task, and would win them all.
    gains = [work_score(b) - work_score(a) for a, b in zip(old_results, new_results, strict=True)]
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    before, after, chance = _totals(old_results), _totals(new_results), _sign_test(wins, losses)
    result = Comparison(
        tasks=len(tasks), before=before, after=after, wins=wins, losses=losses, chance=chance
    )
    if after.passed < before.passed or round(sum(gains), 6) <= 0:
        return structs.replace(result, reason="it did no better on the test tasks")
    if chance > MAX_CHANCE:
        reason = f"it is ahead, but luck alone would do as well over {MAX_CHANCE:.0%} of the time"
        return structs.replace(result, undecided=True, reason=reason)
    return structs.replace(result, improved=True)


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
