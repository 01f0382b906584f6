"""Runs, rounds and checks as text, wherever they are shown."""

import shlex
import time
from collections.abc import Iterator
from itertools import starmap
from textwrap import indent
from typing import Literal

from ralph_git.history.heartbeat import Heartbeat
from ralph_git.model.journal import KILLED, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.text import join_names, one_line, plural
from ralph_git.units import format_count, format_duration

_LET_FAIL = "let them fail"


def headline(run: Run) -> str:
    after = f"after {plural(len(run.rounds), 'iteration')}"
    if run.end is None:
        return f"interrupted {after}: {KILLED}"
    if run.end.outcome == "cap":
        return f"hit iteration cap {after}: not done"
    if run.verified:
        return f"done {after}{_with_doubts(run.verdict)}"
    if run.done:
        return f"done {after}, unverified{_with_doubts(run.verdict)}"
    if run.end.outcome == "done":
        return f"done {after}, and undone in part since"
    return ": ".join(filter(None, (f"{run.end.outcome} {after}", run.end.reason)))


def check_headline(verdict: Verdict) -> str:
    if verdict.awaits_approval:
        return f"the gate passes only with approval{_with_doubts(verdict)}"
    return f"the gate passes{_with_doubts(verdict)}" if verdict.passed else "the gate fails"


def _with_doubts(verdict: Verdict) -> str:
    return f", with {plural(len(verdict.doubts), 'doubt')}" if verdict.doubts else ""


def tone(run: Run) -> Literal["good", "unsure", "bad"]:
    if run.verified and not run.verdict.doubts:
        return "good"
    return "unsure" if run.done or run.awaits_approval else "bad"


def row(label: str, text: str) -> str:
    return f"  {label + ':':<16} {text}"


def next_steps(run: Run) -> list[tuple[str, str]]:
    """Return the commands that are likely to come next, each with its purpose."""
    run_flag = f"--run {run.name}"
    steps = steps_to_approve(run) if run.awaits_approval else _steps_to_resume(run)
    steps += [("read it", f"ralph report {run_flag}")] if run.rounds else []
    if run.changed_nothing:
        return steps
    steps.append(("see the change", f"ralph diff {run_flag}"))
    if run.is_worktree_run:
        return [*steps, ("merge it", f"ralph apply {run_flag}")] if run.done else steps
    return [*steps, ("undo it all", f"ralph rollback 0 {run_flag}")] if run.last_round else steps


def steps_after_check(verdict: Verdict) -> list[tuple[str, str]]:
    if verdict.old_failures:
        return [(_LET_FAIL, f"ralph check {_allow_failing(verdict)}")]
    pending = [w for w in verdict.waivers if not w.granted] if verdict.awaits_approval else []
    glob = shlex.quote(pending[0].subject) if len(pending) == 1 and pending[0].is_file else "GLOB"
    return [("if that is right", f"ralph check --allow-test-edits-in {glob}")] if pending else []


def steps_to_approve(run: Run) -> list[tuple[str, str]]:
    first, *others = run.verdict.pending
    refusal = f"Refused: {'SUBJECT' if others else first.subject}. WHY"
    return [
        ("accept all" if others else "accept it", f"ralph approve --run {run.name}"),
        *([("accept some", f"ralph approve --run {run.name} ID...")] if others else []),
        ("or refuse", f"ralph feedback {shlex.quote(refusal)}"),
        ("and send back", _resume_command(run)),
    ]


def _steps_to_resume(run: Run) -> list[tuple[str, str]]:
    resume, outcome = _resume_command(run), run.end.outcome if run.end else "interrupted"
    has_promised = run.last_round is not None and run.last_round.reply.promised
    allow = (
        [(_LET_FAIL, f"{resume} {_allow_failing(run.verdict)}")] if run.verdict.old_failures else []
    )
    match outcome:
        case "interrupted":
            return [("resume", resume)]
        case "cap":
            return [("resume", resume), *(allow if has_promised else [])]
        case "budget":
            return [("resume", f"{resume} {_more_budget(run)}")]
        case "agent-error":
            return [("once the agent works", resume)]
        case "blocked" | "stalled":
            return [("steer it", 'ralph feedback "TEXT"'), ("then resume", resume), *allow]
    return []


def _resume_command(run: Run) -> str:
    is_at_cap = not run.was_interrupted and len(run.rounds) >= run.settings.max_iterations
    return f"ralph run --resume --run {run.name}" + (
        f" -n {len(run.rounds) + 10}" if is_at_cap else ""
    )


def _allow_failing(verdict: Verdict) -> str:
    ids = verdict.old_failures
    return " ".join(f"--allow-failing {shlex.quote(id)}" for id in (["*"] if ids[3:] else ids))


def _more_budget(run: Run) -> str:
    settings, reason = run.settings, run.end.reason if run.end else ""
    doubled = {
        "--max-tokens": format_count(2 * max(run.usage.tokens, settings.max_tokens)),
        "--max-cost": f"{2 * max(run.usage.cost, settings.max_cost):.2f}",
        "--max-time": format_duration(2 * max(run.seconds, settings.max_time)),
    }
    return next((f"{flag} {more}" for flag, more in doubled.items() if reason.startswith(flag)), "")


