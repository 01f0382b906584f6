"""What both searches share: their setting, the record of candidates and the final test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import structs

from ralph_git.evolve.candidate import Candidate, fingerprint
from ralph_git.evolve.evaluator import Evaluator
from ralph_git.evolve.outcome import Outcome, compare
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

    def conclude(self, best: Candidate) -> Outcome:
        """The test set is used here, once, and decides nothing about which candidate is best."""
        repo, budget = self.evaluator.repo, self.evaluator.budget
        budget.reserved = 0
        if best == self.start:
            until = f" before {budget.stopped_by} ran out" if budget.stopped_by else ""
            return Outcome(reason=f"no candidate beat the present one on validation{until}")
        outcome = compare(self.evaluator, self.start, best, self.splits.test)
        if outcome.before and outcome.after:
            scores = f"test {outcome.before.score:.3f} -> {outcome.after.score:.3f}"
            self.record(best, [], "The best on validation", scores)
        old, new = (experiments.as_tree(repo, side) for side in (self.start, best))
        ref = experiments.CANDIDATES + fingerprint(best)
        return structs.replace(outcome, candidate=ref, diff=trees.diff(repo, old, new))
