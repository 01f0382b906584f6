"""ralph tasks and ralph plan."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import msgspec

from ralph_git import config
from ralph_git.cli import options
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.errors import Refusal
from ralph_git.gate import plans
from ralph_git.report.console import Console
from ralph_git.start import inputs
from ralph_git.start.request import Request, locate
from ralph_git.text import one_line, read_text


@click.command()
@click.option("--prd", type=click.Path(path_type=Path), envvar="RALPH_PRD", help="The plan file.")
@json_option
def tasks(prd: Path | None, as_json: bool) -> None:
    """Count a plan's tasks, and show which is next."""
    plan = inputs.Source(read_text(prd), prd) if prd else _projects_plan()
    found = plans.parse(plan.text, plan.file.name if plan.file else "")
    tally = plans.tally(found)
    if as_json:
        echo_json(msgspec.to_builtins(tally))
        return
    for task in found:
        note = " (optional)" if task.optional and not task.done else ""
        echo(f"[{'x' if task.done else ' '}] {one_line(task.title)}{note}")
    echo(f"{tally.open} open, {tally.done} done, {tally.optional} optional")
    echo([f"next: {tally.next}"] if tally.next else [])


@click.command(cls=options.WithSettings)
@click.argument("goal", required=False)
def plan(goal: str | None, **flags: Any) -> None:
    """Have an agent read the project and write PRD.md (or --prd FILE) for GOAL or PROMPT.md.

    It uses --plan-model, or else --model. Read and correct the plan, then start the run.
    """
    from ralph_git.planning import write_plan

    project, console = locate(Path.cwd()), Console(sys.stdout)
    request = Request(goal=goal, given=options.given(flags), new=True)
    request = replace(request, given=project.anchored(request.given, Path.cwd()))
    file, text = write_plan(project, request, console)
    echo(text)
    start = f"ralph run GOAL --prd {file.name}" if goal else "ralph run"
    console.say(f"wrote {file}. Correct it if need be, then: {start}")


def _projects_plan() -> inputs.Source:
    project = locate(Path.cwd())
    settings = config.load(project.directory, config.from_environment())
    plan = inputs.read_plan(project, settings)
    if not plan.file and not project.find("PRD.md"):
        raise Refusal("there is no PRD.md or prd.json here.", "Name the plan with --prd FILE.")
    return plan
