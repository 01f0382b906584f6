"""Go on, or an outcome: a pure function of the rounds so far."""

from collections.abc import Callable
from itertools import takewhile

from ralph_git.rounds import End, Fault, Round, Usage
from ralph_git.run import Run
from ralph_git.settings import Settings
from ralph_git.text import plural
from ralph_git.units import show_count, show_duration

FAILURES_IN_A_ROW = 3
SWINGS = 3  # the first is confronted in the next prompt; two more show that it did not help


def decide(run: Run, signal: int = 0) -> End | None:
    """The first rule that applies. Done comes first, so the last allowed round can still win."""
    rounds = run.unsettled
    for rule in _RULES if rounds else ():
        if end := rule(run, rounds):
            return end
    if spent := overspent(run.settings, run.usage, run.seconds):
        return End(outcome="budget", reason=spent)
    if signal:
        return End(outcome="interrupted", signal=signal)
    if len(run.rounds) >= run.settings.max_iterations:
        return End(outcome="cap")
    return None


def overspent(settings: Settings, usage: Usage, seconds: float) -> str:
    if usage.tokens >= settings.max_tokens:
        return f"--max-tokens {show_count(settings.max_tokens)} is spent"
    if settings.max_cost and usage.cost >= settings.max_cost:
        return f"--max-cost ${settings.max_cost:g} is spent"
    if settings.max_time and seconds >= settings.max_time:
        return f"--max-time {show_duration(settings.max_time)} is up"
    return ""


def before_any_work(round: Round, signal: int) -> End | None:
    """An agent that never reached its model has not had a round."""
    if not round.fault or round.changed or round.attempt or round.usage.tokens:
        return None
    if round.fault.kind == "interrupted":
        return End(outcome="interrupted", signal=signal)
    return _after_fault(round.fault)


def _after_fault(fault: Fault | None) -> End | None:
    """Those that another round cannot help."""
    match fault:
        case Fault(kind="login" | "denied"):
            return End(outcome="agent-error", reason=fault.words, fault=fault.kind)
        case Fault(kind="limit"):
            return End(outcome="budget", reason=f"a limit lasts past --max-wait: {fault.words}")
        case Fault(kind="budget"):
            return End(outcome="budget", reason=fault.words)
    return None


def is_closing(run: Run) -> bool:
    """Is the next round the one that must promise, or do what remains?"""
    may_end = run.next_number >= run.settings.min_iterations
    return may_end and run.verdict.holds and bool(_converged(run, run.unsettled))


def _done(run: Run, rounds: list[Round]) -> End | None:
    """Not if someone has changed the files since."""
    is_done = rounds[-1].done and run.verdict.holds and run.verdict.tree == rounds[-1].tree
    return End(outcome="done") if is_done else None


def _agent_error(run: Run, rounds: list[Round]) -> End | None:
    failed = _streak(rounds, lambda r: r.fault is not None and r.fault.kind in _FAILED)
    if len(failed) >= FAILURES_IN_A_ROW and (fault := rounds[-1].fault):
        reason = f"the agent failed {len(failed)} rounds in a row: {fault.words}"
        return End(outcome="agent-error", reason=reason)
    return _after_fault(rounds[-1].fault)


def _blocked(run: Run, rounds: list[Round]) -> End | None:
    last = rounds[-1]
    if last.reply.blocked and not last.progress:
        return End(outcome="blocked", reason=last.reply.blocked)
    if last.only_old_tests_fail and sum(round.only_old_tests_fail for round in rounds) >= 2:
        reason = "twice the checks passed only because tests were changed"
        return End(outcome="blocked", reason=reason)
    return None


def _stalled(run: Run, rounds: list[Round]) -> End | None:
    reason = _swinging(run, rounds)
    if not run.verdict.holds:
        reason = reason or _converged(run, rounds)
    elif rounds[-1].closing and not rounds[-1].changed:
        reason = "the gate holds, but asked to finish, the agent neither promised nor worked"
    return End(outcome="stalled", reason=reason) if reason else None


_RULES = (_done, _agent_error, _blocked, _stalled)
_FAILED = ("failed", "transient")


def _converged(run: Run, rounds: list[Round]) -> str:
    settings, holds = run.settings, run.verdict.holds
    idle = _streak(rounds[-settings.patience :], lambda r: not r.changed and not r.progress)
    if len(idle) >= settings.patience:
        return f"no file has changed for {plural(len(idle), 'round')}"

    def repeats(round: Round) -> bool:
        as_now = not round.kept or (round.gate != "fail") == holds
        alike = (round.similarity or 0) >= settings.stability_threshold
        return alike and as_now and not round.progress

    needed = 1 if holds else settings.patience
    if len(_streak(rounds[-needed:], repeats)) >= needed:
        return f"the same decision {needed + 1} times in a row, with no progress"
    return ""


def _swinging(run: Run, rounds: list[Round]) -> str:
    """Once the gate holds, a repeated decision with new files may be honest polishing."""
    if "oscillation" not in rounds[-1].flags:
        return ""
    quiet = _streak(rounds, lambda round: not round.progress)
    swings = sum("oscillation" in round.flags for round in quiet)
    is_new_work = run.verdict.holds and all(r.tree != rounds[-1].tree for r in rounds[:-1])
    if swings < SWINGS or is_new_work:
        return ""
    return f"it keeps swinging back and forth: {rounds[-1].flags['oscillation']}"


def _streak(rounds: list[Round], test: Callable[[Round], bool]) -> list[Round]:
    return list(takewhile(test, reversed(rounds)))
