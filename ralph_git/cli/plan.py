"""ralph plan and ralph tasks."""

from pathlib import Path
from typing import Any

import click

from ralph_git.cli import options
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.config.load import layer_from_environment, load_settings
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.task import Task
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.report.console import Console
from ralph_git.runner import inputs
from ralph_git.runner.project import find_project
from ralph_git.text import one_line, read_text


@click.command(cls=options.SettingsCommand)
@click.argument("goal", required=False)
def plan(goal: str | None, **flags: Any) -> None:
    """Have an agent read the project and write PRD.md (or --prd FILE) for GOAL or PROMPT.md.

    It uses --plan-model, or else --model. Read and correct the plan, then start the run.
    """
    from ralph_git.runner.plan import write_plan  # `ralph tasks` does not need the runner

    (project, overrides), console = options.project_and_overrides(flags), Console()
    task = Task(directory=str(project.directory), goal=goal, overrides=overrides, new=True)
    with cancel_on_signals() as cancel:
        file, text = write_plan(task, EventBus(console), cancel)
    echo(text)
    start = f"ralph run GOAL --prd {file.name}" if goal else "ralph run"
    console.say(f"wrote {file}. Correct it if need be, then: {start}")


@click.command()
@click.option("--prd", type=click.Path(path_type=Path), envvar="RALPH_PRD", help="The plan file.")
@json_option
def tasks(prd: Path | None, as_json: bool) -> None:
    """Count a plan's tasks, and show which is next."""
    plan = inputs.InputFile(read_text(prd), prd) if prd else _find_plan()
    items = parse_plan(plan.text, plan.file.name if plan.file else "")
    counts = count_items(items)
    if as_json:
        echo_json(counts)
        return
    for item in items:
        note = " (optional)" if item.optional and not item.done else ""
        echo(f"[{'x' if item.done else ' '}] {one_line(item.title)}{note}")
    echo(f"{counts.open} open, {counts.done} done, {counts.optional} optional")
    if counts.next:
        echo(f"next: {counts.next}")


def _find_plan() -> inputs.InputFile:
    project = find_project(Path.cwd())
    settings = load_settings(project.directory, layer_from_environment())
    plan = inputs.read_plan(project, settings)
    if not plan.file and not project.find("PRD.md"):
        raise RalphError("there is no PRD.md or prd.json here.", "Name the plan with --prd FILE.")
    return plan
