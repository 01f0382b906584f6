"""Signs that a run is going nowhere. Each looks at a new round and says what it saw, or nothing."""

from collections.abc import Callable
from statistics import median

from msgspec import structs

from ralph_git.memory import decisions
from ralph_git.memory.progress import is_progress
from ralph_git.rounds import Flag, Round
from ralph_git.run import Run
from ralph_git.units import show_duration

_CHURN_SHARE = 0.3
_CHURN_FLOOR = 10  # lines; below it, any fix is a large share
_SLOW_FLOOR = 180  # seconds
_LONGEST_PERIOD = 50  # rounds


def assess(run: Run, round: Round) -> Round:
    """The new round, with how it compares to those before it."""
    previous = run.last.reply.decision if run.last else ""
    round = structs.replace(
        round,
        progress=round.kept and round.verdict is not None and is_progress(run, round.verdict),
        similarity=decisions.similarity(previous, round.reply.decision),
    )
    if round.done or round.verdict is None:
        return round
    round = structs.replace(round, back_to=None if round.progress else _back_to(run, round))
    raised = {flag: saw for flag, signal in SIGNALS.items() if (saw := signal(run, round))}
    return structs.replace(round, flags=round.flags | raised)


def ghost(run: Run, round: Round) -> str:
    if round.changed or round.attempt or not run.settings.verify_files:
        return ""
    if round.reply.claims_edits:
        return "it claimed edits, but no file changed"
    known = decisions.essence(run.last.reply.decision if run.last else "")
    is_new = decisions.essence(round.reply.decision) - known
    return "it made new decisions, but no file changed" if is_new else ""


def oscillation(run: Run, round: Round) -> str:
    if round.back_to is None:
        return ""
    what = "the files are" if round.tree == _tree_of(run, round.back_to) else "the decision is"
    return f"{what} back at round {round.back_to}"


def churn(run: Run, round: Round) -> str:
    rewritten = round.lines.rewritten
    if round.progress or not rewritten:
        return ""
    written = sum(r.lines.added - r.lines.rewritten for r in run.rounds if r.kept)
    if written < _CHURN_FLOOR or rewritten <= written * _CHURN_SHARE:
        return ""
    return (
        f"it rewrote {rewritten} of the {written} lines that this run had written, for no progress"
    )


def slow(run: Run, round: Round) -> str:
    if round.seconds <= _SLOW_FLOOR or not run.rounds:
        return ""
    usual = median(earlier.seconds for earlier in run.rounds)
    if round.seconds <= 2 * usual:
        return ""
    return f"it took {show_duration(round.seconds)}; the median is {show_duration(usual)}"


SIGNALS: dict[Flag, Callable[[Run, Round], str]] = {
    "ghost": ghost,
    "oscillation": oscillation,
    "churn": churn,
    "slow": slow,
}


def _back_to(run: Run, round: Round) -> int | None:
    """The latest round, two or more back, that this one returns to after having left it."""
    recent = [earlier for earlier in run.rounds[-_LONGEST_PERIOD:] if not earlier.dropped]
    if not recent:
        return None
    *older, previous = recent
    if round.changed and round.tree != previous.tree:
        for number in (*(earlier.number for earlier in reversed(older)), 0):
            if _tree_of(run, number) == round.tree:
                return number
    essence = decisions.essence(round.reply.decision)
    if round.similarity is None or round.similarity >= run.settings.stability_threshold:
        return None
    same = (r.number for r in reversed(older) if decisions.essence(r.reply.decision) == essence)
    return next(same, None)


def _tree_of(run: Run, number: int) -> str:
    return run.rounds[number - 1].tree if number else run.first.verdict.tree
