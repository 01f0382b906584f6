"""Detecting rounds that make no progress. Each detector returns a reason, or an empty string."""

from collections.abc import Callable
from statistics import median

from msgspec import structs

from ralph_git.loop.progress import is_progress
from ralph_git.memory import decisions
from ralph_git.model.journal import Flag, Round
from ralph_git.model.run import Run
from ralph_git.units import format_duration

_CHURN_SHARE = 0.3
_CHURN_MIN_LINES = 10  # below this, any fix is a large share
_SLOW_MIN_SECONDS = 180
_MAX_PERIOD = 50  # rounds


def add_signals(run: Run, round: Round) -> Round:
    """Return the round with its progress, similarity and flags filled in."""
    previous = run.last_round.reply.decision if run.last_round else ""
    round = structs.replace(
        round,
        progress=round.kept and round.verdict is not None and is_progress(run, round.verdict),
        similarity=decisions.similarity(previous, round.reply.decision),
    )
    if round.done or round.awaits_approval or round.verdict is None:
        return round
    repeated = None if round.progress else _repeated_round(run, round)
    round = structs.replace(round, repeats_round=repeated)
    raised = {flag: reason for flag, signal in SIGNALS.items() if (reason := signal(run, round))}
    return structs.replace(round, flags=round.flags | raised)


def ghost(run: Run, round: Round) -> str:
    """Detect a round that claims work but changes no file."""
    if round.changed or round.attempt or round.reply.blocked or not run.settings.verify_files:
        return ""
    if round.reply.claims_edits:
        return "it claimed edits, but no file changed"
    known = decisions.normalized_items(run.last_round.reply.decision if run.last_round else "")
    new_items = decisions.normalized_items(round.reply.decision) - known
    return "it made new decisions, but no file changed" if new_items else ""


def oscillation(run: Run, round: Round) -> str:
    if round.repeats_round is None:
        return ""
    has_same_files = round.tree == _tree_of(run, round.repeats_round)
    what = "the files are" if has_same_files else "the decision is"
    return f"{what} back at round {round.repeats_round}"


def churn(run: Run, round: Round) -> str:
    """Detect a round that rewrites much of the run's own code without progress."""
    rewritten = round.lines.rewritten
    if round.progress or not rewritten or (run.job and run.job.conflicts):
        return ""
    written = sum(r.lines.added - r.lines.rewritten for r in run.rounds if r.kept)
    if written < _CHURN_MIN_LINES or rewritten <= written * _CHURN_SHARE:
        return ""
    return (
        f"it rewrote {rewritten} of the {written} lines that this run had written, for no progress"
    )


def slow(run: Run, round: Round) -> str:
    if round.seconds <= _SLOW_MIN_SECONDS or not run.rounds:
        return ""
    usual = median(earlier.seconds for earlier in run.rounds)
    if round.seconds <= 2 * usual:
        return ""
    return f"it took {format_duration(round.seconds)}; the median is {format_duration(usual)}"


SIGNALS: dict[Flag, Callable[[Run, Round], str]] = {
    "ghost": ghost,
    "oscillation": oscillation,
    "churn": churn,
    "slow": slow,
}


def _repeated_round(run: Run, round: Round) -> int | None:
    """Find the latest round, two or more back, whose files or decision this round returns to."""
    recent = [earlier for earlier in run.own_rounds[-_MAX_PERIOD:] if not earlier.dropped]
    if not recent:
        return None
    *older, previous = recent
    if round.changed and round.tree != previous.tree:
        for number in (*(earlier.number for earlier in reversed(older)), 0):
            if _tree_of(run, number) == round.tree:
                return number
    items = decisions.normalized_items(round.reply.decision)
    if round.similarity is None or round.similarity >= run.settings.stability_threshold:
        return None
    same = (
        r.number for r in reversed(older) if decisions.normalized_items(r.reply.decision) == items
    )
    return next(same, None)


def _tree_of(run: Run, number: int) -> str:
    found = run.round(number)
    return found.tree if found else run.start_tree
