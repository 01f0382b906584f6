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
from ralph_git.git.repo import open_repo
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
from ralph_git.runner.baseline import round_zero, run_directory
from ralph_git.runner.checkout import open_checkout
from ralph_git.runner.finish import finish_run, finish_skipped, notify_of_refusal
from ralph_git.runner.issue import with_issue
from ralph_git.runner.places import Confirm, open_places, take_over
from ralph_git.runner.project import Project, open_project
from ralph_git.runner.recovery import recover_previous
from ralph_git.runner.resume import Resume, choose_mode
from ralph_git.runner.skip import Skipped, skip_if_pending
from ralph_git.runner.start import claim, open_run, prepare_run
from ralph_git.runner.work_trees import refusing_dead_service
from ralph_git.workspace.head import retry_after_commits
from ralph_git.workspace.workspace import BranchMoved, open_workspace

# Works on a run's tasks or attempts side by side, and may leave the rest to ordinary rounds.
RunJobs = Callable[[Run, RunStore, CancelToken], Run]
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
            return summary_without_run(_end_before_start(cause, cancel))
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
    """Return the ended run. Its locks and its sandbox stay open on the stack."""
    checkout = stack.enter_context(open_checkout(project, task, events))
    source = stack.enter_context(open_workspace(checkout.project.repo, events.warn))
    mode = choose_mode(checkout.project, checkout.task, recover_previous(checkout, source, events))
    heartbeat = stack.enter_context(claim(checkout, mode))
    pending = prepare_run(checkout, mode, heartbeat.run_name)
    skip_if_pending(checkout.project.repo, pending)
    preflight.refuse_if_it_cannot_work(pending, checkout.project, events)
    run_jobs = stack.enter_context(callbacks.open_jobs(pending.run, events))
    site, agent = stack.enter_context(open_run(checkout, pending, heartbeat, events))
    preflight.announce(pending, checkout.project, events)
    run, files = pending.run, RunFiles(site.checkout.top, pending.run.name)
    with ExitStack() as work_trees:
        with run_directory(files, keep_on_error=isinstance(mode, Resume)):
            places = work_trees.enter_context(open_places(site, source, pending, callbacks.confirm))
            sessions = SessionRunner(agent, places.workplace, files, Budget(run, cancel, events))
            check = partial(round_zero, pending, places.local, sessions, events)
            with refusing_dead_service():
                head, start, place = retry_after_commits(sessions.workspace, check)
        store = RunStore(place.workspace, run.name, events, places.arrival)
        verdict = structs.replace(start.verdict, denials=site.shell.denials.take())
        run = store.record_start(run, structs.replace(start, verdict=verdict), head)
        stack.enter_context(events.subscribe(stack.enter_context(closing(ConsoleLog(files)))))
        if mode.run:
            take_over(place, run, mode.run)
        preflight.announce_plan(run, store.next_queue(run), events)
        run = run_jobs(run, store, cancel)
        agent = callbacks.wrap_agent(run, agent) if callbacks.wrap_agent else agent
        return run_loop(run, store, place, agent, cancel, events)


def _end_before_start(cause: Cancelled | BranchMoved, cancel: CancelToken) -> End:
    if isinstance(cause, BranchMoved):
        reason = "the checkout was moved while the run started"
        return End(outcome="interrupted", reason=reason, signal=SIGINT)
    if cause.failure.kind == "interrupted":
        return End(outcome="interrupted", signal=cancel.signal)
    return End(outcome="budget", reason=cause.failure.message)
