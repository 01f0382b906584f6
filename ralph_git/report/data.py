"""What --json prints. Scripts rely on these fields: add to them, never change them."""

from typing import Any

import msgspec

from ralph_git.errors import Refusal
from ralph_git.history.live import Pulse
from ralph_git.report import words
from ralph_git.rounds import End, Round, Usage
from ralph_git.run import Run, exit_code


def outcome(run: Run, pulse: Pulse | None) -> str:
    return run.end.outcome if run.end else "running" if pulse else "interrupted"


def summary(run: Run, pulse: Pulse | None = None) -> dict[str, Any]:
    """`pulse` is given while the run is alive."""
    usage = run.usage + (pulse.usage if pulse and pulse.round == run.next_number else Usage())
    return {
        "run": run.name,
        "outcome": outcome(run, pulse),
        "verified": run.verified,
        "rounds": len(run.rounds),
        **_usage(usage),
        "headline": "running" if pulse else words.headline(run),
        "reason": run.end.reason if run.end else "" if pulse else "the loop was killed",
        "exit_code": exit_code(run.end) if run.end else None,
        "seconds": round(run.seconds, 1),
        "branch": None
        if run.first.clean_slate and run.changed_nothing
        else run.start.branch or None,
        "commit": run.tip,
        "gate": run.verdict.word,
        "tasks": msgspec.to_builtins(run.verdict.tasks),
        "metric": run.verdict.metric,
    }


def no_run(end: End) -> dict[str, Any]:
    """For a request that ended before any run was recorded."""
    return {
        "run": None,
        "outcome": end.outcome,
        "verified": end.outcome == "done",
        "rounds": 0,
        **_usage(Usage()),
        "headline": f"{end.outcome} before round 1",
        "reason": end.reason,
        "exit_code": exit_code(end),
        **dict.fromkeys(("seconds", "branch", "commit", "gate", "tasks", "metric")),
    }


def refused(refusal: Refusal) -> dict[str, Any]:
    reason = str(refusal).partition("\n")[0]
    words = {"outcome": "refused", "reason": reason, "headline": f"refused: {reason}"}
    return no_run(End(outcome="blocked")) | words | {"exit_code": refusal.exit_code}


def of_round(round: Round) -> dict[str, Any]:
    checks = round.verdict.checks if round.verdict else ()
    return {
        "round": round.number,
        "commit": round.commit,
        "summary": round.reply.summary,
        "gate": round.gate,
        "flags": list(round.flags),
        **_usage(round.usage),
        "similarity": round.similarity,
        "seconds": round.seconds,
        "promised": round.reply.promised,
        "progress": round.progress,
        "dropped": round.dropped,
        "attempt": round.attempt or None,
        "metric": round.verdict.metric if round.verdict else None,
        "reflection": round.reply.reflection,
        "decision": round.reply.decision,
        "checks": [
            {"kind": c.kind, "name": c.name, "passed": c.passed, "result": c.result} for c in checks
        ],
    }


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "tokens": usage.tokens,
        "cache_read_tokens": usage.cache_read,
        "tokens_estimated": usage.estimated,
        "cost_usd": usage.cost_usd,
    }
