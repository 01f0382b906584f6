"""Setting a search up: where it runs, what it may spend, and on which tasks."""

import importlib.util
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ralph_git import config
from ralph_git.agents import bubblewrap, registry
from ralph_git.agents.command import Command
from ralph_git.errors import Refusal
from ralph_git.evolve import tasks
from ralph_git.evolve.budget import Budget
from ralph_git.evolve.evaluator import Evaluator, Task
from ralph_git.history import linked
from ralph_git.settings import Layer, Settings, as_layer
from ralph_git.start import equip
from ralph_git.start.request import Project

ROUNDS = 5  # for each rollout, unless -n says otherwise
_SENT_TO_A_CLUSTER = 16  # at once, unless --jobs is higher
_HOW_ROLLOUTS_RUN = (
    *("agent.name", "agent.command", "agent.args", "agent.model", "loop.maxRounds", "sandbox."),
    *("budget.roundTimeout", "budget.idleTimeout", "budget.maxWait"),
)


@dataclass(frozen=True)
class Plan:
    """What the command line asked for."""

    given: Layer
    from_runs: bool
    from_commits: bool
    max_commits: int
    task_file: Path | None
    max_rollouts: int
    reflect_model: str
    jobs: int
    scheduler: str


def settings_for(project: Project, plan: Plan) -> Settings:
    settings = config.load(
        project.directory, {"loop.maxRounds": ROUNDS, "loop.minRounds": 0}, plan.given
    )
    if not (settings.agent_cmd or (plan.scheduler and settings.agent)):
        settings = replace(settings, agent=registry.choose(settings, project.directory).name)
    if settings.sandbox_cmd or settings.sandbox == "none":
        return replace(settings, sandbox="" if settings.sandbox_cmd else "none")
    if not plan.scheduler and (trouble := bubblewrap.trouble()):
        raise Refusal(
            f"without the sandbox a rollout could read the answer, and {trouble}.",
            f"{bubblewrap.CURE} To go on all the same: --sandbox none",
        )
    repo = project.repo
    answers = (
        repo.top,
        repo.common_dir,
        *linked.every_work_tree(repo),
        linked.state_directory(),
    )
    return replace(settings, sandbox="bwrap", hide=(*settings.hide, *map(str, answers)))


@contextmanager
def evaluator(
    project: Project, plan: Plan, settings: Settings, on_result: Callable[[], None]
) -> Iterator[Evaluator]:
    how = {
        key: value for key, value in as_layer(settings).items() if key.startswith(_HOW_ROLLOUTS_RUN)
    }
    budget = Budget(plan.max_rollouts, settings.max_tokens, settings.max_cost)
    at_once = max(plan.jobs, _SENT_TO_A_CLUSTER) if plan.scheduler else plan.jobs
    with _cluster(plan.scheduler) if plan.scheduler else _threads(plan.jobs) as executor:
        yield Evaluator(project.repo, how, plan.reflect_model, budget, executor, at_once, on_result)


def gather(project: Project, plan: Plan, settings: Settings, evaluator: Evaluator) -> list[Task]:
    found: list[Task] = []
    if plan.task_file:
        found += tasks.from_file(project, settings, plan.task_file)
    if plan.from_commits:
        found += tasks.from_commits(project, settings, evaluator, plan.max_commits)
    if plan.from_runs or not (plan.task_file or plan.from_commits):
        found += tasks.from_runs(project, settings)
    return tasks.distinct(found)


def doubts(settings: Settings) -> Iterator[str]:
    if settings.sandbox != "bwrap":
        yield "without bubblewrap, nothing hides this repository and its answers from a rollout"
    if doubt := equip.price_doubt(registry.AGENTS.get(settings.agent, Command), settings):
        yield doubt


def require(module: str, extra: str) -> None:
    if not importlib.util.find_spec(module):
        raise Refusal(
            f"this needs the package {module}, which the plain loop does without.",
            f"In ralph-git's clone: pipx install --force '.[{extra}]' (or uv tool install), "
            f"or for ralph.sh: .venv/bin/pip install '{module}' -c requirements-dev.lock",
        )


@contextmanager
def _threads(jobs: int) -> Iterator[Executor]:
    executor = ThreadPoolExecutor(jobs)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    require("distributed", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise Refusal(
            f"no Dask scheduler answers at {address}: {error}", "Start one: dask scheduler"
        ) from None
    with client:
        yield client.get_executor(pure=False)  # or Dask would take equal calls for one
