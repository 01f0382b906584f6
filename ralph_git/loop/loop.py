"""The loop: prompt, agent, gate, record, and again until a rule says stop."""

from dataclasses import replace

from msgspec import structs

from ralph_git.agents.base import Agent
from ralph_git.events import EventBus
from ralph_git.gate.gate import Gate
from ralph_git.history.agent_commits import take_back_if_unfit
from ralph_git.history.branch import round_base
from ralph_git.history.store import RunStore
from ralph_git.loop import stop
from ralph_git.loop.budget import Budget, command_runner
from ralph_git.loop.prompt import prepare_prompt
from ralph_git.loop.reviewer import last_check
from ralph_git.loop.round import (
    Checked,
    RoundChanges,
    assess,
    check_changes,
    claims_done,
    collect_changes,
    finish_round,
    read_reply,
)
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.run import Run
from ralph_git.model.session import Reply
from ralph_git.plans.queue import TaskQueue
from ralph_git.workspace.head import retry_after_commits
from ralph_git.workspace.workplace import Workplace
from ralph_git.workspace.workspace import BranchMoved

_MAX_CHECKS = 4  # of one round, while a person keeps committing


def run_loop(
    run: Run, store: RunStore, place: Workplace, agent: Agent, cancel: CancelToken, events: EventBus
) -> Run:
    """Play rounds until the run ends, and return it with its End recorded."""
    while not run.end:
        with store.steering_lock():
            queue = store.next_queue(run)
            if end := stop.decide(run, cancel.signal, queue):
                return store.record_end(run, stop.with_cause(end, cancel))
        run = store.begin_round(run)
        sessions = SessionRunner(agent, place, store.files, Budget(run, cancel, events))
        try:
            run = play_round(run, queue, store, sessions, events)
        except BranchMoved:
            return store.record_branch_move(run, sessions.budget.usage)
    return run


def play_round(
    run: Run, queue: TaskQueue, store: RunStore, sessions: SessionRunner, events: EventBus
) -> Run:
    """Play and record one round. If the agent cannot start, record the run's end instead."""
    workspace, budget = sessions.workspace, sessions.budget
    round_base(workspace, run)  # no session starts in a checkout that was moved
    queue = replace(queue, conflicts=store.take_in(run, with_conflicts=True))
    prompt = prepare_prompt(run, queue, store.files, sessions.agent.max_system_bytes, events)
    session = sessions.run_round(run, prompt)
    reply = read_reply(run, session, prompt)
    changes = _collect(run, store)
    if changes.is_empty and (end := stop.end_if_never_started(session, budget.cancel.signal)):
        end = structs.replace(end, denials=workspace.shell.denials.take(), seconds=budget.seconds)
        return store.record_end(run, stop.with_cause(end, budget.cancel))
    changes, checked = _check_on_latest_commit(run, reply, changes, store, sessions, events)
    round = assess(run, session, reply, changes, checked, budget.usage, budget.seconds)
    denials = workspace.shell.denials.take()
    round = structs.replace(
        round, task=queue.next, last_feedback=queue.last_feedback, denials=denials
    )
    return finish_round(run, round, changes.base, store, workspace)


def _collect(run: Run, store: RunStore) -> RoundChanges:
    """Collect what a session has changed, on top of what people have committed meanwhile."""
    workspace = store.workspace

    def collect() -> RoundChanges:
        take_back_if_unfit(workspace, run)
        store.take_in(run)
        base = round_base(workspace, run)
        return collect_changes(run, workspace.expecting(base.head), base)

    return retry_after_commits(workspace, collect)


def _check_on_latest_commit(
    run: Run,
    reply: Reply,
    changes: RoundChanges,
    store: RunStore,
    sessions: SessionRunner,
    events: EventBus,
) -> tuple[RoundChanges, Checked]:
    last = last_check(run, sessions)
    for checks_left in reversed(range(_MAX_CHECKS)):
        final = claims_done(run, reply) and not store.has_conflict
        gate = replace(_gate(run, reply, changes, final, sessions, events), last_check=last)
        checked = _check(run, gate, changes, final, sessions.budget)
        if not (checks_left and store.is_outdated(run, changes.base)):
            break
        events.warn("the branch got new commits meanwhile, so the files are checked again")
        store.workspace.index.discard()
        changes = _collect(run, store)
    return changes, checked


def _gate(
    run: Run,
    reply: Reply,
    changes: RoundChanges,
    final: bool,
    sessions: SessionRunner,
    events: EventBus,
) -> Gate:
    place, budget = sessions.place, sessions.budget
    spec = run.gate_spec_for(reply, changes.baseline, changes.moved_plan)
    spec = spec._replace(uncommitted=place.uncommitted(spec, changes.tree, final))
    commands = command_runner(run, run.next_number, sessions.files, budget)
    return Gate(spec, place.checks, commands, events)


def _check(run: Run, gate: Gate, changes: RoundChanges, final: bool, budget: Budget) -> Checked:
    try:
        budget.raise_if_stopped()
        return check_changes(run, gate, changes, final)
    except Cancelled as cancelled:
        return Checked(failure=cancelled.failure)
