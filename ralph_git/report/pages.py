"""What the reading commands print: status, log and a round in full."""

import time
from collections.abc import Iterator
from textwrap import indent

from ralph_git.history.live import Pulse
from ralph_git.report import words
from ralph_git.rounds import Round, Usage
from ralph_git.run import Run
from ralph_git.text import one_line, plural
from ralph_git.units import show_count, show_duration


def status(run: Run, pulse: Pulse | None) -> Iterator[str]:
    yield f"{run.name}: {'running' if pulse else words.headline(run)}"
    for label, text in _status_rows(run, pulse):
        yield f"  {label + ':':<16} {text}"


def _status_rows(run: Run, pulse: Pulse | None) -> Iterator[tuple[str, str]]:
    yield "goal", goal(run)
    yield "branch", run.start.branch or "(detached HEAD)"
    if pulse:
        yield from _live_rows(run, pulse)
    else:
        yield "spent", words.spent(run.usage, run.seconds)
    if not (run.end or pulse):
        yield "not yet counted", f"the work and tokens of round {run.next_number}, if it had begun"
    if run.dropped:
        yield "dropped rounds", ", ".join(map(str, sorted(run.dropped)))
    if (tasks := run.verdict.tasks) and tasks.next:
        yield "next task", one_line(tasks.next)
    yield from (("gate", words.check(check)) for check in run.verdict.checks)
    yield from (
        [("follow it", "ralph logs -f"), ("end it", "ralph stop")]
        if pulse
        else words.next_steps(run)
    )


def _live_rows(run: Run, pulse: Pulse) -> Iterator[tuple[str, str]]:
    settings, is_new = run.settings, pulse.round == run.next_number
    usage = run.usage + (pulse.usage if is_new else Usage())
    running = time.time() - pulse.began if is_new else 0
    yield "round", f"{run.next_number} of {settings.max_iterations}, for {show_duration(running)}"
    yield "doing", pulse.doing
    yield "spent", words.spent(usage, run.seconds + running)
    left = [f"{show_count(max(settings.max_tokens - usage.tokens, 0))} tokens"]
    if settings.max_cost and usage.price != "unknown":
        left.append(f"${max(settings.max_cost - usage.cost, 0):.2f}")
    if settings.max_time:
        left.append(show_duration(max(settings.max_time - run.seconds - running, 0)))
    yield "budget left", ", ".join(left)


def goal(run: Run) -> str:
    lines = (line.strip("# ") for line in run.start.goal[:2000].split("\n"))
    return one_line(next((line for line in lines if line.lower() not in ("", "goal")), ""), 100)


def log(run: Run, is_running: bool) -> Iterator[str]:
    yield f"{run.name}: {goal(run)}"
    yield f"  0  {run.first.commit[:7]}  {run.first.verdict.word:<4}  start"
    if planning := run.first.planning:
        yield f"     planned by {run.settings.plan_model} ({words.tokens(planning)})"
    for round in run.rounds:
        yield log_line(round)
        checks = round.verdict.checks if round.verdict else ()
        yield from (f"     {words.check(check)}" for check in checks if check.kind == "review")
        if round.reply.decision:
            yield indent(round.reply.decision, "     ")
    yield "running" if is_running else words.headline(run)


def log_line(round: Round) -> str:
    marks = "".join(f" [{mark}]" for mark in words.marks(round))
    head = f"{round.number:>3}  {round.commit[:7]}  {round.gate:<4}"
    return f"{head}  {round.reply.summary} ({words.tokens(round.usage)}){marks}"


def round_facts(round: Round) -> Iterator[str]:
    yield log_line(round).strip()
    changed = f"{plural(round.lines.added, 'line')} added, {round.lines.removed} removed"
    yield f"{words.spent(round.usage, round.seconds)}, {changed}"
    if round.fault:
        yield f"{round.fault.kind}: {round.fault.words}"
    yield from (f"{flag}: {reason}" for flag, reason in round.flags.items())
    if round.attempt:
        yield f"as the agent left it: git show {round.attempt[:12]}"
    if round.reply.blocked:
        yield f"blocked: {round.reply.blocked}"
