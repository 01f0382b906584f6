"""`ralph plan`: the planner's session alone, with no run recorded."""

import os
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph_git.config.load import load_settings
from ralph_git.errors import AgentError, RalphError
from ralph_git.events import EventBus
from ralph_git.git import commits, worktrees
from ralph_git.history.files import RunFiles, create_ignored_directory
from ralph_git.loop.budget import Budget
from ralph_git.loop.planner import ask_for_plan
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.task import Task
from ralph_git.report import format
from ralph_git.runner import inputs
from ralph_git.runner.checkout import Checkout
from ralph_git.runner.project import GOAL_FILES, Project, open_project
from ralph_git.runner.resume import New
from ralph_git.runner.start import claim, open_run, prepare_run
from ralph_git.text import sanitize
from ralph_git.workspace.workplace import open_workplace
from ralph_git.workspace.workspace import open_workspace


class WrittenPlan(NamedTuple):
    text: str
    files: list[Path]
    command: str  # that starts the run


def write_plan(task: Task, events: EventBus, cancel: CancelToken) -> WrittenPlan:
    """Have the agent write a plan file, and keep the goal beside it."""
    project = open_project(Path(task.directory))
    file = project.directory / (load_settings(project.directory, task.overrides).prd or "PRD.md")
    if file.exists() and not inputs.is_placeholder(file):
        raise RalphError(f"{file.name} is there already.", "Move it, or name another: --prd FILE")
    if file.suffix.lower() != ".md":
        raise RalphError("the planner writes Markdown.", "Give --prd a name that ends in .md.")
    without_plan = structs.replace(task, overrides=task.overrides | {"goal.prd": ""})
    text = _run_planner(Checkout(project, without_plan), events, cancel)
    file.write_text(text, encoding="utf-8")
    goal_file = _keep_goal(project, task)
    words = ["ralph", "run"]
    if task.goal and not goal_file:
        words += [task.goal, "--prd", os.path.relpath(file)]
    elif "goal.prd" in task.overrides:
        words += ["--prd", os.path.relpath(file)]
    return WrittenPlan(text, [*filter(None, [goal_file]), file], shlex.join(words))


def _keep_goal(project: Project, task: Task) -> Path | None:
    """Write a goal that was an argument to its file, unless the project has another."""
    present = next(filter(None, map(project.find, GOAL_FILES)), None)
    is_taken = present and not inputs.is_placeholder(present)
    if not task.goal or is_taken or load_settings(project.directory).prompt_file:
        return None
    file = present or project.directory / GOAL_FILES[0]
    file.write_text(f"{sanitize(task.goal).strip()}\n", encoding="utf-8")
    return file


def _run_planner(checkout: Checkout, events: EventBus, cancel: CancelToken) -> str:
    """The planner reads the checkout's files as they are, in a private tree."""
    home = checkout.project.repo
    with ExitStack() as stack:
        source = stack.enter_context(open_workspace(home, events.warn, reader="plan"))
        heartbeat = stack.enter_context(claim(checkout, New()))
        pending = prepare_run(checkout, New(), heartbeat.run_name)
        run, files = pending.run, RunFiles(home.home, pending.run.name)
        site, agent = stack.enter_context(open_run(checkout, pending, heartbeat, events))
        stack.callback(files.remove)
        create_ignored_directory(files.directory)
        tree = source.snapshot()
        commit = source.pins.add(lambda: commits.write(home, tree, [home.head], "ralph: to plan\n"))
        stack.callback(worktrees.discard, home, worktrees.path_of(home, run.name))
        repo = worktrees.add(home, run.name, commit)
        workspace = stack.enter_context(open_workspace(repo, events.warn, run.name, source.secrets))
        place = stack.enter_context(open_workplace(site, workspace, run.name, files.service_log))
        budget = Budget(run, cancel, events)
        try:
            text = ask_for_plan(run, SessionRunner(agent, place, files, budget))
        except Cancelled as cancelled:
            raise AgentError(f"no plan was written: {cancelled.failure.message}.") from None
    events.info(f"planned with {format.spent(budget.usage, budget.seconds)}")
    return text
