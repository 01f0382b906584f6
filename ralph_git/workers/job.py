"""A worker: it carries out one assignment in the trees of its slot, here or on another machine."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from socket import gethostname
from tempfile import mkdtemp

from msgspec import structs

from ralph_git.agents.cli_agent import open_agent
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.gate import Gate
from ralph_git.git import disk, refs, saved
from ralph_git.git.pack import unpack_commit
from ralph_git.git.repo import Repo, open_repo
from ralph_git.loop.budget import Budget
from ralph_git.loop.loop import run_loop
from ralph_git.loop.reviewer import last_check
from ralph_git.loop.round import with_services
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled
from ralph_git.model.journal import End
from ralph_git.model.session import Failure
from ralph_git.model.verdict import History
from ralph_git.runner import work_trees
from ralph_git.runner.project import Project
from ralph_git.workers.link import Assignment, Link
from ralph_git.workers.reporter import reporting
from ralph_git.workers.slot import open_slot
from ralph_git.workers.store import WorkerStore
from ralph_git.workspace.commands import CommandRunner


def work(link: Link) -> End | None:
    """Return how a job's loop ended, or what cut a check short. Any other result is None."""
    assignment = link.assignment()
    run = assignment.run
    with reporting(link) as reporter, suppress(Cancelled):
        events, cancel = EventBus(reporter), reporter.cancel
        with (
            _open_home(assignment, events) as home,
            open_slot(home, assignment, events) as place,
            open_agent(run.settings, events, {}, reporter) as agent,
        ):
            store = WorkerStore(place.workspace, assignment, link, reporter)
            if assignment.kind == "rounds":
                return run_loop(run, store, place, agent, cancel, events).end
            sessions = SessionRunner(agent, place, store.files, Budget(run, cancel, events))
            return _check(assignment, store, sessions, events)
    return None


def _check(
    assignment: Assignment, store: WorkerStore, sessions: SessionRunner, events: EventBus
) -> End | None:
    run, place, budget = assignment.run, sessions.place, sessions.budget
    log = partial(store.files.job_log, assignment.name)
    commands = CommandRunner(run.settings, log, budget.check_stop_reason)
    gate, tree = Gate(run.gate_spec, place.checks, commands, events), store.repo.tree_of(run.tip)
    if assignment.kind == "final":
        gate = replace(gate, last_check=last_check(run, sessions))
        check = partial(gate.check, tree, True, run.history_for(tree, True))
    else:
        check = partial(gate.check_all, tree, History(run.verdict, flaky=run.flaky))
    try:
        verdict = with_services(gate, check)
    except Cancelled as cancelled:
        return _end_for(cancelled.failure, budget)
    verdict = structs.replace(verdict, denials=place.workspace.shell.denials.take())
    store.record_verdict(run, verdict, budget.usage)
    return None


def _end_for(failure: Failure, budget: Budget) -> End:
    if failure.kind == "interrupted":
        return End(outcome="interrupted", signal=budget.cancel.signal, usage=budget.usage)
    if failure.kind == "budget":
        return End(outcome="budget", reason=failure.message, usage=budget.usage)
    raise RalphError(failure.message)  # a service is down, which the commit may have caused


@contextmanager
def _open_home(assignment: Assignment, events: EventBus) -> Iterator[Repo]:
    """Yield the run's checkout, or on another machine a repository for this assignment alone."""
    if assignment.checkout:
        yield open_repo(Path(assignment.checkout))
        return
    run, directory = assignment.run, Path(mkdtemp(prefix="ralph-worker-")).resolve()
    repo = unpack_commit(directory, assignment.pack, "", run.tip)
    try:
        yield repo
    finally:
        project = Project(repo, repo.top / run.latest_start.directory)
        tear = work_trees.tear_down_in(project, run, run.settings, events)
        work_trees.remove_trees(
            repo, run, work_trees.other_trees(repo, run.name), tear, events.warn
        )
        if saved.directory(repo, run.name).exists() or refs.under(repo, saved.PREFIX):
            events.warn(f"what was saved stays on {gethostname()}, in {repo.top}")
        else:
            disk.remove(repo.top)
