"""What both searches share: their setting, the record of candidates, and the final test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb
from typing import Any

from ralph_git.evolve.budget import OutOfBudget
from ralph_git.evolve.candidate import Candidate, fingerprint
from ralph_git.evolve.evaluator import Evaluator, Task, mean_score, score
from ralph_git.evolve.rollout import Result
from ralph_git.evolve.tasks import Splits
from ralph_git.history import experiments, trees

MINIBATCH = 3


@dataclass(frozen=True)
class Search:
    evaluator: Evaluator
    splits: Splits
    start: Candidate
    seed: int
    say: Callable[[str], None]

    @property
    def name(self) -> str:
        """The same for the same command, and so for a search that goes on."""
        evaluator = self.evaluator
        agent = [evaluator.agent[key] for key in ("agent.name", "agent.command", "agent.model")]
        tasks = [[task.goal, task.tree] for split in self.splits for task in split]
        return fingerprint([self.start, tasks, agent, evaluator.reflect_model])[:8]

    def record(
        self, candidate: Candidate, parents: Sequence[Candidate], idea: str, verdict: str
    ) -> None:
        repo, names = self.evaluator.repo, [fingerprint(parent) for parent in parents]
        name = fingerprint(candidate)
        commit = experiments.record_candidate(repo, name, candidate, names, f"{idea}\n")
        experiments.add_score(repo, commit, f"search {self.name}: {verdict}")
        self.say(f"{name[:8]}  {idea.partition(chr(10))[0]}: {verdict}")

    def conclude(self, best: Candidate) -> dict[str, Any]:
        """The test set is used here, once, and decides nothing about which candidate is best."""
        self.evaluator.budget.reserved = 0
        if best == self.start:
            return {"improved": False, "reason": "no candidate beat the present one on validation"}
        outcome = compare(self.evaluator, self.start, best, self.splits.test)
        if "after" in outcome:
            scores = f"test {outcome['before']['score']:.3f} -> {outcome['after']['score']:.3f}"
            self.record(best, [], "The best on validation", scores)
        return outcome


def compare(
    evaluator: Evaluator, old: Candidate, new: Candidate, tasks: list[Task]
) -> dict[str, Any]:
    repo = evaluator.repo
    sides = [trees.edit(repo, repo.empty_tree, experiments.as_files(repo, c)) for c in (old, new)]
    facts = {
        "candidate": experiments.CANDIDATES + fingerprint(new),
        "diff": trees.diff(repo, *sides),
    }
    try:
        before, after = evaluator.run(old, tasks), evaluator.run(new, tasks)
    except OutOfBudget as spent:
        return facts | {"improved": False, "reason": f"{spent} ran out before the test could tell"}
    gains = [score(now) - score(then) for then, now in zip(before, after, strict=True)]
    wins, losses = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    sides_shown = {"before": _side(before), "after": _side(after)}
    passed = [side["passed"] for side in sides_shown.values()]
    improved = mean_score(after) > mean_score(before) and passed[1] >= passed[0]
    return (
        facts
        | sides_shown
        | {
            "improved": improved,
            "reason": "" if improved else "it did no better on the test tasks",
            "tasks": len(tasks),
            "wins": wins,
            "losses": losses,
            "chance": _sign_test(wins, losses),
        }
    )


def _side(results: list[Result]) -> dict[str, float]:
    return {
        "score": mean_score(results),
        "passed": sum(result.verified for result in results),
        "rounds": sum(result.rounds for result in results),
        "tokens": sum(result.usage.tokens for result in results),
    }


def _sign_test(wins: int, losses: int) -> float:
    """How often a coin would win at least this many of the tasks that were not ties."""
    tosses = wins + losses
    return sum(comb(tosses, heads) for heads in range(wins, tosses + 1)) / (1 << tosses)
