"""Running and checking from Python, in any thread. Nothing here prints or handles signals."""

from pathlib import Path

from ralph_git.config.settings import Layer
from ralph_git.events import EventBus, EventHandler
from ralph_git.git.repo import open_repo
from ralph_git.history import runs
from ralph_git.history.branch import as_on_branch
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.model.verdict import Verdict
from ralph_git.report.summary import RunSummary
from ralph_git.runner.baseline import Confirm
from ralph_git.runner.check import check_project
from ralph_git.runner.project import open_project
from ralph_git.runner.runner import run_task


def run(
    task: Task,
    on_event: EventHandler = lambda _event: None,
    cancel: CancelToken | None = None,
    confirm: Confirm = lambda _question: False,
) -> RunSummary:
    """Work on a task until its run ends. Raises RalphError if the run cannot start."""
    return run_task(task, EventBus(on_event), cancel or CancelToken(), confirm)


def check(
    directory: Path,
    base: str = "",
    overrides: Layer | None = None,
    on_event: EventHandler = lambda _event: None,
    cancel: CancelToken | None = None,
) -> Verdict:
    """Run the gate on the files in a directory, against the baseline at `base`.

    By default that is the merge base with the default branch.
    """
    project, events = open_project(directory), EventBus(on_event)
    return check_project(project, base, overrides or {}, events, cancel or CancelToken())


def load_run(directory: Path, name: str | None = None) -> Run:
    """Read a recorded run, or the latest one."""
    repo = open_repo(directory)
    return as_on_branch(repo, runs.load_or_latest(repo, name))
