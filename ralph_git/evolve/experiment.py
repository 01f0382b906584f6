"""Setting up an experiment, and running it as a search or as a measurement of one skill."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph_git.agents import registry
from ralph_git.config.load import load_settings
from ralph_git.config.settings import Layer, Settings, as_layer
from ralph_git.errors import RalphError, Warn
from ralph_git.evolve import dataset
from ralph_git.evolve.budget import SearchBudget
from ralph_git.evolve.candidate import Candidate, adopt, read_candidate, read_folder, with_skill
from ralph_git.evolve.compare import MIN_TEST_TASKS, Comparison, Forecast, compare
from ralph_git.evolve.evaluator import Evaluator
from ralph_git.evolve.search import MINIBATCH, Search
from ralph_git.git import worktrees
from ralph_git.history import runs
from ralph_git.memory.instructions import SKILLS, parse_skill
from ralph_git.model.task import Task
from ralph_git.runner.agent_preflight import price_warning
from ralph_git.runner.project import Project
from ralph_git.sandbox import bubblewrap
from ralph_git.text import plural, read_text
from ralph_git.workers.executors import open_executor

DEFAULT_ROUNDS = 5  # for each rollout, unless -n is given
_IN_FLIGHT_ON_DASK = 16  # unless --jobs is higher
_AGENT_SETTINGS = (
    *(
        "agent.name",
        "agent.command",
        "agent.args",
        "agent.model",
        "agent.review",
        "loop.maxRounds",
        "sandbox.",
    ),
    *("budget.roundTimeout", "budget.idleTimeout", "budget.maxWait"),
)


class ExperimentOptions(NamedTuple):
    """The flags that `ralph evolve` and `ralph skills` share."""

    overrides: Layer
    from_runs: bool
    from_commits: bool
    max_commits: int
    task_file: Path | None
    max_rollouts: int
    jobs: int
    scheduler: str
    dry_run: bool
    reflect_model: str = ""


class Experiment(NamedTuple):
    project: Project
    evaluator: Evaluator
    tasks: list[Task]
    log: Callable[[str], None]
    dry_run: bool


@contextmanager
def open_experiment(
    project: Project,
    options: ExperimentOptions,
    log: Callable[[str], None],
    on_result: Callable[[SearchBudget], None],
) -> Iterator[Experiment]:
    settings = _rollout_settings(project, options)
    for warning in _warnings(settings):
        log(f"warning: {warning}")
    agent = {k: value for k, value in as_layer(settings).items() if k.startswith(_AGENT_SETTINGS)}
    budget = SearchBudget(options.max_rollouts, settings.max_tokens, settings.max_cost)
    in_flight = max(options.jobs, _IN_FLIGHT_ON_DASK) if options.scheduler else options.jobs
    with open_executor(options.jobs, options.scheduler) as executor:
        evaluator = Evaluator(
            project.repo, agent, options.reflect_model, budget, executor, in_flight, on_result
        )
        tasks = _gather_tasks(project, options, settings, evaluator, log)
        yield Experiment(project, evaluator, tasks, log, options.dry_run)


def run_search(
    experiment: Experiment,
    find_best: Callable[[Search], Candidate],
    seed: int,
    apply: bool,
    force: bool,
) -> Comparison:
    splits, budget = dataset.split(experiment.tasks, seed), experiment.evaluator.budget
    _warn_of_too_few_tasks(experiment, dataset.MIN_TASKS_TO_DECIDE)
    budget.reserved = 2 * len(splits.test)
    _refuse_small_budget(experiment, budget.reserved + 2 * len(splits.validation) + 2 * MINIBATCH)
    names = {name: [task.name for task in split] for name, split in splits._asdict().items()}
    if experiment.dry_run:
        forecast = _forecast(experiment, budget.max_rollouts)
        return _with_usage(experiment, Comparison(splits=names, at_most=forecast))
    directory = experiment.project.directory
    search = Search(experiment.evaluator, splits, read_candidate(directory), seed, experiment.log)
    best = find_best(search)
    result = search.final_test(best)
    may_adopt = result.improved or (force and result.undecided)
    applied = adopt(directory, search.start, best) if apply and may_adopt else []
    return _with_usage(experiment, structs.replace(result, splits=names, applied=applied))


def measure_skill(experiment: Experiment, skill: str) -> Comparison:
    """Run all tasks without a skill and with it. `skill` is a name or a folder."""
    directory, tasks = experiment.project.directory, experiment.tasks
    folder = (own if (own := directory / SKILLS / skill).is_dir() else Path(skill)).resolve()
    if not folder.is_dir():
        raise RalphError(
            f"there is no skill {skill}.", "See `ralph skills list`, or give its folder."
        )
    parse_skill(read_text(folder / "SKILL.md"), folder.name)
    if not tasks:
        raise RalphError("there are no tasks.", "Add --from-commits or --tasks FILE.")
    _warn_of_too_few_tasks(experiment, MIN_TEST_TASKS)
    _refuse_small_budget(experiment, 2 * len(tasks))
    if experiment.dry_run:
        return _with_usage(experiment, Comparison(at_most=_forecast(experiment, 2 * len(tasks))))
    without = with_skill(read_candidate(directory), folder.name, {})
    with_it = with_skill(without, folder.name, read_folder(folder))
    return _with_usage(experiment, compare(experiment.evaluator, without, with_it, tasks))


def _rollout_settings(project: Project, options: ExperimentOptions) -> Settings:
    """Load the settings, with a sandbox that hides this repository from the rollouts."""
    defaults = {"loop.maxRounds": DEFAULT_ROUNDS, "loop.minRounds": 0}
    settings = load_settings(project.directory, defaults, options.overrides)
    settings = replace(settings, fallback_agent="")  # scores of two agents cannot be compared
    settings = replace(settings, review=bool(options.overrides.get("agent.review")))
    if not (settings.agent_cmd or (options.scheduler and settings.agent)):
        settings = registry.choose_agent(settings, project.directory)
    if settings.sandbox_cmd or settings.sandbox == "none":
        return replace(settings, sandbox="" if settings.sandbox_cmd else "none")
    if not options.scheduler and (reason := bubblewrap.unavailable_reason()):
        raise RalphError(
            f"without the sandbox a rollout could read the answer, and {reason}.",
            f"{bubblewrap.INSTALL_HINT} To run anyway: --sandbox none",
        )
    repo = project.repo
    trees = (*worktrees.paths(repo), *worktrees.roots(), worktrees.state_directory())
    hidden = (repo.top, repo.common_dir, *trees)
    return replace(settings, sandbox="bwrap", hide=(*settings.hide, *map(str, hidden)))


def _warnings(settings: Settings) -> Iterator[str]:
    if settings.sandbox != "bwrap":
        yield "without bubblewrap, nothing hides this repository and its answers from a rollout"
    if warning := price_warning(settings):
        yield warning


def _gather_tasks(
    project: Project,
    options: ExperimentOptions,
    settings: Settings,
    evaluator: Evaluator,
    log: Warn,
) -> list[Task]:
    found: list[Task] = []
    if options.task_file:
        found += dataset.from_file(project, settings, options.task_file)
    if options.from_commits:
        found += dataset.from_commits(project, settings, evaluator, options.max_commits, log)
    if options.from_runs or not (options.task_file or options.from_commits):
        found += dataset.from_runs(project, settings)
    return dataset.distinct(found)


def _warn_of_too_few_tasks(experiment: Experiment, needed: int) -> None:
    if len(experiment.tasks) < needed:
        experiment.log(
            f"warning: with {plural(len(experiment.tasks), 'task')}, any win could be luck, so the "
            f"result is undecided at best. Deciding takes {needed} tasks. {dataset.MORE_TASKS_HINT}"
        )


def _refuse_small_budget(experiment: Experiment, needed: int) -> None:
    if experiment.evaluator.budget.max_rollouts < needed:
        raise RalphError(
            f"with {len(experiment.tasks)} tasks, scoring one candidate takes {needed} rollouts.",
            f"Give at least --max-rollouts {needed}, or use fewer tasks.",
        )


def _forecast(experiment: Experiment, rollouts: int) -> Forecast:
    budget, cap = experiment.evaluator.budget, experiment.evaluator.agent_settings["loop.maxRounds"]
    past_runs = runs.newest_first(experiment.project.repo)
    past = [round.usage.tokens for run in past_runs for round in run.rounds]
    mean = sum(past) // len(past) if past else None
    return Forecast(rollouts, rollouts * cap, budget.max_tokens, budget.max_cost or None, mean)


def _with_usage(experiment: Experiment, result: Comparison) -> Comparison:
    budget = experiment.evaluator.budget
    return structs.replace(
        result,
        rollouts=budget.rollouts,
        new_rollouts=experiment.evaluator.new_rollouts,
        tokens=budget.usage.tokens,
        cost_usd=budget.usage.cost_usd,
        stopped_by=budget.stopped_by,
    )
