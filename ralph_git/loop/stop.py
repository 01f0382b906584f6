"""Deciding whether a run ends, as a pure function of its rounds."""

from collections.abc import Callable
from itertools import takewhile

from msgspec import structs

from ralph_git.agents.base import SessionResult
from ralph_git.loop.allowance import for_rounds
from ralph_git.loop.done import end_if_finished
from ralph_git.model.cancel import CancelToken
from ralph_git.model.journal import End, Round
from ralph_git.model.run import Run
from ralph_git.model.session import FATAL, Failure
from ralph_git.plans.queue import TaskQueue
from ralph_git.text import join_names, one_line, plural

FAILURES_IN_A_ROW = 3
MAX_OSCILLATIONS = 3  # the agent is warned after the first
_FAILED = ("failed", "transient")
_NO_QUEUE = TaskQueue()


def decide(run: Run, signal: int = 0, queue: TaskQueue = _NO_QUEUE) -> End | None:
    """Return the run's end, or None for another round.

    Finished work comes first, so that the last allowed round can still succeed.
    """
    rounds, at_limit = run.rounds_since_resume, end_at_limit(run, signal)
    if not rounds:
        return at_limit
    if _is_confirmed(run, rounds[-1]) and not queue.has_open_tasks:
        may_go_on = not at_limit or at_limit.outcome == "interrupted"  # after a resume
        return end_if_finished(run, queue, may_go_on) or at_limit
    for rule in _RULES:
        if end := rule(run, rounds, queue):
            return end
    return at_limit


def end_at_limit(run: Run, signal: int = 0) -> End | None:
    """Return the end for a spent budget, a signal or the cap, if there is one."""
    if reason := for_rounds(run).exceeded(run.usage, run.seconds):
        return End(outcome="budget", reason=reason)
    if signal:
        return End(outcome="interrupted", signal=signal)
    if len(run.rounds) >= run.settings.max_iterations:
        return End(outcome="cap")
    return None


def end_if_never_started(session: SessionResult, signal: int) -> End | None:
    """End the run without recording a round, if the agent never reached its model."""
    if not session.failure or session.usage.tokens:
        return None
    if session.failure.kind == "interrupted":
        return End(outcome="interrupted", signal=signal)
    end = _fatal_failure(session.failure)
    return end and structs.replace(end, hint=end.hint or session.fallback_error)


def with_cause(end: End, cancel: CancelToken) -> End:
    return structs.replace(end, reason=cancel.cause) if end.signal and cancel.cause else end


def _fatal_failure(failure: Failure | None) -> End | None:
    """End the run for a failure that another round cannot fix."""
    match failure:
        case Failure(kind=kind, hint=hint) if kind in FATAL:
            return End(outcome="agent-error", reason=failure.message, failure_kind=kind, hint=hint)
        case Failure(kind="limit"):
            return End(outcome="budget", reason=f"a limit lasts past --max-wait: {failure.message}")
        case Failure(kind="budget"):
            return End(outcome="budget", reason=failure.message)
    return None


def next_round_is_closing(run: Run) -> bool:
    """Return whether the next round must either promise or do what remains."""
    may_end = run.next_number >= run.settings.min_iterations and run.verdict.passes_if_approved
    return may_end and bool(_convergence_reason(run, run.rounds_since_resume))


def _is_confirmed(run: Run, last: Round) -> bool:
    """Return whether the gate has confirmed the last round's promise, for the present files."""
    if run.verdict.tree != last.tree:
        return False
    if last.awaits_approval:
        return run.verdict.awaits_approval  # the check at a resume finds no waiver and no doubt
    return last.done and run.verdict.passed


def _agent_error(_run: Run, rounds: list[Round], _queue: TaskQueue) -> End | None:
    failed = _streak(rounds, lambda r: r.failure is not None and r.failure.kind in _FAILED)
    if len(failed) >= FAILURES_IN_A_ROW and (failure := rounds[-1].failure):
        reason = f"the agent failed {len(failed)} rounds in a row: {failure.message}"
        return End(outcome="agent-error", reason=reason, hint=failure.hint)
    return _fatal_failure(rounds[-1].failure)


def _service_is_down(run: Run, rounds: list[Round], _queue: TaskQueue) -> End | None:
    """End as blocked. If the round's own change may be the cause, one more round may fix that."""
    since_start = [round for round in rounds[-2:] if round.number > run.rounds_at_last_start]
    down = _streak(since_start, lambda r: bool(r.failure and r.failure.kind == "service"))
    if down and (failure := down[0].failure) and (down[1:] or not down[0].changed):
        return End(outcome="blocked", reason=failure.message, failure_kind=failure.kind)
    return None


