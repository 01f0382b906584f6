"""What a search or a measurement found. --json prints an Outcome as it is."""

from math import comb

from msgspec import Struct, field

from ralph_git.evolve.budget import OutOfBudget
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.evaluator import Evaluator, Task, mean_score, score
from ralph_git.evolve.rollout import Result


class Side(Struct):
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


class Outcome(Struct):
    improved: bool = False
    reason: str = ""
    tasks: int = 0  # that the two sides were compared on
    before: Side | None = None
    after: Side | None = None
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


def compare(evaluator: Evaluator, old: Candidate, new: Candidate, tasks: list[Task]) -> Outcome:
    try:
        then, now = evaluator.run(old, tasks), evaluator.run(new, tasks)
    except OutOfBudget as spent:
        return Outcome(reason=f"{spent} ran out before the test could tell")
    gains = [score(b) - score(a) for a, b in zip(then, now, strict=True)]
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    before, after = _side(then), _side(now)
    improved = after.score > before.score and after.passed >= before.passed
    reason = "" if improved else "it did no better on the test tasks"
    return Outcome(
        improved, reason, len(tasks), before, after, wins, losses, _sign_test(wins, losses)
    )


def _side(results: list[Result]) -> Side:
    totals = (
        sum(column)
        for column in zip(*((r.verified, r.rounds, r.usage.tokens) for r in results), strict=True)
    )
    return Side(mean_score(results), *totals)


def _sign_test(wins: int, losses: int) -> float:
    """How often a coin would win at least this many of the tasks that were not ties."""
    tosses = wins + losses
    return sum(comb(tosses, heads) for heads in range(wins, tosses + 1)) / (1 << tosses)
