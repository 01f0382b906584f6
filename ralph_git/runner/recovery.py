"""After a crash: completing interrupted writes, and recording the rounds that were under way."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from msgspec import structs

from ralph_git.agents.base import SessionResult
from ralph_git.agents.prices import with_list_price
from ralph_git.events import EventBus
from ralph_git.git import refs, trees, worktrees
from ralph_git.history import heartbeat, old_formats, runs
from ralph_git.history.agent_commits import take_back_if_unfit
from ralph_git.history.arrival import Arrival
from ralph_git.history.branch import RoundBase, round_base, sync
from ralph_git.history.files import MESSAGE, RunFiles
from ralph_git.history.jobs import JobStore
from ralph_git.history.notes import import_edits
from ralph_git.history.outgoing import given_to
from ralph_git.history.undo import finish_interrupted
from ralph_git.loop.round import Checked, assess, collect_changes, finish_round, read_reply
from ralph_git.model.activity import Activity
from ralph_git.model.journal import KILLED, End, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Usage
from ralph_git.runner import work_trees
from ralph_git.runner.checkout import Checkout
from ralph_git.runner.job_run import run_of_job
from ralph_git.runner.resume import latest_run_here, run_to_inherit
from ralph_git.text import join_names
from ralph_git.workspace.ledger import job_branch
from ralph_git.workspace.workspace import BranchMoved, Workspace


def recover_previous(checkout: Checkout, workspace: Workspace, events: EventBus) -> Run | None:
    """Find the run that the task may resume or inherit from, and recover it."""
    project = checkout.project
    project.repo.refuse_if_mid_operation()
    work_trees.discard_unstarted(project.repo)
    if checkout.claimed:  # a new work tree, in which nothing has crashed
        previous = runs.load(project.repo, checkout.previous) if checkout.previous else None
    else:
        name = checkout.previous or latest_run_here(project)
        previous = recover(workspace, name, events) if name else None
        old_formats.undo_killed_gate(workspace)  # of a run on another branch
    return previous if checkout.previous or checkout.task.new else run_to_inherit(project, previous)


def recover(workspace: Workspace, name: str, events: EventBus) -> Run:
    """Load a run, complete whatever a crash left unfinished, and sync it with its branch.

    The workspace is the one that has the run's branch.
    """
    repo, run = workspace.repo, runs.load_without_notes(workspace.repo, name)
    workspace = workspace.for_run(name, run.local_files)
    workspace.hold_back(given_to(run))
    import_edits(repo, RunFiles(repo.home, name), run)
    old_formats.undo_killed_gate(workspace)
    workspace.index.discard()
    run = finish_interrupted(workspace, runs.load(repo, name))
    if not run.end:
        with _open_store(workspace, run, events) as store:
            run = _record_crash(run, store, events)
    work_trees.close_run(repo, run, work_trees.tear_down_later(repo, run, events), events.warn)
    workspace.index.discard()
    return sync(repo, run)


@contextmanager
def _open_store(workspace: Workspace, run: Run, events: EventBus) -> Iterator[JobStore]:
    """Yield the store for the tree that the run's agent was in."""
    home = workspace.repo
    if not run.arrives:
        work_trees.leave_out_what_was_lent(workspace)
        yield JobStore(workspace, run.name, events)
        return
    tip = refs.target(home, refs.of_branch(run.own_branch)) or run.tip
    repo = worktrees.find(work_trees.own_tree(home, run))
    repo = repo or worktrees.add(home, run.name, tip, run.own_branch)
    with work_trees.open_agents_tree(repo, run, events.warn) as own:
        arrival = Arrival(workspace, own, events) if heartbeat.ran_here(home, run.name) else None
        yield JobStore(own, run.name, events, arrival)


def _record_crash(run: Run, store: JobStore, events: EventBus) -> Run:
    """Record the unfinished rounds and an End."""
    repo, workspace = store.repo, store.workspace
    last, crashed_at = (
        heartbeat.last_heartbeat(repo, run.name),
        heartbeat.crash_time(repo, run.name),
    )
    activities = last.jobs if last else {}
    run = _record_rounds_of_jobs(store.settle_landing(run), store, activities, events)
    lost = (with_list_price(each.usage) for each in activities.values() if each.is_in_round(run))
    end = End(outcome="interrupted", reason=KILLED, signal=9, stopped_at=crashed_at)
    with suppress(BranchMoved):  # in the checkout, which then stays as the person has it
        if last and last.round == run.next_number:
            if found := _killed_round(run, workspace, last, events):
                finish_round(run, *found, store, workspace)
            else:
                store.complete_writes(run)
        elif crashed_at:
            store.complete_writes(run)
    return store.record_end(
        runs.load(repo, run.name), structs.replace(end, usage=sum(lost, Usage()))
    )


def _record_rounds_of_jobs(
    run: Run, store: JobStore, activities: dict[int, Activity], events: EventBus
) -> Run:
    """Record what the jobs' trees hold, and remove those."""
    home, jobs = store.repo, {job.branch: job for job in run.jobs.values()}
    for path in work_trees.other_trees(home, run.name):
        repo = worktrees.find(path)
        if not (repo and (job := jobs.get(job_branch(repo)))):
            continue
        last = activities.get(job.id)
        last = last if last and last.is_in_round(run) else Activity()
        number = last.round or max([run.last_number, *(a.round for a in activities.values())]) + 1
        own = replace(run_of_job(run, job), reserved_number=number)
        with work_trees.open_agents_tree(repo, run, events.warn) as workspace:
            if found := _killed_round(own, workspace, last, events):
                round, base = found
                if not round.kept:
                    attempt = round.attempt or workspace.save(round.tree, "a killed round's files")
                    round = structs.replace(round, attempt=attempt)
                run = store.record_round_of_job(run, job, round, base)
            store.set_branch(run.jobs[job.id], is_idle=False)
            workspace.index.discard()
    tear = work_trees.tear_down_later(home, run, events)
    work_trees.remove_trees(home, run, work_trees.other_trees(home, run.name), tear, events.warn)
    for job in run.jobs.values():
        store.set_branch(job)
    return run


def _killed_round(
    run: Run, workspace: Workspace, last: Activity, events: EventBus
) -> tuple[Round, RoundBase] | None:
    """Build the round that was under way, if it had changed a file or used any tokens."""
    take_back_if_unfit(workspace, run)
    repo, base = workspace.repo, round_base(workspace, run)
    changes = collect_changes(run, workspace.expecting(base.head), base)
    if changes.is_empty and not last.usage.tokens:
        return None
    unknown = Usage(price="unknown", estimated=True)
    usage = with_list_price(last.usage) if last.usage.tokens else unknown
    seconds = max(heartbeat.crash_time(repo, run.name) - last.round_started, 0) if last.round else 0
    file = RunFiles(repo.home, run.name).path(run.next_number, MESSAGE)
    failure = Failure("interrupted", KILLED)
    session = SessionResult(
        file.read_text("utf-8", "replace") if file.exists() else "", usage, failure
    )
    reply = read_reply(run, session, None)
    round = assess(run, session, reply, changes, Checked(failure=failure), usage, seconds)
    names = join_names(trees.changed_paths(repo, round.before, round.tree)) or "no file"
    events.info(f"{run.name} was killed in round {round.number}; recording its work: {names}")
    return structs.replace(round, agents=(last.agent,) if last.agent else ()), base
