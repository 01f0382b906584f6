"""Running and checking from Python, in any thread. Nothing here prints or handles signals."""

from contextlib import AbstractContextManager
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
from ralph_git.runner.runner import RunJobs, run_task, without_jobs


def run(
    task: Task,
    on_event: EventHandler = lambda _event: None,
    cancel: CancelToken | None = None,
    confirm: Confirm = lambda _question: False,
) -> RunSummary:
    """Work on a task until its run ends. Raises RalphError if the run cannot start."""
    return run_task(task, EventBus(on_event), cancel or CancelToken(), confirm, _open_jobs)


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


def _open_jobs(run: Run, events: EventBus) -> AbstractContextManager[RunJobs]:
    if not run.uses_jobs:
        return without_jobs(run, events)
    from ralph_git.parallel.coordinator import open_jobs  # most runs need none of it

    return open_jobs(run.settings, events)
