"""The loop: prompt, agent, gate, record, and again until a rule says stop."""

import signal

from ralph_git.agents.base import Agent
from ralph_git.events import EventBus
from ralph_git.gate.gate import Gate
from ralph_git.git.workspace import BranchMoved, Workspace
from ralph_git.history.branch import expected_head
from ralph_git.history.store import RunStore
from ralph_git.loop import stop
from ralph_git.loop.budget import Budget, command_runner
from ralph_git.loop.prompt import prepare_prompt
from ralph_git.loop.reviewer import review
from ralph_git.loop.round import assess, claims_done, collect_changes, finish_round, read_reply
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.journal import End
from ralph_git.model.run import Run
from ralph_git.model.session import Failure
from ralph_git.model.verdict import Verdict


def run_loop(
    run: Run,
    store: RunStore,
    workspace: Workspace,
    agent: Agent,
    cancel: CancelToken,
    events: EventBus,
) -> Run:
    """Play rounds until the run ends, and return it with its End recorded."""
    while not run.end:
        if end := stop.decide(run, cancel.signal):
            return store.record_end(run, end)
        run = store.load_edits(run)
        workspace = workspace.expecting(expected_head(run))
        try:
            run = play_round(run, store, workspace, agent, Budget(run, cancel, events), events)
        except BranchMoved:
            return store.record_end(run, _stop_on_branch_move(workspace))
    return run


def play_round(
    run: Run, store: RunStore, workspace: Workspace, agent: Agent, budget: Budget, events: EventBus
) -> Run:
    """Play and record one round. If the agent cannot start, record the run's end instead."""
    sessions = SessionRunner(agent, workspace, store.files, budget)
    gate = Gate(run.gate_spec, command_runner(run, run.next_number, store.files, budget), events)

    prompt = prepare_prompt(run, store, agent.max_system_bytes, events)
    session = sessions.run_round(run, prompt)
    changes = collect_changes(run, workspace)  # frozen files are restored here
    if changes.is_empty and (end := stop.end_if_never_started(session, budget.cancel.signal)):
        return store.record_end(run, end)
    reply = read_reply(run, session, prompt)
    verdict: Verdict | Failure
    try:
        budget.raise_if_stopped()
        final, same_tree = claims_done(run, reply), run.verdicts_on(changes.tree)
        verdict = gate.check(workspace, changes.tree, final, run.verdict, same_tree)
        verdict = review(run, verdict, sessions, events)
    except Cancelled as cancelled:
        verdict = cancelled.failure
    round = assess(run, session, reply, changes, verdict, budget.usage, budget.seconds)
    return finish_round(run, round, store, workspace)


def _stop_on_branch_move(workspace: Workspace) -> End:
    """Save the files and end the run. A person moved the checkout, so nothing else is touched."""
    saved = workspace.save(workspace.snapshot(), "the files when the branch was moved")
    reason = f"the checkout was moved in mid-round; its files are also saved in {saved[:10]}"
    return End(outcome="interrupted", reason=reason, signal=signal.SIGINT)
