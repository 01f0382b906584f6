"""A whole run: prepare, loop, finish."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import partial
from pathlib import Path
from signal import SIGINT
from typing import NamedTuple

from msgspec import structs

from ralph_git.agents.base import Agent
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.head import retry_after_commits
from ralph_git.git.repo import open_repo
from ralph_git.git.workspace import BranchMoved, Workspace, open_workspace
from ralph_git.history.files import RunFiles
from ralph_git.history.heartbeat import finishing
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
from ralph_git.runner.baseline import Confirm, round_zero, run_directory
from ralph_git.runner.checkout import open_checkout
from ralph_git.runner.environment import open_environment
from ralph_git.runner.finish import finish_run, finish_skipped, notify_of_refusal
from ralph_git.runner.issue import with_issue
from ralph_git.runner.project import Project, open_project
from ralph_git.runner.recovery import recover_previous
from ralph_git.runner.resume import Resume
from ralph_git.runner.skip import Skipped, skip_if_pending
from ralph_git.runner.start import open_run, prepare_run
from ralph_git.sandbox.services import Services

# Works on a run's tasks or attempts side by side, and may leave the rest to ordinary rounds.
RunJobs = Callable[[Run, Workspace, Services, CancelToken], Run]
OpenJobs = Callable[[Run, EventBus], AbstractContextManager[RunJobs]]
WrapAgent = Callable[[Run, Agent], Agent]  # returns the agent for the rounds


def without_jobs(_run: Run, _events: EventBus) -> AbstractContextManager[RunJobs]:
    return nullcontext(lambda run, *_: run)


class Callbacks(NamedTuple):
    """What a caller can add to a run."""

    confirm: Confirm | None = None
    open_jobs: OpenJobs = without_jobs
    wrap_agent: WrapAgent | None = None


def run_task(task: Task, events: EventBus, cancel: CancelToken, callbacks: Callbacks) -> RunSummary:
    project = open_project(Path(task.directory))
    with ExitStack() as lock:
        try:
            task = with_issue(project, task, events)
            with ExitStack() as stack:
                run = _start_and_loop(project, task, events, cancel, callbacks, stack)
                lock.enter_context(finishing(project.repo, run.name))
        except Skipped as skipped:
            return finish_skipped(open_repo(project.repo.home), skipped, events)
        except (Cancelled, BranchMoved) as cause:
            return summary_without_run(_end_before_start(project, cause, cancel))
        except RalphError as error:
            notify_of_refusal(project, task, error, events)
            raise
        return finish_run(open_repo(project.repo.home), run, lock, events, cancel)


def _start_and_loop(
    project: Project,
    task: Task,
    events: EventBus,
    cancel: CancelToken,
    callbacks: Callbacks,
    stack: ExitStack,
) -> Run:
    """Return the ended run. Its locks, sandbox and services stay open on the stack."""
    checkout = stack.enter_context(open_checkout(project, task, events))
    unconfined = stack.enter_context(open_workspace(checkout.project.repo, events.warn))
    pending = prepare_run(checkout, recover_previous(checkout, unconfined, events))
    skip_if_pending(checkout.project.repo, pending)
    preflight.refuse_if_it_cannot_work(pending, checkout.project, events)
    run_jobs = stack.enter_context(callbacks.open_jobs(pending.as_run(""), events))
    run, workspace, agent = stack.enter_context(open_run(checkout, pending, unconfined, events))
    preflight.announce(run, pending, checkout.project, events)
    files = RunFiles(workspace.repo.home, run.name)
    with run_directory(files, keep_on_error=isinstance(pending.mode, Resume)):
        environment = open_environment(checkout, pending, run, workspace, cancel, events)
        pending, services = stack.enter_context(environment)
        run = pending.as_run(run.name)
        workspace = workspace.for_run(run.name, run.local_files.ignored)
        sessions = SessionRunner(agent, workspace, files, Budget(run, cancel, events))
        check = partial(round_zero, run, pending, sessions, callbacks.confirm, events)
        head, start = retry_after_commits(workspace, check)
    store = RunStore(workspace, run.name, events)
    verdict = structs.replace(start.verdict, denials=workspace.shell.denials.take())
    run = store.record_start(run, structs.replace(start, verdict=verdict), head)
    stack.enter_context(events.subscribe(stack.enter_context(closing(ConsoleLog(files)))))
    preflight.announce_plan(run, store.next_queue(run), events)
    run = run_jobs(run, workspace, services, cancel)
    agent = callbacks.wrap_agent(run, agent) if callbacks.wrap_agent else agent
    return run_loop(run, store, workspace, agent, services, cancel, events)


def _end_before_start(project: Project, cause: Cancelled | BranchMoved, cancel: CancelToken) -> End:
    if isinstance(cause, BranchMoved):
        reason = f"{project.repo.describe_move()} while the run started"
        return End(outcome="interrupted", reason=reason, signal=SIGINT)
    if cause.failure.kind == "interrupted":
        return End(outcome="interrupted", signal=cancel.signal)
    return End(outcome="budget", reason=cause.failure.message)
