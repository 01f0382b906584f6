"""Runs, rounds and checks as text, wherever they are shown."""

from collections.abc import Iterator
from textwrap import indent
from typing import Literal

from ralph_git.model.journal import KILLED, Round
from ralph_git.model.review import Point
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import CheckResult, GateStatus, PlanCounts, Verdict
from ralph_git.model.waivers import Doubt, count_findings
from ralph_git.text import join_names, one_line, plural
from ralph_git.units import format_count, format_duration

UNCHECKED = "the latest files were not checked; the gate's results are for earlier ones"


def headline(run: Run) -> str:
    after = f"after {plural(len(run.rounds), 'iteration')}"
    if run.end is None:
        return f"interrupted {after}: {KILLED}"
    if run.awaits_approval and run.end.outcome == "blocked":
        return f"awaits approval {after}: {count_findings(run.verdict.pending)}"
    if run.end.outcome == "cap":
        return f"hit iteration cap {after}: not done"
    if run.verified:
        return f"done {after}{_with_doubts(run.verdict)}{_with_points(run.points)}"
    if run.done:
        return f"done {after}, unverified{_with_doubts(run.verdict)}{_with_points(run.points)}"
    if run.end.outcome == "done":
        return f"done {after}, and undone {'in part ' if run.last_round else ''}since"
    return ": ".join(filter(None, (f"{run.end.outcome} {after}", one_line(run.end.reason, 500))))


def check_headline(verdict: Verdict) -> str:
    details = _with_doubts(verdict) + _with_points(verdict.points)
    if verdict.awaits_approval:
        return f"the gate passes only with approval{details}"
    return f"the gate passes{details}" if verdict.passed else "the gate fails"


def _with_doubts(verdict: Verdict) -> str:
    count = len(_open_doubts(verdict))
    return f", with {plural(count, 'doubt')}" if count else ""


def _with_points(points: list[Point]) -> str:
    shown = sum(point.status == "shown" for point in points)
    text = f", {shown} of {plural(len(points), 'point')} shown" if points else ""
    if unsettled := sum(point.is_unsettled for point in points):
        return f"{text}, {unsettled} unsettled"
    return text


def _open_doubts(verdict: Verdict) -> list[Doubt]:
    return [doubt for doubt in verdict.doubts if not (doubt.granted or doubt.cleared)]


def outcome(run: Run) -> str:
    """Return the outcome in a word. Finished work is not called blocked."""
    return "to approve" if run.awaits_approval and run.outcome == "blocked" else run.outcome


def tone(run: Run) -> Literal["good", "unsure", "bad"]:
    is_in_question = any(point.is_unconfirmed for point in run.points)
    if run.verified and not (_open_doubts(run.verdict) or is_in_question):
        return "good"
    is_waiting = run.end is not None and run.end.outcome == "blocked" and not run.end.failure_kind
    return "unsure" if run.done or run.awaits_approval or is_waiting else "bad"


def row(label: str, text: str) -> str:
    return f"  {label + ':':<16} {text}"


def tokens(usage: Usage) -> str:
    if usage.is_lower_bound and not usage.tokens:
        return "tokens not counted"
    text = f"{'~' if usage.estimated else ''}{format_count(usage.tokens)} tokens"
    return f"{text} (a lower bound)" if usage.is_lower_bound else text


def cost(usage: Usage) -> str:
    if usage.price == "unknown":
        return "cost unknown"
    dollars = f"${usage.cost:.2f}" if usage.cost >= 0.1 or not usage.cost else f"${usage.cost:.4f}"
    return f"~{dollars}" if usage.price == "listed" else dollars


def spent(usage: Usage, seconds: float) -> str:
    return f"{tokens(usage)}, {cost(usage)}, {format_duration(seconds)}"


def check_line(check: CheckResult) -> str:
    took = format_duration(check.seconds) if check.seconds else ""
    used = tokens(check.usage) if check.usage.tokens else ""
    details = (check_summary(check), "same files as before" if check.reused else took, used)
    text = f"{check_status(check)}  {one_line(check.name)}"
    joined = ", ".join(filter(None, details))
    return f"{text} ({one_line(joined, 500)})" if joined else text


def check_status(check: CheckResult) -> str:
    """Return pass, FAIL, open for a plan with work left, or WAIT for what a person may approve."""
    if check.has_open_tasks:
        return "open"
    if check.passed:
        has_findings = check.kind == "review" and check.failing  # which are checks of their own
        return "ran" if has_findings else "pass"
    return "FAIL" if check.blocks else "WAIT"


