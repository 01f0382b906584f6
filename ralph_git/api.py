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
    base: str = "HEAD",
    overrides: Layer | None = None,
    on_event: EventHandler = lambda _event: None,
) -> Verdict:
    """Run the gate on the files in a directory, with the test files at `base` as the baseline.

    The checks are not run at `base`, so it is not known which tests ran there, nor which ignored
    runner configs it had.
    """
    return check_project(open_project(directory), base, overrides or {}, EventBus(on_event))


def load_run(directory: Path, name: str | None = None) -> Run:
    """Read a recorded run, or the latest one."""
    repo = open_repo(directory)
    return as_on_branch(repo, runs.load_or_latest(repo, name))
