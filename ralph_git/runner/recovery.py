"""After a crash: completing interrupted writes, and recording the round that was under way.

What changed before the loop died is the agent's work. What changed later is a person's.
"""

from contextlib import suppress

from msgspec import structs

from ralph_git.agents.prices import with_list_price
from ralph_git.events import EventBus
from ralph_git.git import conflicts, disk, trees
from ralph_git.git.repo import Head, Repo
from ralph_git.git.swap import undo_killed_swaps
from ralph_git.git.workspace import BranchMoved, Workspace
from ralph_git.history import heartbeat, runs
from ralph_git.history.agent_commits import take_back_if_unfit
from ralph_git.history.branch import base_at, round_base, sync
from ralph_git.history.files import RunFiles
from ralph_git.history.heartbeat import Heartbeat
from ralph_git.history.notes import import_edits
from ralph_git.history.outgoing import given_to
from ralph_git.history.store import RunStore
from ralph_git.history.undo import finish_interrupted
from ralph_git.loop.round import collect_changes, finish_round
from ralph_git.model.journal import KILLED, End
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.runner.checkout import Checkout
from ralph_git.runner.job_recovery import recover_jobs
from ralph_git.runner.resume import latest_run_here, run_to_inherit
from ralph_git.runner.unchecked_rounds import killed_round, recording, unchecked_round

_WRITE_MARGIN = 5.0  # seconds after the crash in which the agent may still have written files


def recover_previous(checkout: Checkout, workspace: Workspace, events: EventBus) -> Run | None:
    """Find the run that the task may resume or inherit from, and recover it."""
    project = checkout.project
    project.repo.refuse_if_mid_operation()
    if checkout.claimed:  # a new work tree, in which nothing has crashed
        previous = runs.load(project.repo, checkout.previous) if checkout.previous else None
    else:
        name = checkout.previous or latest_run_here(project)
        previous = recover(workspace, name, events) if name else None
        undo_killed_swaps(workspace)  # of a run on another branch
    return previous if checkout.previous or checkout.task.new else run_to_inherit(project, previous)


def recover(workspace: Workspace, name: str, events: EventBus) -> Run:
    """Load a run, complete whatever a crash left unfinished, and sync it with its branch."""
    repo, run = workspace.repo, runs.load_without_notes(workspace.repo, name)
    workspace = workspace.for_run(name, run.local_files.ignored)
    workspace.hold_back(given_to(run))
    import_edits(repo, RunFiles(repo.home, name), run)
    now = disk.now()  # files that are newer were written by this recovery
    undo_killed_swaps(workspace)
    workspace.index.discard()
    run = finish_interrupted(workspace, runs.load(repo, name))
    if not run.end:
        run = _record_crash(run, workspace, now, events)
    elif run.end.saved and not run.rollbacks and repo.has_object(run.end.saved):
        run = _record_moved_round(run, run.end, workspace, events)
    workspace.index.discard()
    return sync(repo, run)


def _record_crash(run: Run, workspace: Workspace, now: float, events: EventBus) -> Run:
    """Record the unfinished round and an End. A checkout that a person has moved stays as it is."""
    repo, store = workspace.repo, RunStore(workspace, run.name, events)
    last = heartbeat.last_heartbeat(repo, run.name)
    crashed_at = heartbeat.crash_time(repo, run.name)
    end = End(outcome="interrupted", reason=KILLED, signal=9, stopped_at=crashed_at)
    if run.jobs or run.settings.is_parallel:
        run = recover_jobs(run, workspace, last.jobs if last else {}, events)
        lost = (each.usage for each in last.jobs.values() if each.is_in_round(run)) if last else ()
        end = structs.replace(end, usage=sum(map(with_list_price, lost), Usage()))
    with suppress(BranchMoved):
        if last and last.round == run.next_number:
            _record_killed_round(run, store, workspace, last, now, events)
        elif crashed_at:
            store.complete_writes(run)
    return store.record_end(runs.load(repo, run.name), end)


def _record_killed_round(
    run: Run, store: RunStore, workspace: Workspace, last: Heartbeat, now: float, events: EventBus
) -> None:
    """Record the round that was under way, if it had changed a file or used any tokens."""
    take_back_if_unfit(workspace, run)
    repo, base = workspace.repo, round_base(workspace, run)
    crashed_at = heartbeat.crash_time(repo, run.name)

    def is_user_edit(path: str) -> bool:
        # People edit the goal or the plan right after they kill a run.
        margin = 0 if path in run.gate_spec.input_files else _WRITE_MARGIN
        file = repo.top / path
        return file.is_file() and crashed_at + margin < file.stat().st_mtime < now

    changes = collect_changes(run, workspace.expecting(base.head), base, is_user_edit)
    if changes.is_empty and not last.usage.tokens and base.head.branch == run.branch:
        return
    finish_round(run, killed_round(repo, run, changes, last, events), base, store, workspace)


def _record_moved_round(run: Run, end: End, workspace: Workspace, events: EventBus) -> Run:
    """Record the work of a round that ended as its checkout was moved, if that is still on disk."""
    repo, head = workspace.repo, workspace.repo.read_head()
    if not head.commit or head != Head(run.branch, head.commit):
        return run
    saved, started = repo.tree_of(end.saved), repo.tree_of(run.tip)
    edited_since = trees.changed_paths(repo, saved, workspace.snapshot())
    work = set(trees.changed_paths(repo, started, saved)).difference(edited_since)
    work = {path for path in work if not _has_markers(repo, saved, path)}  # a person's to resolve
    base, run = base_at(repo, head, head.commit), sync(repo, run)
    changes = collect_changes(run, workspace.expecting(head), base, lambda path: path not in work)
    if changes.is_empty:
        return run
    store = RunStore(workspace, run.name, events)
    round = unchecked_round(run, store.files, changes, "the checkout was changed", Usage(), 0)
    events.info(f"{run.name} was interrupted in round {round.number}; {recording(repo, round)}")
    run = finish_round(run, round, base, store, workspace)
    return store.record_end(run, structs.replace(end, usage=Usage(), saved="", stopped_at=end.at))


def _has_markers(repo: Repo, tree: str, path: str) -> bool:
    return bool(conflicts.marker_lines(trees.read(repo, tree, path)))
