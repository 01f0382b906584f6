"""What can be asked of a bench: to search for a better candidate, or to measure a skill."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph_git import guidance
from ralph_git.errors import Refusal
from ralph_git.evolve import candidate, tasks
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.evaluator import Evaluator, Task
from ralph_git.evolve.outcome import Forecast, Outcome, compare
from ralph_git.evolve.search import MINIBATCH, Search
from ralph_git.history import runs
from ralph_git.start.request import Project
from ralph_git.text import read_text


class Bench(NamedTuple):
    project: Project
    evaluator: Evaluator
    tasks: list[Task]
    say: Callable[[str], None]
    dry_run: bool


def search(
    bench: Bench, find_best: Callable[[Search], Candidate], seed: int, apply: bool
) -> Outcome:
    splits, budget = tasks.split(bench.tasks, seed), bench.evaluator.budget
    budget.reserved = 2 * len(splits.test)
    _refuse_small_budget(bench, budget.reserved + 2 * len(splits.validation) + 2 * MINIBATCH)
    names = {name: [task.name for task in split] for name, split in splits._asdict().items()}
    if bench.dry_run:
        return _with_spending(
            bench, Outcome(splits=names, at_most=_forecast(bench, budget.max_rollouts))
        )
    start = candidate.present(bench.project.directory)
    ongoing = Search(bench.evaluator, splits, start, seed, bench.say)
    outcome = ongoing.conclude(best := find_best(ongoing))
    applied = (
        candidate.adopt(bench.project.directory, start, best) if apply and outcome.improved else []
    )
    return _with_spending(bench, structs.replace(outcome, splits=names, applied=applied))


def measure(bench: Bench, skill: str) -> Outcome:
    own = bench.project.directory / guidance.SKILLS / skill
    folder = (own if own.is_dir() else Path(skill)).resolve()
    if not folder.is_dir():
        raise Refusal(f"there is no skill {skill}.", "See `ralph skills list`, or give its folder.")
    guidance.parse_skill(read_text(folder / "SKILL.md"), folder.name)
    if not bench.tasks:
        raise Refusal("there are no tasks.", "Add --from-commits or --tasks FILE.")
    _refuse_small_budget(bench, needed := 2 * len(bench.tasks))
    if bench.dry_run:
        return _with_spending(bench, Outcome(at_most=_forecast(bench, needed)))
    without = candidate.with_skill(candidate.present(bench.project.directory), folder.name, {})
    with_it = candidate.with_skill(without, folder.name, candidate.read_folder(folder))
    return _with_spending(bench, compare(bench.evaluator, without, with_it, bench.tasks))


def _refuse_small_budget(bench: Bench, needed: int) -> None:
    if bench.evaluator.budget.max_rollouts < needed:
        raise Refusal(
            f"with {len(bench.tasks)} tasks, even one candidate takes {needed} rollouts to judge.",
            f"Give at least --max-rollouts {needed}, or use fewer tasks.",
        )


def _forecast(bench: Bench, rollouts: int) -> Forecast:
    budget, cap = bench.evaluator.budget, bench.evaluator.agent["loop.maxRounds"]
    past = [round.usage.tokens for run in runs.each(bench.project.repo) for round in run.rounds]
    usual = sum(past) // len(past) if past else None
    return Forecast(rollouts, rollouts * cap, budget.max_tokens, budget.max_cost or None, usual)


def _with_spending(bench: Bench, outcome: Outcome) -> Outcome:
    budget = bench.evaluator.budget
    return structs.replace(
        outcome,
        rollouts=budget.rollouts,
        new_rollouts=bench.evaluator.fresh,
        tokens=budget.usage.tokens,
        cost_usd=budget.usage.cost_usd,
        stopped_by=budget.stopped_by,
    )
