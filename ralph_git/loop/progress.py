"""Comparing a verdict with the run's earlier ones."""

from collections.abc import Iterator
from itertools import chain

from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict
from ralph_git.units import parse_target


def is_progress(run: Run, verdict: Verdict) -> bool:
    """Return whether the verdict beats the run's best so far in any one respect."""
    better = dict(_scores(verdict, run.settings.target))
    # Latest first: in a stalled run, the last round already matches every score.
    earlier = (round.verdict for round in reversed(run.own_rounds) if round.kept and round.verdict)
    for other in chain(earlier, [run.latest_start.verdict]) if better else ():
        scores = dict(_scores(other, run.settings.target))
        better = {
            key: score for key, score in better.items() if key not in scores or score > scores[key]
        }
        if not better:
            break
    return bool(better)


def _scores(verdict: Verdict, target: str) -> Iterator[tuple[str, float]]:
    """Yield the verdict's scores by name. Higher is better."""
    for check in (check for check in verdict.checks if check.kind == "verify"):
        missing = check.tests.missing if check.tests else 0  # deleting a test fixes nothing
        if not check.blocks:
            yield f"passes: {check.name}", 1
        if not check.blocks or check.failing is not None:
            yield f"failing: {check.name}", -(check.failing or 0) - missing
        if check.tests and check.tests.fixed:
            yield f"fixed: {check.name}", check.tests.fixed
    for check in verdict.checks:
        if check.kind == "finding" and check.passed:
            yield f"passes: {check.name}", 1
        elif check.kind == "holdout":
            yield "holdout", -(check.failing or 0)
    if verdict.tasks:
        yield "tasks", verdict.tasks.done
    if verdict.metric is not None and target:
        yield "metric", parse_target(target).score(verdict.metric)
