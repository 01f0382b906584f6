"""`ralph demo`: a real run with a scripted agent, which needs no key."""

import shlex
import shutil
import sys
import tempfile
from functools import partial
from importlib import resources
from pathlib import Path

import click

from ralph_git import api
from ralph_git.cli.common import echo
from ralph_git.cli.run import run_on_console
from ralph_git.git.repo import create_repo
from ralph_git.model.task import Task
from ralph_git.report.console import Console

_NEXT = """
Try it there:
  cd {directory}
  {ralph} show 2          the false promise, and what the gate said
  {ralph} why slug.py:8   the decision behind a line
  {ralph} report          or as a page, with --html FILE
  {ralph} rollback 1      and back again with --undo

Then in a repository of your own:
  {ralph} run "Make the failing tests pass\""""


@click.command()
def demo() -> None:
    """Run the real loop on a small project in a new temporary repository, with a scripted agent."""
    directory = Path(tempfile.mkdtemp(prefix="ralph-demo-")).resolve()
    project = str(resources.files("ralph_git.demo") / "project")
    shutil.copytree(project, directory, ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)
    repo, console, python = create_repo(directory), Console(), shlex.quote(sys.executable)
    console.say(f"demo in {directory}: the loop is real, the agent is a script")
    overrides = {
        "agent.command": f"{python} -m ralph_git.demo.agent",
        "gate.verify": [f"{python} -m unittest"],
    }
    task = Task(directory=str(directory), overrides=overrides, name="demo")
    summary = run_on_console(partial(api.run_task, task), console)
    echo(["", "$ git log", repo.log_text()])
    echo(_NEXT.format(directory=shlex.quote(str(directory)), ralph=_ralph_command()))
    sys.exit(summary.exit_code)


def _ralph_command() -> str:
    installed = Path(sys.executable).parent / "ralph"
    return "ralph" if shutil.which("ralph") else shlex.quote(str(installed))
