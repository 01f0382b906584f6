"""What --json prints and the Python API returns. Add to these fields, and never change them."""

from typing import Any, Literal

import msgspec

from ralph_git.errors import RalphError
from ralph_git.model.journal import KILLED, End, Outcome, Round
from ralph_git.model.review import Point
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import PlanCounts, Verdict
from ralph_git.report import format
from ralph_git.report.jobs import JobLine
from ralph_git.report.overview import Overview


class TestCounts(msgspec.Struct, frozen=True):
    passed: int
    failed: int
    skipped: int


class CheckFields(msgspec.Struct, frozen=True):
    kind: str
    name: str
    passed: bool
    result: str


class WaiverFields(msgspec.Struct, frozen=True):
    id: str
    kind: str
    subject: str
    reason: str
    granted: bool
    evidence: str
    tests: list[str]
    group: str


class DoubtFields(msgspec.Struct, frozen=True):
    kind: str
    path: str
    line: int
    text: str
    id: str
    reason: str
    holds: bool
    granted: bool
    cleared: str


class PointFields(msgspec.Struct, frozen=True):
    text: str
    status: str
    command: str | None


class QuestionFields(msgspec.Struct, frozen=True):
    task: str | None
    text: str


class JobFields(msgspec.Struct, frozen=True):
    id: int | None
    task: str | None
    attempt: int | None
    state: str
    rounds: list[int]
    branch: str | None
    commit: str | None


class RunSummary(msgspec.Struct, frozen=True, kw_only=True):
    run: str | None = None  # None if the task ended before a run was recorded
    outcome: Outcome | Literal["running", "refused"]
    verified: bool = False
    rounds: int = 0
    tokens: int = 0
    cache_read_tokens: int = 0
    tokens_estimated: bool = False
    tokens_lower_bound: bool = False
    cost_usd: float | None = 0.0
    headline: str
    reason: str
    exit_code: int | None
    seconds: float | None = None
    branch: str | None = None
    commit: str | None = None
    gate: str | None = None
    tasks: PlanCounts | None = None
    metric: float | None = None
    tests: TestCounts | None = None
    waivers: list[WaiverFields] = []
    doubts: list[DoubtFields] = []
    points: list[PointFields] = []
    questions: list[QuestionFields] = []
    jobs: list[JobFields] = []
    pull_request: str | None = None


class CheckSummary(msgspec.Struct, frozen=True, kw_only=True):
    outcome: Literal["pass", "fail", "blocked", "interrupted"]
    headline: str
    exit_code: int
    base: str
    checks: list[CheckFields] = []
    tests: TestCounts | None = None
    waivers: list[WaiverFields] = []
    doubts: list[DoubtFields] = []
    points: list[PointFields] = []


def summarize(overview: Overview) -> RunSummary:
    run, heartbeat = overview.run, overview.heartbeat
    usage = heartbeat.total_usage(run) if heartbeat else run.usage
    has_branch = run.branch and not (run.first_start.clean_slate and run.changed_nothing)
    return RunSummary(
        run=run.name,
        outcome="running" if heartbeat else run.outcome,
        verified=run.verified,
        rounds=len(run.rounds),
        **_usage_fields(usage),
        headline="running" if heartbeat else format.headline(run),
        reason="" if heartbeat else _reason(run),
        exit_code=run.end.exit_code if run.end and run.end.outcome == run.outcome else None,
        seconds=round(run.seconds, 1),
        branch=run.branch if has_branch else None,
        commit=run.tip,
        gate=run.verdict.status,
        tasks=run.verdict.tasks,
        metric=run.verdict.metric,
        questions=[QuestionFields(each.task or None, each.text) for each in overview.questions],
        pull_request=overview.pull_request or None,
        jobs=list(map(_job_fields, overview.job_lines)),
        **_gate_fields(run.verdict, run.points),
    )