def check_summary(check: CheckResult) -> str:
    """Return the result with its test counts, its flaky tests and its waivers."""
    tests, pending = check.tests, sum(not waiver.granted for waiver in check.waivers)
    parts = [check.result]
    if tests:
        parts += [f"{tests.passed} passed", f"{tests.skipped} skipped" if tests.skipped else ""]
    if check.flaky:
        parts.append(f"flaky: {join_names(check.flaky, 3)}")
    if check.waivers:
        parts.append(f"needs {plural(pending, 'waiver')}" if pending else "waived")
    return ", ".join(filter(None, parts))


def task_counts(tasks: PlanCounts, parked: int = 0) -> str:
    others = (
        f"{parked} parked" if parked else "",
        f"{tasks.optional} optional" if tasks.optional else "",
    )
    return ", ".join(filter(None, (f"{tasks.done} of {tasks.done + tasks.open} done", *others)))


def metric_change(run: Run) -> str:
    first, now = run.first_start.verdict.metric, run.verdict.metric
    return "" if first is None or now is None else f"metric from {first:g} to {now:g}"


def checks_status(verdict: Verdict | None) -> GateStatus:
    return verdict.status if verdict else "none"


def result(verdict: Verdict | None, words: str = "") -> str:
    """Show a round by its checks and its tasks, as in "tests pass, 5/12 tasks"."""
    if not (verdict and (tasks := verdict.tasks)):
        return checks_status(verdict)
    return f"{words or checks_in_words(verdict)}, {tasks} tasks"


def checks_in_words(verdict: Verdict) -> str:
    """Tests that may go on failing, such as those of other tasks, are not said to pass."""
    status = verdict.status
    if status == "pass" and any(waiver.kind == "failing" for waiver in verdict.waivers):
        return "no new failure"
    words = {"pass": "tests pass", "approval": "needs approval", "fail": "a check fails"}
    return words.get(status, "no check")


def labels(round: Round) -> list[str]:
    others = {
        "dropped": round.dropped,
        "not landed": round.unmerged,
        "needed approval": round.awaits_approval,
        "question": bool(round.reply.blocked),
    }
    return [*round.flags, *filter(others.get, others)]


def agents(run: Run, round: Round) -> str:
    """Return who worked on a round, if the run leaves any doubt of that."""
    has_others = run.settings.fallback_agent or round.agents != run.rounds[-1].agents
    return ", then ".join(round.agents) if has_others else ""


def goal(run: Run) -> str:
    lines = (line.strip("# ") for line in run.latest_start.goal[:2000].split("\n"))
    return one_line(next((line for line in lines if line.lower() not in ("", "goal")), "goal"), 100)


def log(run: Run, is_running: bool) -> Iterator[str]:
    yield f"{run.name}: {goal(run)}"
    width = max(map(len, map(result, (run.first_start.verdict, *(r.verdict for r in run.rounds)))))
    yield f"  0  {run.first_start.commit[:7]}  {result(run.first_start.verdict):<{width}}  start"
    if planning := run.first_start.planning:
        planners = filter(None, (run.settings.plan_model, run.settings.fallback_agent))
        yield f"     planned by {' or '.join(planners)} ({tokens(planning)})"
    for round in run.rounds:
        yield log_line(round, width)
        yield from [f"     for: {one_line(run.jobs[round.job].title)}"] if round.job else []
        yield from [f"     by: {by}"] if (by := agents(run, round)) else []
        checks = round.verdict.checks if round.verdict else ()
        yield from (
            f"     {check_line(check)}" for check in checks if check.kind in ("review", "finding")
        )
        if round.reply.decision:
            yield indent(round.reply.decision, "     ")
    yield "running" if is_running else headline(run)


def log_line(round: Round, width: int = 0) -> str:
    suffix = "".join(f" [{label}]" for label in labels(round))
    head = f"{round.number:>3}  {round.commit[:7]}  {result(round.verdict):<{width}}"
    return f"{head}  {round.reply.summary} ({tokens(round.usage)}){suffix}"


def round_details(round: Round) -> Iterator[str]:
    yield log_line(round).strip()
    changed = f"{plural(round.lines.added, 'line')} added, {round.lines.removed} removed"
    yield f"{spent(round.usage, round.seconds)}, {changed}"
    if round.task:
        yield f"task: {round.task.title}"
    if round.agents:
        yield f"agent: {', then '.join(round.agents)}"
    yield from round.denials
    if round.failure:
        yield f"{round.failure.kind}: {round.failure.message}"
    yield from (f"{flag}: {reason}" for flag, reason in round.flags.items())
    if round.attempt:
        yield f"as the agent left it: git show {round.attempt[:12]}"
    if round.reply.blocked:
        yield f"blocked: {round.reply.blocked}"
