"""What the searches for instructions and for skills share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec import structs

from ralph_git.evolve.candidate import CANDIDATES, Candidate, as_tree, fingerprint, record_candidate
from ralph_git.evolve.compare import Comparison, compare
from ralph_git.evolve.dataset import Splits
from ralph_git.evolve.evaluator import Evaluator
from ralph_git.git import trees

MINIBATCH = 3


@dataclass(frozen=True)
class Search:
    evaluator: Evaluator
    splits: Splits
    start: Candidate
    seed: int
    log: Callable[[str], None]

    @property
    def name(self) -> str:
        """An id that is the same for the same command, so a restarted search reuses its cache."""
        evaluator = self.evaluator
        agent = [
            evaluator.agent_settings[key] for key in ("agent.name", "agent.command", "agent.model")
        ]
        tasks = [[task.goal, task.base] for split in self.splits for task in split]
        return fingerprint([self.start, tasks, agent, evaluator.reflect_model])[:8]

    def record(
        self, candidate: Candidate, parents: Sequence[Candidate], idea: str, status: str
    ) -> None:
        score = f"search {self.name}: {status}"
        commit = record_candidate(self.evaluator.repo, candidate, parents, f"{idea}\n", score)
        self.log(f"{commit[:8]}  {idea.partition(chr(10))[0]}: {status}")

    def log_nothing_to_learn(self) -> None:
        if not self.evaluator.budget.stopped_by:
            self.log("the training tasks that were tried were done at once: nothing to learn from")

    def final_test(self, best: Candidate) -> Comparison:
        """Compare the best candidate with the first on the test tasks, which nothing else uses."""
        repo, budget = self.evaluator.repo, self.evaluator.budget
        budget.reserved = 0
        if best == self.start:
            until = f" before {budget.stopped_by} ran out" if budget.stopped_by else ""
            return Comparison(reason=f"found no candidate that wins on validation{until}")
        result = compare(self.evaluator, self.start, best, self.splits.test)
        if result.before and result.after:
            scores = f"test {result.before.score:.3f} -> {result.after.score:.3f}"
            self.record(best, [], "The best on validation", scores)
        old, new = (as_tree(repo, side) for side in (self.start, best))
        ref = CANDIDATES + fingerprint(best)
        return structs.replace(result, candidate=ref, diff=trees.diff(repo, old, new))