def summarize_check(base: str, verdict: Verdict) -> CheckSummary:
    return CheckSummary(
        outcome="pass" if verdict.passed else "blocked" if verdict.awaits_approval else "fail",
        headline=format.check_headline(verdict),
        exit_code=0 if verdict.passed else 6 if verdict.awaits_approval else 1,
        base=base,
        checks=_checks(verdict),
        **_gate_fields(verdict, verdict.points),
    )


def summary_of_stopped_check(base: str, signal: int) -> CheckSummary:
    headline = "the checks were stopped"
    return CheckSummary(outcome="interrupted", headline=headline, exit_code=128 + signal, base=base)


def summary_without_run(end: End, verified: bool = False) -> RunSummary:
    return RunSummary(
        outcome=end.outcome,
        verified=verified,
        headline=end.reason if end.outcome == "blocked" else f"{end.outcome} before round 1",
        reason=end.reason,
        exit_code=end.exit_code,
    )


def summary_of_start(name: str) -> RunSummary:
    return RunSummary(run=name, outcome="running", headline="starting", reason="", exit_code=None)


def summary_of_refusal(error: RalphError) -> RunSummary:
    reason = error.first_line.removesuffix(":")
    headline = f"refused: {reason}"
    return RunSummary(
        outcome="refused", headline=headline, reason=reason, exit_code=error.exit_code
    )


def round_as_json(round: Round) -> dict[str, Any]:
    agent, _, model = round.agents[-1].partition(":") if round.agents else ("", "", "")
    return {
        "round": round.number,
        "commit": round.commit,
        "summary": round.reply.summary,
        "gate": round.gate,
        "flags": list(round.flags),
        **_usage_fields(round.usage),
        "similarity": round.similarity,
        "seconds": round.seconds,
        "promised": round.reply.promised,
        "progress": round.progress,
        "dropped": round.dropped,
        "attempt": round.attempt or None,
        "metric": round.verdict.metric if round.verdict else None,
        "reflection": round.reply.reflection,
        "decision": round.reply.decision,
        "checks": _checks(round.verdict) if round.verdict else [],
        "tests": _test_counts(round.verdict) if round.verdict else None,
        "task": round.task.title if round.task else None,
        "job": round.job or None,
        "agent": agent or None,
        "model": model or None,
        "denials": list(round.denials),
    }


def _reason(run: Run) -> str:
    if not run.end:
        return KILLED
    return run.end.reason if run.end.outcome == run.outcome else "its work was undone"


def _job_fields(line: JobLine) -> JobFields:
    job = line.job
    return JobFields(
        id=job.id if job else None,
        task=(job.task.title if job.task else None) if job else line.title,
        attempt=(job.attempt or None) if job else None,
        state=line.state,
        rounds=[round.number for round in line.rounds],
        branch=job.branch if job and job.state != "landed" and job.has_work else None,
        commit=(job.merge if job.state == "landed" else job.tip) if job else None,
    )


def _gate_fields(verdict: Verdict, points: list[Point]) -> dict[str, Any]:
    return {
        "points": [PointFields(each.text, each.status, each.command or None) for each in points],
        "tests": _test_counts(verdict),
        "waivers": msgspec.convert(verdict.waivers, list[WaiverFields], from_attributes=True),
        "doubts": msgspec.convert(verdict.doubts, list[DoubtFields], from_attributes=True),
    }


def _checks(verdict: Verdict) -> list[CheckFields]:
    return msgspec.convert(verdict.checks, list[CheckFields], from_attributes=True)


def _test_counts(verdict: Verdict) -> TestCounts | None:
    runs = [(c.tests.passed, c.tests.failed, c.tests.skipped) for c in verdict.checks if c.tests]
    return TestCounts(*map(sum, zip(*runs, strict=True))) if runs else None


def _usage_fields(usage: Usage) -> dict[str, Any]:
    return {
        "tokens": usage.tokens,
        "cache_read_tokens": usage.cache_read,
        "tokens_estimated": usage.estimated,
        "tokens_lower_bound": usage.is_lower_bound,
        "cost_usd": usage.cost_usd,
    }
