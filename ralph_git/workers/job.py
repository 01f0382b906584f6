"""A worker: it carries out one assignment in a fresh work tree, here or on another machine."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from socket import gethostname
from tempfile import mkdtemp

from msgspec import structs

from ralph_git.agents.cli_agent import open_agent
from ralph_git.errors import RalphError, Warn
from ralph_git.events import EventBus
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.gate import Gate
from ralph_git.git import disk, refs, saved, worktrees
from ralph_git.git.pack import unpack_commit
from ralph_git.git.repo import Repo, open_repo
from ralph_git.loop.budget import Budget
from ralph_git.loop.loop import run_loop
from ralph_git.loop.reviewer import review
from ralph_git.loop.round import with_services
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled
from ralph_git.model.journal import End
from ralph_git.model.run import Run
from ralph_git.model.session import Failure
from ralph_git.model.verdict import Verdict
from ralph_git.runner.job_environment import JobEnvironment, open_job_environment
from ralph_git.runner.job_work_trees import name_of, save_or_keep
from ralph_git.workers.link import Assignment, Link
from ralph_git.workers.reporter import Reporter, reporting
from ralph_git.workers.store import WorkerStore


def work(link: Link) -> End | None:
    """Return how a job's loop ended, or what cut a check short. Any other result is None."""
    assignment = link.assignment()
    open_work_tree = _linked_work_tree if assignment.checkout else _own_repository
    with reporting(link) as reporter, suppress(Cancelled), ExitStack() as stack:
        repo = stack.enter_context(open_work_tree(assignment, EventBus(reporter).warn))
        return _work_in(repo, assignment, link, reporter, afterwards=stack)
    return None


def _work_in(
    repo: Repo, assignment: Assignment, link: Link, reporter: Reporter, afterwards: ExitStack
) -> End | None:
    run, owner, variables = assignment.run, assignment.owner, assignment.variables
    events, cancel = EventBus(reporter), reporter.cancel
    with (
        open_job_environment(repo, run, owner, variables, cancel, events) as environment,
        open_agent(run.settings, events, {}, reporter) as agent,
    ):
        workspace, services = environment.workspace, environment.services
        store = WorkerStore(workspace, assignment, link, reporter, environment.adapt)
        if assignment.kind == "rounds":
            afterwards.callback(lambda: save_or_keep(repo, store.latest, owner, events.warn))
            return run_loop(store.latest, store, workspace, agent, services, cancel, events).end
        budget = Budget(store.latest, cancel, events)
        sessions = SessionRunner(agent, workspace, store.files, budget, services)
        return _check(store, assignment.kind == "final", environment, sessions, events)


def _check(
    store: WorkerStore,
    final: bool,
    environment: JobEnvironment,
    sessions: SessionRunner,
    events: EventBus,
) -> End | None:
    run, workspace, budget = store.latest, sessions.workspace, sessions.budget
    commands = CommandRunner(run.settings, environment.log, budget.check_stop_reason)
    gate, tree = Gate(run.gate_spec, commands, events), workspace.repo.tree_of(run.tip)

    def check() -> tuple[Run, Verdict]:
        if final:
            return run, gate.check(workspace, tree, True, run.history_for(tree, True))
        return run, gate.check_all(workspace, tree)

    try:
        verdict = review(*with_services(environment.services, check), sessions, events)
    except Cancelled as cancelled:
        return _end_for(cancelled.failure, budget)
    if environment.failed_setup and not final:
        verdict = structs.replace(verdict, checks=(environment.failed_setup, *verdict.checks))
    verdict = structs.replace(verdict, denials=workspace.shell.denials.take())
    store.record_verdict(run, verdict, budget.usage)
    return None


def _end_for(failure: Failure, budget: Budget) -> End:
    if failure.kind == "interrupted":
        return End(outcome="interrupted", signal=budget.cancel.signal, usage=budget.usage)
    if failure.kind == "budget":
        return End(outcome="budget", reason=failure.message, usage=budget.usage)
    raise RalphError(failure.message)  # a service is down, which the commit may have caused


@contextmanager
def _linked_work_tree(assignment: Assignment, _warn: Warn) -> Iterator[Repo]:
    run, home = assignment.run, open_repo(Path(assignment.checkout))
    name = name_of(run, assignment.name)
    repo = worktrees.add_at(home, name, assignment.branch, run.tip)
    try:
        yield repo
    finally:
        worktrees.discard(home, repo.top)


@contextmanager
def _own_repository(assignment: Assignment, warn: Warn) -> Iterator[Repo]:
    run, directory = assignment.run, Path(mkdtemp(prefix="ralph-worker-")).resolve()
    repo = unpack_commit(directory, assignment.pack, assignment.branch, run.tip)
    try:
        yield repo
    finally:
        if saved.directory(repo, run.name).exists() or refs.under(repo, saved.PREFIX):
            warn(f"what was saved stays on {gethostname()}, in {repo.top}")
        else:
            disk.remove(repo.top)
