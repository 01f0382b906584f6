"""The result of one run in a worker, and its score."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from msgspec import field, structs

from ralph_git.loop.allowance import for_rounds
from ralph_git.model.record import Record
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.templates import render
from ralph_git.workers.worker import WorkerResult

# "round" works on a task and "probe" only runs its gate. The others are single questions.
Role = Literal["round", "probe", "reflect", "propose", "build"]
SKILL_FOLDER = "skill/"  # where the builder writes
FAILED_SCORE = 0.1  # not 0, which crashes gepa's merge
FIRST_TRY_SCORE = 0.95


class RolloutResult(Record, frozen=True):
    verified: bool = False
    rounds: int = 0
    usage: Usage = Usage()
    feedback: str = ""  # the checks' output and the rounds' reflections
    message: str = ""
    files: dict[str, bytes] = {}
    is_over_budget: bool = field(default=False, name="is_cut")  # it used up its share
    is_refused: bool = False
    error: str = ""  # such as a failed login; never scored


def work_score(result: RolloutResult) -> float:
    """Score by the gate, then by the rounds."""
    if not result.verified:
        return FAILED_SCORE
    return 0.8 + 0.15 / result.rounds


def score(result: RolloutResult) -> float:
    """Return the work's score, with log2 of the tokens to break ties."""
    if not result.verified:
        return FAILED_SCORE
    doublings = int(math.log2(max(result.usage.tokens / 1000, 1)))
    return round(work_score(result) + 0.005 * max(1 - doublings / 16, 0), 6)


def mean_score(results: Sequence[RolloutResult]) -> float:
    return round(fmean(map(score, results)), 6)


def rollout_result(role: Role, worker: WorkerResult) -> RolloutResult:
    if not (run := worker.run):
        if role == "probe" and worker.is_refused:  # a commit may be older than the project's tests
            return RolloutResult(feedback=worker.error, is_refused=True)
        return RolloutResult(error=worker.error)
    if role == "probe":
        reports = "\n".join(check.report for check in run.verdict.failures)
        return RolloutResult(verified=run.verdict.passes_its_checks, feedback=reports)
    is_over_budget = not run.done and bool(for_rounds(run).exceeded(run.usage, 0))
    result = RolloutResult(run.verified, len(run.rounds), run.usage, is_over_budget=is_over_budget)
    if not (run.done or is_over_budget) and (error := _error(run)):
        return structs.replace(result, error=error)
    if role == "round":
        return structs.replace(result, feedback=render("evolve/trajectory.md.j2", run=run))
    message = worker.message.replace(run.latest_start.goal, "")
    return structs.replace(result, message=message, files=worker.files)


def _error(run: Run) -> str:
    """Return the error that ended a run through no fault of its candidate, if one did."""
    failure = run.rounds[-1].failure if run.rounds else None
    has_failed = failure and failure.kind in ("failed", "transient", "interrupted")
    if run.end and (has_failed or run.end.outcome in ("agent-error", "budget", "interrupted")):
        return run.end.reason or (failure.message if failure else run.end.outcome)
    return ""
