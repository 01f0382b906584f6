"""Running and checking from Python, in any thread. Nothing here prints or handles signals."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from os import PathLike
from pathlib import Path

from ralph_git.events import Event, EventBus, EventHandler
from ralph_git.history import runs
from ralph_git.history.branch import as_on_branch
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.report.overview import current_overview
from ralph_git.report.summary import CheckSummary, RunSummary, summarize
from ralph_git.runner import runner
from ralph_git.runner.check import CHECK_SETTINGS, CheckRequest, check_project
from ralph_git.runner.flags import make_task, project_and_overrides, refuse_unknown
from ralph_git.runner.places import Confirm
from ralph_git.runner.project import open_project


def run(
    goal: str | None = None,
    directory: str | PathLike[str] = ".",
    *,
    on_event: EventHandler | None = None,
    cancel: CancelToken | None = None,
    confirm: Confirm | None = None,
    **settings: object,
) -> RunSummary:
    """Work on a goal until the run ends, as `ralph run` does. Settings are named like its flags.

    Raises RalphError if the run cannot start. Every other ending is the result's `outcome`.
    """
    task = make_task(Path(directory), {"goal": goal, **settings})
    return run_task(task, on_event=on_event, cancel=cancel, confirm=confirm)


def check(
    directory: str | PathLike[str] = ".",
    base: str | None = None,
    *,
    review: str | None = None,
    on_event: EventHandler | None = None,
    cancel: CancelToken | None = None,
    **settings: object,
) -> CheckSummary:
    """Run the gate on the files in a directory, as `ralph check` does.

    `base` names the commit with the baseline; by default the merge base with the default branch.
    `review` is a goal, against which a session then reviews the change.
    """
    refuse_unknown(settings, CHECK_SETTINGS, "check")
    project, overrides = project_and_overrides(Path(directory), settings)
    with _open_events(on_event, cancel := cancel or CancelToken()) as events:
        return check_project(project, CheckRequest(base, overrides, review), events, cancel)


def load_run(directory: str | PathLike[str] = ".", name: str | None = None) -> RunSummary:
    """Return where a run stands, as `ralph status` does; by default the latest run."""
    repo = open_project(Path(directory)).repo
    return summarize(current_overview(repo, as_on_branch(repo, runs.load_or_latest(repo, name))))


def run_task(
    task: Task,
    *,
    on_event: EventHandler | None = None,
    cancel: CancelToken | None = None,
    confirm: Confirm | None = None,
    wrap_agent: runner.WrapAgent | None = None,
) -> RunSummary:
    callbacks = runner.Callbacks(confirm, _open_jobs, wrap_agent)
    with _open_events(on_event, cancel := cancel or CancelToken()) as events:
        return runner.run_task(task, events, cancel, callbacks)


@contextmanager
def _open_events(handler: EventHandler | None, cancel: CancelToken) -> Iterator[EventBus]:
    """If the handler raises, cancel the work, and raise that once all of it is recorded."""
    errors: list[Exception] = []

    def guarded(event: Event) -> None:
        try:
            if handler and not errors:
                handler(event)
        except Exception as error:
            errors.append(error)
            cancel.cancel_now()

    yield EventBus(guarded)
    if errors:
        raise errors[0]


def _open_jobs(run: Run, events: EventBus) -> AbstractContextManager[runner.RunJobs]:
    if not run.uses_jobs:
        return runner.without_jobs(run, events)
    from ralph_git.parallel.coordinator import open_jobs  # most runs need none of it

    return open_jobs(run.settings, events)