def tokens(usage: Usage) -> str:
    return f"{'~' if usage.estimated else ''}{format_count(usage.tokens)} tokens"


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
    text = f"{check_status(check)}  {one_line(check.title)}"
    joined = ", ".join(filter(None, details))
    return f"{text} ({one_line(joined, 500)})" if joined else text


def check_status(check: CheckResult) -> str:
    """Return WAIT for a failure that the agent has explained, and that a person may approve."""
    has_failed = check.blocks or any(waiver.needs_reason for waiver in check.waivers)
    return "pass" if check.passed else "FAIL" if has_failed else "WAIT"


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


def labels(round: Round) -> list[str]:
    others = {"dropped": round.dropped, "asked for approval": round.awaits_approval}
    return [*round.flags, *filter(others.get, others)]


def status(run: Run, heartbeat: Heartbeat | None, findings: str) -> Iterator[str]:
    yield f"{run.name}: {'running' if heartbeat else headline(run)}"
    yield from starmap(row, _status_rows(run, heartbeat))
    if findings:
        yield f"\n{findings}\n"
    live_steps = [("follow it", "ralph logs -f"), ("end it", "ralph stop")]
    yield from starmap(row, live_steps if heartbeat else next_steps(run))


def _status_rows(run: Run, heartbeat: Heartbeat | None) -> Iterator[tuple[str, str]]:
    yield "goal", goal(run)
    yield "branch", run.branch or "(detached HEAD)"
    if heartbeat:
        yield from _live_rows(run, heartbeat)
    else:
        yield "spent", spent(run.usage, run.seconds)
    if not (run.end or heartbeat):
        yield "not yet counted", f"the work and tokens of round {run.next_number}, if it had begun"
    if run.pending_rollback:
        yield "unfinished", "a rollback or revert; the next run or rollback completes it"
    if run.dropped:
        yield "dropped rounds", ", ".join(map(str, sorted(run.dropped)))
    if (tasks := run.verdict.tasks) and tasks.next:
        yield "next task", one_line(tasks.next)
    yield from (("gate", check_line(check)) for check in run.verdict.checks)
    if run.flaky:
        yield "flaky", join_names(sorted(run.flaky))


def _live_rows(run: Run, heartbeat: Heartbeat) -> Iterator[tuple[str, str]]:
    settings, is_in_round = run.settings, heartbeat.round == run.next_number
    usage = heartbeat.total_usage(run)
    running = time.time() - heartbeat.round_started if is_in_round else 0
    yield "round", f"{run.next_number} of {settings.max_iterations}, for {format_duration(running)}"
    yield "doing", heartbeat.activity
    yield "spent", spent(usage, run.seconds + running)
    left = [f"{format_count(max(settings.max_tokens - usage.tokens, 0))} tokens"]
    if settings.max_cost and usage.price != "unknown":
        left.append(f"${max(settings.max_cost - usage.cost, 0):.2f}")
    if settings.max_time:
        left.append(format_duration(max(settings.max_time - run.seconds - running, 0)))
    yield "budget left", ", ".join(left)


def goal(run: Run) -> str:
    lines = (line.strip("# ") for line in run.latest_start.goal[:2000].split("\n"))
    return one_line(next((line for line in lines if line.lower() not in ("", "goal")), ""), 100)


def log(run: Run, is_running: bool) -> Iterator[str]:
    yield f"{run.name}: {goal(run)}"
    yield f"  0  {run.first_start.commit[:7]}  {run.first_start.verdict.status:<4}  start"
    if planning := run.first_start.planning:
        yield f"     planned by {run.settings.plan_model} ({tokens(planning)})"
    for round in run.rounds:
        yield log_line(round)
        checks = round.verdict.checks if round.verdict else ()
        yield from (f"     {check_line(check)}" for check in checks if check.kind == "review")
        if round.reply.decision:
            yield indent(round.reply.decision, "     ")
    yield "running" if is_running else headline(run)


def log_line(round: Round) -> str:
    suffix = "".join(f" [{label}]" for label in labels(round))
    head = f"{round.number:>3}  {round.commit[:7]}  {round.gate:<4}"
    return f"{head}  {round.reply.summary} ({tokens(round.usage)}){suffix}"


def round_details(round: Round) -> Iterator[str]:
    yield log_line(round).strip()
    changed = f"{plural(round.lines.added, 'line')} added, {round.lines.removed} removed"
    yield f"{spent(round.usage, round.seconds)}, {changed}"
    if round.failure:
        yield f"{round.failure.kind}: {round.failure.message}"
    yield from (f"{flag}: {reason}" for flag, reason in round.flags.items())
    if round.attempt:
        yield f"as the agent left it: git show {round.attempt[:12]}"
    if round.reply.blocked:
        yield f"blocked: {round.reply.blocked}"
