"""ralph evolve and ralph skills."""

import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import Any

import click
from rich.console import Console as Terminal
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ralph_git import templates
from ralph_git.cli import options
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.config.settings import SANDBOX_SETTINGS
from ralph_git.errors import RalphError
from ralph_git.evolve.budget import SearchBudget
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.compare import Comparison
from ralph_git.evolve.experiment import (
    DEFAULT_ROUNDS,
    Experiment,
    ExperimentOptions,
    measure_skill,
    open_experiment,
    run_search,
)
from ralph_git.evolve.search import Search
from ralph_git.evolve.skills import distill as distill_skills
from ralph_git.memory import instructions
from ralph_git.report import format
from ralph_git.runner.project import find_project
from ralph_git.text import plural, sanitize
from ralph_git.workers.executors import require_extra

Command = Callable[..., None]
_SETTINGS = (
    *("agent", "agent_cmd", "agent_args", "model", "review", "max_iterations", "verify", "setup"),
    *("max_tokens", "max_cost", "max_wait", "round_timeout", "verify_timeout"),
    *SANDBOX_SETTINGS,
)
_ARGUMENTS = "ralph.arguments"  # the key in click's `meta` for a command's words, as typed
_COUNT = click.IntRange(min=1)


class ExperimentCommand(options.SettingsCommand):
    settings_offered = _SETTINGS
    listed_first = ()
    defaults = MappingProxyType({"max_iterations": DEFAULT_ROUNDS})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)


def experiment_options(command: Command) -> Command:
    shared = [
        click.option("--from-runs", is_flag=True, help="Tasks from past runs; the default source."),
        click.option(
            "--from-commits", is_flag=True, help="Tasks from commits that made tests pass."
        ),
        click.option(
            "--max-commits", type=_COUNT, default=50, metavar="N", help="Commits to scan. [50]"
        ),
        click.option(
            "--tasks",
            "task_file",
            type=click.Path(path_type=Path),
            metavar="FILE",
            help="Tasks in JSON or YAML.",
        ),
        click.option(
            "--max-rollouts", type=_COUNT, default=100, metavar="N", help="Rollouts allowed. [100]"
        ),
        click.option("--jobs", type=_COUNT, default=1, metavar="N", help="Rollouts at once. [1]"),
        click.option("--scheduler", default="", metavar="ADDRESS", help="Run them on Dask."),
        click.option("--dry-run", is_flag=True, help="Say what it could cost, and spend nothing."),
        json_option,
    ]
    for option in reversed(shared):
        command = option(command)
    return command


def search_options(command: Command) -> Command:
    own = [
        click.option(
            "--reflect-model",
            default="",
            metavar="NAME",
            help="The model that analyses failures. [--model]",
        ),
        click.option(
            "--seed", type=int, default=0, metavar="N", help="For splits and batches. [0]"
        ),
        click.option(
            "--apply", is_flag=True, help="Adopt the result, if its win is unlikely to be luck."
        ),
        click.option("--force", is_flag=True, help="With --apply, also adopt an undecided one."),
    ]
    for option in reversed(own):
        command = option(command)
    return experiment_options(command)


@click.command(cls=ExperimentCommand)
@search_options
def evolve(**flags: Any) -> None:
    """Improve the round's instructions from failed trajectories (GEPA).

    The model, the goal and the gate do not change. --max-tokens and --max-cost are for the whole
    search, and -n for each rollout.

    \b
    Example:
      ralph evolve --from-commits --verify "pytest -q" --dry-run
    """
    require_extra("gepa", "evolve")
    from ralph_git.evolve.prompts import evolve as evolve_prompts

    _search(flags, evolve_prompts)


@click.group()
def skills() -> None:
    """Distil skills from failed runs, list them, and measure them."""


@skills.command(cls=ExperimentCommand)
@click.option("--iterations", type=_COUNT, default=8, metavar="N", help="Ideas to try. [8]")
@search_options
def distill(iterations: int, **flags: Any) -> None:
    """Make or edit skills from failed trajectories, and keep those that win on held-out tasks.
    --max-tokens and --max-cost are for the whole search, and -n for each rollout.
    """
    _search(flags, lambda search: distill_skills(search, iterations))


@skills.command(name="list")
@json_option
def list_skills(as_json: bool) -> None:
    """List the project's skills, and what is wrong with any."""
    rows = [
        {"name": name, "valid": True, "description": skill.description}
        if isinstance(skill, instructions.Skill)
        else {"name": name, "valid": False, "description": skill.first_line}
        for name, skill in instructions.read_skills(find_project(Path.cwd()).directory).items()
    ]
    if as_json:
        echo_json(rows)
    else:
        echo([f"{row['name']}: {row['description']}" for row in rows] or ["No skills yet."])


@skills.command(cls=ExperimentCommand)
@click.argument("skill", type=click.Path(readable=False))
@experiment_options
def test(skill: str, **flags: Any) -> None:
    """Measure a skill, by name or by its folder's path, on all tasks: without it and with it."""
    with _experiment(flags) as experiment:
        result = measure_skill(experiment, skill)
    _show(result, experiment, flags)


def _search(flags: dict[str, Any], find_best: Callable[[Search], Candidate]) -> None:
    if flags["force"] and not flags["apply"]:
        raise RalphError("--force does nothing without --apply.", "Give both, or neither.")
    with _experiment(flags) as experiment:
        result = run_search(experiment, find_best, flags["seed"], flags["apply"], flags["force"])
    _show(result, experiment, flags)


@contextmanager
def _experiment(flags: dict[str, Any]) -> Iterator[Experiment]:
    """Open the experiment, with a progress bar if standard error is a terminal."""
    project, overrides = options.project_and_overrides(
        {name: flags[name] for name in _SETTINGS}  # its --jobs and --scheduler are its own
    )
    fields = {name: flags[name] for name in ExperimentOptions._fields if name in flags}
    terminal = Terminal(stderr=True, highlight=False)
    columns = (BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    progress = Progress(
        *columns, console=terminal, transient=True, disable=not terminal.is_terminal
    )
    bar = progress.add_task("finding tasks", total=flags["max_rollouts"])
    checks = count(1)

    def advance(budget: SearchBudget) -> None:
        used = f"{budget.rollouts} of {budget.max_rollouts} rollouts, {format.tokens(budget.usage)}"
        if not budget.rollouts:
            used = f"finding tasks: {plural(next(checks), 'run')} of the checks"
        progress.update(bar, completed=budget.rollouts, description=used)

    def log(text: str) -> None:
        terminal.print(f"[ralph] {sanitize(text)}", markup=False, emoji=False, soft_wrap=True)

    chosen = ExperimentOptions(overrides, **fields)
    try:
        with progress, open_experiment(project, chosen, log, advance) as experiment:
            yield experiment
    except KeyboardInterrupt:
        log("interrupted; the same command resumes from its cache")
        sys.exit(130)


def _show(result: Comparison, experiment: Experiment, flags: dict[str, Any]) -> None:
    if flags["as_json"]:
        echo_json(result)
        return
    text = templates.render(
        "evolve/comparison.txt.j2",
        result=result,
        usage=experiment.evaluator.budget.usage,
        format=format,
        adopt_command=_adopt_command(result, flags),
    )
    echo(text)


def _adopt_command(result: Comparison, flags: dict[str, Any]) -> str:
    """Return this command with the flags that it lacks. They go first, as it may have a --."""
    context = click.get_current_context()
    missing = [] if flags.get("apply") else ["--apply"]
    if result.undecided:
        missing.append("--force")
    return f"{context.command_path} {shlex.join([*missing, *context.meta[_ARGUMENTS]])}"
