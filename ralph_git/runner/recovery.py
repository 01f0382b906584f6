"""After a crash: completing interrupted writes, and recording the round that was under way.

What changed before the loop died is the agent's work. What changed later is a person's.
"""

import time

from ralph_git.agents.base import SessionResult
from ralph_git.agents.prices import with_list_price
from ralph_git.events import EventBus
from ralph_git.git import refs, trees
from ralph_git.git.swap import undo_swap
from ralph_git.git.workspace import Workspace
from ralph_git.history import heartbeat, runs
from ralph_git.history.branch import sync
from ralph_git.history.files import MESSAGE, RunFiles
from ralph_git.history.notes import import_edits
from ralph_git.history.store import RunStore
from ralph_git.history.undo import finish_interrupted
from ralph_git.loop.round import assess, collect_changes, finish_round, read_reply
from ralph_git.model.journal import KILLED, End, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Usage
from ralph_git.runner.checkout import Checkout
from ralph_git.runner.resume import latest_run_here, run_to_inherit
from ralph_git.text import join_names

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
    return previous if checkout.previous or checkout.task.new else run_to_inherit(project, previous)


def recover(workspace: Workspace, name: str, events: EventBus) -> Run:
    """Load a run, complete whatever a crash left unfinished, and sync it with its branch."""
    repo, workspace = workspace.repo, workspace.with_owner(name)
    now = time.time()  # files that are newer were written by this recovery
    import_edits(repo, RunFiles(repo.home, name), runs.load_without_notes(repo, name))
    undo_swap(workspace)
    run = finish_interrupted(workspace, runs.load(repo, name))
    return sync(repo, run if run.end else _record_crash(run, workspace, now, events))


def _record_crash(run: Run, workspace: Workspace, now: float, events: EventBus) -> Run:
    """Record the unfinished round and an End. A branch that has moved since is left as it is."""
    repo, store = workspace.repo, RunStore(workspace, run.name, events)
    end = End(outcome="interrupted", reason=KILLED, signal=9)
    crashed_at = heartbeat.crash_time(repo, run.name)
    if not crashed_at or (
        repo.head != run.tip and refs.written_since(repo, run.branch, crashed_at)
    ):
        return store.record_end(run, end)
    if round := _unfinished_round(run, store.files, workspace, crashed_at, now):
        paths = join_names(trees.changed_paths(repo, round.before, round.tree)) or "no file"
        events.info(f"{run.name} was killed in round {round.number}; recording its work: {paths}")
        run = finish_round(run, round, store, workspace)
    else:
        store.complete_writes(run)
    return store.record_end(run, end)


def _unfinished_round(
    run: Run, files: RunFiles, workspace: Workspace, crashed_at: float, now: float
) -> Round | None:
    """Return the round that was under way, if it had changed a file or used any tokens."""
    last = heartbeat.last_heartbeat(workspace.repo, run.name)
    if not last or last.round != run.next_number:
        return None

    def is_user_edit(path: str) -> bool:
        # People edit the goal or the plan right after they kill a run.
        margin = 0 if path in run.gate_spec.input_files else _WRITE_MARGIN
        file = workspace.repo.top / path
        return file.is_file() and crashed_at + margin < file.stat().st_mtime < now

    changes = collect_changes(run, workspace, is_user_edit)
    if changes.is_empty and not last.usage.tokens:
        return None
    file = files.path(last.round, MESSAGE)
    message = file.read_text("utf-8", "replace") if file.exists() else ""
    unknown = Usage(price="unknown", estimated=True)
    usage = with_list_price(last.usage) if last.usage.tokens else unknown
    session = SessionResult(message, usage, failure := Failure("interrupted", KILLED))
    seconds = max(crashed_at - last.round_started, 0)
    return assess(run, session, read_reply(run, session, None), changes, failure, usage, seconds)
