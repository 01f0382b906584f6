"""A worker: it carries out one assignment in a fresh work tree, here or on another machine."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from socket import gethostname
from tempfile import mkdtemp

from msgspec import structs

from ralph_git.agents.cli_agent import open_agent
from ralph_git.errors import Warn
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
from ralph_git.model.verdict import Verdict
from ralph_git.runner import job_work_trees
from ralph_git.runner.job_environment import JobEnvironment, open_job_environment
from ralph_git.workers.link import Assignment, Link
from ralph_git.workers.reporter import reporting
from ralph_git.workers.store import WorkerStore


def work(link: Link) -> End | None:
    """Return how a job's loop ended, or None for a check and for a loop that had to stop."""
    assignment = link.assignment()
    run, owner = assignment.run, f"{assignment.run.name}/{assignment.name}"
    with ExitStack() as outer, suppress(Cancelled), ExitStack() as stack:
        reporter = outer.enter_context(reporting(link))
        events, cancel = EventBus(reporter), reporter.cancel
        open_work_tree = _linked_work_tree if assignment.checkout else _own_repository
        repo = outer.enter_context(open_work_tree(assignment, events.warn))
        environment = stack.enter_context(
            open_job_environment(repo, run, owner, assignment.variables, cancel, events)
        )
        workspace, services = environment.workspace, environment.services
        agent = stack.enter_context(open_agent(run.settings, events, {}, reporter))
        store = WorkerStore(workspace, assignment, link, reporter, environment.adapt)
        if assignment.kind == "rounds":
            outer.callback(
                lambda: job_work_trees.save_unrecorded(repo, store.latest, owner, events.warn)
            )
            return run_loop(store.latest, store, workspace, agent, services, cancel, events).end
        run = store.latest
        sessions = SessionRunner(agent, workspace, store.files, Budget(run, cancel, events))
        verdict = _check(run, assignment.kind == "final", environment, sessions, events)
        store.record_verdict(run, verdict, sessions.budget.usage)
    return None


def _check(
    run: Run, final: bool, environment: JobEnvironment, sessions: SessionRunner, events: EventBus
) -> Verdict:
    workspace, tree = sessions.workspace, sessions.workspace.repo.tree_of(run.tip)
    commands = CommandRunner(run.settings, environment.log, sessions.budget.check_stop_reason)
    gate = Gate(run.gate_spec, commands, events)

    def check() -> tuple[Run, Verdict]:
        if final:
            return run, gate.check(workspace, tree, True, run.history_for(tree))
        return run, gate.check_all(workspace, tree)

    _, verdict = with_services(environment.services, check)
    if environment.failed_setup and not final:
        return structs.replace(verdict, checks=(environment.failed_setup, *verdict.checks))
    return review(run, verdict, replace(sessions, services=environment.services), events)


@contextmanager
def _linked_work_tree(assignment: Assignment, _warn: Warn) -> Iterator[Repo]:
    run, home = assignment.run, open_repo(Path(assignment.checkout))
    name = job_work_trees.name_of(run, assignment.name)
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
