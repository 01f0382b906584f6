"""`ralph plan`: the planner's session alone, with no run recorded."""

from pathlib import Path

from msgspec import structs

from ralph_git.config.load import load_settings
from ralph_git.errors import AgentError, RalphError
from ralph_git.events import EventBus
from ralph_git.git.workspace import open_workspace
from ralph_git.history.files import RunFiles
from ralph_git.loop.budget import Budget
from ralph_git.loop.planner import ask_for_plan
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.task import Task
from ralph_git.report import format
from ralph_git.runner import inputs
from ralph_git.runner.checkout import Checkout
from ralph_git.runner.project import open_project
from ralph_git.runner.start import open_run, prepare_run


def write_plan(task: Task, events: EventBus, cancel: CancelToken) -> tuple[Path, str]:
    """Have the agent write a plan file, and return its path and text."""
    project = open_project(Path(task.directory))
    file = project.directory / (load_settings(project.directory, task.overrides).prd or "PRD.md")
    if file.exists() and not inputs.is_placeholder(file):
        raise RalphError(f"{file.name} is there already.", "Move it, or name another: --prd FILE")
    if file.suffix.lower() != ".md":
        raise RalphError("the planner writes Markdown.", "Give --prd a name that ends in .md.")
    without_plan = structs.replace(task, overrides=task.overrides | {"goal.prd": ""})
    text = _run_planner(Checkout(project, without_plan), events, cancel)
    file.write_text(text, encoding="utf-8")
    return file, text


def _run_planner(checkout: Checkout, events: EventBus, cancel: CancelToken) -> str:
    repo = checkout.project.repo
    with (
        open_workspace(repo, events.warn) as unconfined,
        open_run(checkout, prepare_run(checkout, None), unconfined, events) as opened,
    ):
        run, workspace, agent = opened
        files, budget = RunFiles(repo.home, run.name), Budget(run, cancel, events)
        try:
            text = ask_for_plan(run, SessionRunner(agent, workspace, files, budget))
        except Cancelled as cancelled:
            raise AgentError(f"no plan was written: {cancelled.failure.message}.") from None
        finally:
            files.remove()
    events.info(f"planned with {format.spent(budget.usage, budget.seconds)}")
    return text
