"""How a run, a round and a check are put into words, wherever they are shown."""

from ralph_git.rounds import Check, Round, Usage
from ralph_git.run import Run
from ralph_git.text import one_line, plural
from ralph_git.units import show_count, show_duration


def headline(run: Run) -> str:
    after = f"after {plural(len(run.rounds), 'iteration')}"
    if run.end is None:
        return f"interrupted {after}: the loop was killed"
    if run.end.outcome == "cap":
        return f"hit iteration cap {after}: not done"
    if run.end.outcome == "done":
        caveat = (
            "" if run.verified else ", unverified" if run.done else ", and undone in part since"
        )
        return f"done {after}{caveat}"
    return ": ".join(filter(None, (f"{run.end.outcome} {after}", run.end.reason)))


def next_steps(run: Run) -> list[tuple[str, str]]:
    """Each as what it is for, and the command."""
    which = f"--run {run.name}"
    steps = _to_go_on(run, f"ralph run --resume {which}")
    steps += [("read it", f"ralph report {which}")] if run.rounds else []
    if run.changed_nothing:
        return steps
    steps.append(("see the change", f"ralph diff {which}"))
    if run.start.origin is not None:
        return [*steps, ("merge it", f"ralph apply {which}")] if run.done else steps
    return [*steps, ("undo it all", f"ralph rollback 0 {which}")] if run.last else steps


def _to_go_on(run: Run, resume: str) -> list[tuple[str, str]]:
    steer = [("steer it", 'ralph feedback "TEXT"'), ("then go on", resume)]
    match run.end.outcome if run.end else "interrupted":
        case "interrupted":
            return [("go on", resume)]
        case "cap":
            return [("go on", f"{resume} -n {len(run.rounds) + 10}")]
        case "budget":
            return [("go on", f"{resume} {_more_budget(run)}")]
        case "agent-error":
            return [("once the agent works", resume)]
        case "blocked" if run.last and run.last.only_old_tests_fail:
            return [("if those test edits are right", f"{resume} --allow-test-edits")]
        case "blocked" | "stalled":
            return steer
    return []


def _more_budget(run: Run) -> str:
    settings, reason = run.settings, run.end.reason if run.end else ""
    doubled = {
        "--max-tokens": show_count(2 * max(run.usage.tokens, settings.max_tokens)),
        "--max-cost": f"{2 * max(run.usage.cost, settings.max_cost):.2f}",
        "--max-time": show_duration(2 * max(run.seconds, settings.max_time)),
    }
    return next((f"{flag} {more}" for flag, more in doubled.items() if reason.startswith(flag)), "")


def tokens(usage: Usage) -> str:
    return f"{'~' if usage.estimated else ''}{show_count(usage.tokens)} tokens"


def cost(usage: Usage) -> str:
    if usage.price == "unknown":
        return "cost unknown"
    dollars = f"${usage.cost:.2f}" if usage.cost >= 0.1 or not usage.cost else f"${usage.cost:.4f}"
    return f"~{dollars}" if usage.price == "listed" else dollars


def spent(usage: Usage, seconds: float) -> str:
    return f"{tokens(usage)}, {cost(usage)}, {show_duration(seconds)}"


def check(check: Check) -> str:
    took = show_duration(check.seconds) if check.seconds else ""
    used = tokens(check.usage) if check.usage.tokens else ""
    details = (check.result, "same files as before" if check.reused else took, used)
    text = f"{'pass' if check.passed else 'FAIL'}  {one_line(check.name)}"
    return f"{text} ({one_line(said, 500)})" if (said := ", ".join(filter(None, details))) else text


def marks(round: Round) -> list[str]:
    return [*round.flags, *(["dropped"] if round.dropped else [])]