def _blocked(run: Run, rounds: list[Round], queue: TaskQueue) -> End | None:
    """End once no task is ready, or after --patience blocked rounds; with no tasks, after one."""

    def waits(round: Round) -> bool:
        is_new = (
            round.number > run.rounds_at_last_start and round.last_feedback >= queue.last_feedback
        )
        return bool(round.reply.blocked) and is_new and not round.progress

    blocked, last = len(_streak(rounds, waits)), rounds[-1]
    if blocked and not (last.task or queue.next):
        return End(outcome="blocked", reason=last.reply.blocked)
    if blocked < run.settings.patience and (queue.next or not queue.parked):
        return None
    first, *others = [question.text for question in queue.unanswered] or [last.reply.blocked]
    more = f" (and {plural(len(others), 'more question')})" if others else ""
    return End(outcome="blocked", reason=one_line(first) + more)


def _stalled(run: Run, rounds: list[Round], queue: TaskQueue) -> End | None:
    """End if the run has stopped moving. A task that was parked or skipped does not count."""
    rounds = _streak(rounds, lambda round: not (round.reply.blocked and round.task))[::-1]
    if not rounds or (queue.next not in (None, rounds[-1].task) and not rounds[-1].changed):
        return None
    reason = _oscillation_reason(run, rounds) or _failing_task_reason(run, rounds)
    if not run.verdict.passes_if_approved:
        reason = reason or _convergence_reason(run, rounds)
    elif rounds[-1].closing and not (rounds[-1].changed or rounds[-1].awaits_approval):
        reason = "the gate passes, but asked to finish, the agent neither promised nor worked"
    if reason and (tests := run.verdict.old_failures):
        reason += f"; failing since the start: {join_names(tests, 3)}"
    if reason and (files := [c.result for c in run.verdict.failures if c.kind == "files"]):
        reason += f"; {files[0]}"
    return End(outcome="stalled", reason=reason) if reason else None


_RULES = (_agent_error, _service_is_down, _blocked, _stalled)


def _convergence_reason(run: Run, rounds: list[Round]) -> str:
    """Return why the run has stopped changing, or an empty string."""
    settings, passes = run.settings, run.verdict.passes_if_approved
    idle = _streak(rounds[-settings.patience :], lambda r: not r.changed and not r.progress)
    if len(idle) >= settings.patience:
        return f"no file has changed for {plural(len(idle), 'round')}"

    def repeats(round: Round) -> bool:
        has_passed = not round.verdict or round.verdict.passes_if_approved
        same_result = not round.kept or has_passed == passes
        is_similar = (round.similarity or 0) >= settings.stability_threshold
        return is_similar and same_result and not round.progress

    needed = 1 if passes else settings.patience
    if len(_streak(rounds[-needed:], repeats)) >= needed:
        return f"the same decision {needed + 1} times in a row, with no progress"
    return ""


def _failing_task_reason(run: Run, rounds: list[Round]) -> str:
    """Return why a task is taken to be stuck, though it changes files. Others need the rounds."""
    if not (run.job and run.job.task):
        return ""
    red = _streak(rounds, lambda r: r.verdict is not None and not r.verdict.passes_if_approved)
    failures = [sum(c.failing or 1 for c in r.verdict.failed_checks) for r in red if r.verdict]
    first_best = max(range(len(red)), key=lambda n: (-failures[n], n), default=0)
    stuck, patience = red[: first_best + 1], run.settings.patience  # latest first
    if sum(round.reply.promised for round in stuck) > patience or len(stuck) > 2 * patience:
        return f"its checks have failed for {len(stuck)} rounds, and got no better"
    return ""


def _oscillation_reason(run: Run, rounds: list[Round]) -> str:
    """Return why the run is stuck in a cycle, or an empty string.

    Once the gate passes, a repeated decision with new files may be real work.
    """
    if "oscillation" not in rounds[-1].flags:
        return ""
    without_progress = _streak(rounds, lambda round: not round.progress)
    oscillations = sum("oscillation" in round.flags for round in without_progress)
    is_new_work = run.verdict.passes_if_approved and all(
        r.tree != rounds[-1].tree for r in rounds[:-1]
    )
    if oscillations < MAX_OSCILLATIONS or is_new_work:
        return ""
    return f"it keeps going back and forth: {rounds[-1].flags['oscillation']}"


def _streak(rounds: list[Round], test: Callable[[Round], bool]) -> list[Round]:
    """Return the latest rounds that all pass the test."""
    return list(takewhile(test, reversed(rounds)))
