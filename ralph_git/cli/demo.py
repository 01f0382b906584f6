"""`ralph demo`: a real run with a scripted agent, which needs no key."""

import os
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

_AFTERWARDS = """
In round 2 the agent changed a test so that it passed, and promised that all was done.
The gate ran the tests as they were at the start, and refused. A review named the fault, with a
command that the loop ran itself. Round 3 made the real fix.

Each round is a commit, with the agent's decisions in a git note. Look around:
  cd {directory}
  git log
  {ralph} show 2          the shortcut, and what the gate said
  {ralph} why slug.py:8   the decision behind a line
  {ralph} report          or as a page, with --html FILE
  {ralph} rollback 1      and back again with --undo
Then in a repository of your own:
  {ralph} run "Make the failing tests pass\""""


@click.command()
def demo() -> None:
    """Run the real loop on a small project in a new temporary repository, with a scripted agent."""
    directory, ralph = Path(tempfile.mkdtemp(prefix="ralph-demo-")).resolve(), _ralph_command()
    project = str(resources.files("ralph_git.demo") / "project")
    shutil.copytree(project, directory, ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)
    create_repo(directory)
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    overrides = {
        "agent.command": "python3 -m ralph_git.demo.agent",
        "agent.review": True,
        "gate.verify": ["python3 -m unittest"],
    }
    task, console = Task(directory=str(directory), overrides=overrides, name="demo"), Console()
    console.say(f"demo in {directory}: a real loop, with a scripted agent in place of a model")
    summary = run_on_console(partial(api.run_task, task), console)
    if summary.verified:
        echo(_AFTERWARDS.format(directory=shlex.quote(str(directory)), ralph=ralph))
    sys.exit(summary.exit_code)


def _ralph_command() -> str:
    installed = Path(sys.executable).parent / "ralph"
    return "ralph" if shutil.which("ralph") else shlex.quote(str(installed))
