"""The loop: prompt, agent, gate, record, and again until a rule says stop."""

from dataclasses import replace
from functools import partial

from msgspec import structs

from ralph_git.agents.base import Agent, SessionResult
from ralph_git.events import EventBus
from ralph_git.gate.gate import Gate
from ralph_git.git.head import retry_after_commits
from ralph_git.git.workspace import BranchMoved, Workspace
from ralph_git.history.agent_commits import take_back_if_unfit
from ralph_git.history.branch import RoundBase, round_base
from ralph_git.history.store import RunStore
from ralph_git.loop import stop
from ralph_git.loop.budget import Budget, command_runner
from ralph_git.loop.prompt import prepare_prompt
from ralph_git.loop.reviewer import review
from ralph_git.loop.round import (
    assess,
    check_changes,
    claims_done,
    collect_changes,
    finish_round,
    read_reply,
    with_services,
)
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.journal import End, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Reply
from ralph_git.model.verdict import Verdict
from ralph_git.plans.queue import TaskQueue
from ralph_git.sandbox.services import Services


def run_loop(
    run: Run,
    store: RunStore,
    workspace: Workspace,
    agent: Agent,
    services: Services,
    cancel: CancelToken,
    events: EventBus,
) -> Run:
    """Play rounds until the run ends, and return it with its End recorded."""
    while not run.end:
        with store.steering_lock():
            queue = store.next_queue(run)
            if end := stop.decide(run, cancel.signal, queue):
                return store.record_end(run, stop.with_cause(end, cancel))
        run = store.begin_round(run)
        budget = Budget(run, cancel, events)
        sessions = SessionRunner(agent, workspace, store.files, budget, services)
        try:
            run = play_round(run, queue, store, sessions, events)
        except BranchMoved:
            return store.record_branch_move(run, budget.usage)
    return run


def play_round(
    run: Run, queue: TaskQueue, store: RunStore, sessions: SessionRunner, events: EventBus
) -> Run:
    """Play and record one round. If the agent cannot start, record the run's end instead."""
    round_base(sessions.workspace, run)  # no session starts on another branch
    prompt = prepare_prompt(run, queue, store.files, sessions.agent.max_system_bytes, events)
    session = sessions.run_round(run, prompt)
    reply = read_reply(run, session, prompt)
    check = partial(_check_round, run, session, reply, sessions, events)
    base, round = retry_after_commits(sessions.workspace, check)
    denials = sessions.workspace.shell.denials.take()
    if isinstance(round, End):
        end = structs.replace(round, denials=denials, seconds=sessions.budget.seconds)
        return store.record_end(run, end)
    round = structs.replace(
        round, task=queue.next, last_feedback=queue.last_feedback, denials=denials
    )
    return finish_round(run, round, base, store, sessions.workspace)


def _check_round(
    run: Run, session: SessionResult, reply: Reply, sessions: SessionRunner, events: EventBus
) -> tuple[RoundBase, Round | End]:
    """Collect and check what a session changed. Raises BranchMoved if HEAD moves meanwhile."""
    take_back_if_unfit(sessions.workspace, run)
    base, budget = round_base(sessions.workspace, run), sessions.budget
    workspace = sessions.workspace.expecting(base.head)
    changes = collect_changes(run, workspace, base)  # frozen files are restored here
    commands = command_runner(run, run.next_number, sessions.files, budget)
    gate = Gate(run.gate_spec_for(reply, changes.baseline, changes.moved_plan), commands, events)
    if changes.is_empty and (end := stop.end_if_never_started(session, budget.cancel.signal)):
        return base, stop.with_cause(end, budget.cancel)
    verdict: Verdict | Failure
    try:
        budget.raise_if_stopped()
        check = partial(check_changes, run, gate, workspace, changes, claims_done(run, reply))
        run, verdict = with_services(sessions.services, check)
        verdict = review(run, verdict, replace(sessions, workspace=workspace), events)
    except Cancelled as cancelled:
        verdict = cancelled.failure
    workspace.raise_if_moved()
    return base, assess(run, session, reply, changes, verdict, budget.usage, budget.seconds)
