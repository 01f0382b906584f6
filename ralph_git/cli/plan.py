"""`ralph plan`: having an agent write the plan."""

import os
from pathlib import Path
from typing import Any

import click

from ralph_git.cli import options
from ralph_git.cli.common import echo
from ralph_git.events import EventBus
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.task import Task
from ralph_git.report.console import Console
from ralph_git.runner.plan import write_plan
from ralph_git.runner.project import create_repo_if_empty


@click.command(cls=options.SettingsCommand)
@click.argument("goal", required=False)
def plan(goal: str | None, **flags: Any) -> None:
    """Have an agent read the project and write PRD.md (or --prd FILE) for GOAL or PROMPT.md.

    GOAL is kept in PROMPT.md, and an empty directory becomes a repository. It uses --plan-model,
    or else --model. Read and correct the plan, then start the run.
    """
    console = Console()
    create_repo_if_empty(Path.cwd(), console.say)
    project, overrides = options.project_and_overrides(flags)
    task = Task(directory=str(project.directory), goal=goal, overrides=overrides, new=True)
    with cancel_on_signals() as cancel:
        written = write_plan(task, EventBus(console), cancel)
    echo(written.text)
    names = " and ".join(os.path.relpath(file) for file in written.files)
    console.say(f"wrote {names}. Correct what is wrong there, then: {written.command}")
