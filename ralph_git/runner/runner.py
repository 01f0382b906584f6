"""A whole run: prepare, loop, finish."""

from contextlib import closing
from functools import partial
from pathlib import Path
from signal import SIGINT

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.head import retry_after_commits
from ralph_git.git.repo import open_repo
from ralph_git.git.workspace import BranchMoved, open_workspace
from ralph_git.history.files import RunFiles
from ralph_git.history.store import RunStore
from ralph_git.loop.budget import Budget
from ralph_git.loop.loop import run_loop
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.journal import End
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.report.console import ConsoleLog
from ralph_git.report.summary import RunSummary, summary_without_run
from ralph_git.runner import preflight
from ralph_git.runner.baseline import Confirm, GateAlreadyPasses, round_zero
from ralph_git.runner.checkout import open_checkout
from ralph_git.runner.finish import finish_run, notify_of_refusal
from ralph_git.runner.local_files import local_files_at_start
from ralph_git.runner.project import Project, open_project
from ralph_git.runner.recovery import recover_previous
from ralph_git.runner.setup import set_up
from ralph_git.runner.start import open_run, prepare_run


def run_task(task: Task, events: EventBus, cancel: CancelToken, confirm: Confirm) -> RunSummary:
    project = open_project(Path(task.directory))
    try:
        run = _start_and_loop(project, task, events, cancel, confirm)
    except GateAlreadyPasses:
        events.info("the gate already passes, so there is nothing to do (--skip-if-green)")
        reason = "the gate already held"  # scripts may compare this in --json
        return summary_without_run(End(outcome="done", reason=reason))
    except Cancelled as cancelled:
        if cancelled.failure.kind == "interrupted":
            return summary_without_run(End(outcome="interrupted", signal=cancel.signal))
        return summary_without_run(End(outcome="budget", reason=cancelled.failure.message))
    except BranchMoved:
        reason = "the checkout was moved while the run started"
        return summary_without_run(End(outcome="interrupted", reason=reason, signal=SIGINT))
    except RalphError as error:
        notify_of_refusal(project, task, error, events)
        raise
    return finish_run(open_repo(project.repo.home), run, events, cancel)


def _start_and_loop(
    project: Project, task: Task, events: EventBus, cancel: CancelToken, confirm: Confirm
) -> Run:
    with (
        open_checkout(project, task, events) as checkout,
        open_workspace(checkout.project.repo, events.warn) as unconfined,
    ):
        pending = prepare_run(checkout, recover_previous(checkout, unconfined, events))
        preflight.refuse_if_limit_reached(pending)
        with open_run(checkout, pending, unconfined, events) as (run, workspace, agent):
            files = RunFiles(workspace.repo.home, run.name)
            preflight.announce(run, pending, checkout.project, events)
            set_up(checkout, run, files, workspace, cancel, events)
            local = local_files_at_start(workspace, pending.mode.run, checkout.is_fresh)
            workspace = workspace.for_run(run.name, local.ignored)
            sessions = SessionRunner(agent, workspace, files, Budget(run, cancel, events))
            pending = pending.with_local_files(local)
            check = partial(round_zero, run, pending, sessions, confirm, events)
            head, start = retry_after_commits(workspace, check)
            store = RunStore(workspace, run.name, events)
            run = store.record_start(run, start, head)
            with closing(ConsoleLog(files)) as log, events.subscribe(log):
                return run_loop(run, store, workspace, agent, cancel, events)
