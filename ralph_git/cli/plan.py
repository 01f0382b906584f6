"""`ralph plan`: having an agent write the plan."""

from typing import Any

import click

from ralph_git.cli import options
from ralph_git.cli.common import echo
from ralph_git.events import EventBus
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.task import Task
from ralph_git.report.console import Console
from ralph_git.runner.plan import write_plan


@click.command(cls=options.SettingsCommand)
@click.argument("goal", required=False)
def plan(goal: str | None, **flags: Any) -> None:
    """Have an agent read the project and write PRD.md (or --prd FILE) for GOAL or PROMPT.md.

    It uses --plan-model, or else --model. Read and correct the plan, then start the run.
    """
    (project, overrides), console = options.project_and_overrides(flags), Console()
    task = Task(directory=str(project.directory), goal=goal, overrides=overrides, new=True)
    with cancel_on_signals() as cancel:
        file, text = write_plan(task, EventBus(console), cancel)
    echo(text)
    start = f"ralph run GOAL --prd {file.name}" if goal else "ralph run"
    console.say(f"wrote {file}. Correct it if need be, then: {start}")
