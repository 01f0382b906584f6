"""ralph evolve and ralph skills."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any

import click
import msgspec
from rich.console import Console as Terminal
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from ralph_git import guidance, templates
from ralph_git.cli import options
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.evolve import lab, study
from ralph_git.evolve.candidate import Candidate
from ralph_git.evolve.outcome import Outcome
from ralph_git.evolve.search import Search
from ralph_git.evolve.skills import distill as distill_skills
from ralph_git.evolve.study import Bench
from ralph_git.report import words
from ralph_git.start.request import locate
from ralph_git.text import plain

Command = Callable[..., None]
_SETTINGS = (
    *("agent", "agent_cmd", "agent_args", "model", "max_iterations", "verify", "setup"),
    *("max_tokens", "max_cost", "max_wait", "round_timeout", "verify_timeout"),
    *("sandbox", "sandbox_cmd", "no_network", "writable", "hide"),
)
_COUNT = click.IntRange(min=1)


class Experiment(options.WithSettings):
    taken = _SETTINGS
    first = ()
    defaults = MappingProxyType({"max_iterations": lab.ROUNDS})


def measuring(command: Command) -> Command:
    shared = [
        click.option("--from-runs", is_flag=True, help="Tasks from past runs; the default source."),
        click.option(
            "--from-commits", is_flag=True, help="Tasks from commits that made tests pass."
        ),
        click.option(
            "--max-commits", type=_COUNT, default=50, metavar="N", help="To look at. [50]"
        ),
        click.option(
            "--tasks", "task_file", type=Path, metavar="FILE", help="Tasks in JSON or YAML."
        ),
        click.option("--max-rollouts", type=_COUNT, default=100, metavar="N", help="In all. [100]"),
        click.option("--jobs", type=_COUNT, default=1, metavar="N", help="Rollouts at once. [1]"),
        click.option("--scheduler", default="", metavar="ADDRESS", help="Run them on Dask."),
        click.option("--dry-run", is_flag=True, help="Say what it could cost, and spend nothing."),
        json_option,
    ]
    for option in reversed(shared):
        command = option(command)
    return command


def searching(command: Command) -> Command:
    own = [
        click.option(
            "--reflect-model", default="", metavar="NAME", help="Reads the failures. [--model]"
        ),
        click.option(
            "--seed", type=int, default=0, metavar="N", help="For splits and batches. [0]"
        ),
        click.option(
            "--apply", is_flag=True, help="Adopt the result, if it wins on the test tasks."
        ),
    ]
    for option in reversed(own):
        command = option(command)
    return measuring(command)


@click.command(cls=Experiment)
@searching
def evolve(**flags: Any) -> None:
    """Improve the round's instructions from failed trajectories (GEPA). The model stays frozen, and
    so do goal and gate. --max-tokens and --max-cost are for the whole search, and -n for
    each rollout.

    \b
    Example:
      ralph evolve --from-commits --verify "pytest -q" --dry-run
    """
    lab.require("gepa", "evolve")
    from ralph_git.evolve.prompts import evolve as evolve_prompts

    _search(flags, evolve_prompts)


@click.group()
def skills() -> None:
    """Distil skills from failed runs, list them, and measure them."""


@skills.command(cls=Experiment)
@click.option("--iterations", type=_COUNT, default=8, metavar="N", help="Ideas to try. [8]")
@searching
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
        if isinstance(skill, guidance.Skill)
        else {"name": name, "valid": False, "description": str(skill).partition("\n")[0]}
        for name, skill in guidance.skills(locate(Path.cwd()).directory).items()
    ]
    if as_json:
        echo_json(rows)
    else:
        echo([f"{row['name']}: {row['description']}" for row in rows] or ["No skills yet."])


@skills.command(cls=Experiment)
@click.argument("skill")
@measuring
def test(skill: str, **flags: Any) -> None:
    """Measure a skill, by name or by its folder's path, on all tasks: without it and with it."""
    with _bench(flags) as bench:
        outcome = study.measure(bench, skill)
    _show(outcome, bench, flags)


def _search(flags: dict[str, Any], find_best: Callable[[Search], Candidate]) -> None:
    with _bench(flags) as bench:
        outcome = study.search(bench, find_best, flags["seed"], flags["apply"])
    _show(outcome, bench, flags)


@contextmanager
def _bench(flags: dict[str, Any]) -> Iterator[Bench]:
    project = locate(Path.cwd())
    asked: dict[str, Any] = {name: flags.get(name, "") for name in lab.Plan.__dataclass_fields__}
    asked["given"] = project.anchored(options.given(flags), Path.cwd())
    plan = lab.Plan(**asked)
    settings, terminal = lab.settings_for(project, plan), Terminal(stderr=True, highlight=False)
    columns = (BarColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    progress = Progress(
        *columns, console=terminal, transient=True, disable=not terminal.is_terminal
    )
    bar = progress.add_task("finding tasks", total=plan.max_rollouts)

    def advance() -> None:
        budget = evaluator.budget
        spent = f"{budget.rollouts} of {budget.max_rollouts} rollouts, {words.tokens(budget.usage)}"
        progress.update(bar, completed=budget.rollouts, description=spent)

    def say(text: str) -> None:
        terminal.print(f"[ralph] {plain(text)}", markup=False, emoji=False, soft_wrap=True)

    for doubt in lab.doubts(settings):
        say(f"warning: {doubt}")
    try:
        with progress, lab.evaluator(project, plan, settings, advance) as evaluator:
            yield Bench(
                project,
                evaluator,
                lab.gather(project, plan, settings, evaluator),
                say,
                flags["dry_run"],
            )
    except KeyboardInterrupt:
        say("interrupted; the same command goes on from its cache")
        sys.exit(130)


def _show(outcome: Outcome, bench: Bench, flags: dict[str, Any]) -> None:
    if flags["as_json"]:
        echo_json(msgspec.to_builtins(outcome))
    else:
        usage = bench.evaluator.budget.usage
        echo(templates.render("evolve/outcome.txt.j2", it=outcome, usage=usage, words=words))
