"""From the recorded rounds to the next prompt."""

import os
from dataclasses import dataclass
from typing import Any

from ralph_git import guidance, stop, templates
from ralph_git.history.files import CHECKS, RunFiles
from ralph_git.memory.recall import Recall, recall
from ralph_git.rounds import Feedback
from ralph_git.run import Run
from ralph_git.text import head_and_tail, shorten

_LONGEST_FEEDBACK = 6000  # characters; the rest is in a file


@dataclass(frozen=True)
class Prompt:
    text: str
    system: str  # the memory, if it goes into the system prompt
    memory: str
    attachments: dict[str, str]  # files that it names, in the run's directory
    recall: Recall
    closing: bool
    feedback: tuple[str, ...]  # ids


def compose(run: Run, feedback: list[Feedback], files: RunFiles, system_bytes: int = 0) -> Prompt:
    """`system_bytes` is how much the agent can take into its system prompt."""
    remembered, closing = recall(run), stop.is_closing(run)
    attachments = {f"{f.id}.md": f.text for f in feedback if len(f.text) > _LONGEST_FEEDBACK}
    if remembered.left_out:
        attachments["memory.md"] = "\n".join(remembered.left_out) + "\n"
    memory = templates.render(
        "memory.md.j2",
        **_facts(run),
        **_last_round(run, files),
        feedback=[(item.id, head_and_tail(item.text, _LONGEST_FEEDBACK)) for item in feedback],
        attached={name: files.directory / name for name in attachments},
        recall=remembered,
        closing=closing,
    )
    place = run.settings.inject_at
    if place == "system" and len(memory.encode()) > system_bytes:
        place = "before_user"
    text = _round_text(run, memory, place)
    system = memory if place == "system" else ""
    return Prompt(
        text, system, memory, attachments, remembered, closing, tuple(f.id for f in feedback)
    )


def _round_text(run: Run, memory: str, place: str) -> str:
    parts = guidance.with_defaults(run.start.instructions)
    values = _facts(run) | {
        "instructions": templates.render(
            "instructions.md.j2", **_facts(run), parts=parts, skills=run.start.skills
        ),
        "goal": run.start.goal,
        "memory": "" if place == "system" else memory,
        "inject_at": place,
    }
    if source := run.start.template:
        own = templates.variables(run.settings.var)
        return templates.render_users(source, run.settings.template, own | values) + "\n"
    return templates.render("round.md.j2", **values) + "\n"


def _facts(run: Run) -> dict[str, Any]:
    settings, start = run.settings, run.start
    return {
        "run": run.name,
        "round": run.next_number,
        "max_rounds": settings.max_iterations,
        "fresh": settings.session == "fresh",
        "min_rounds": settings.min_iterations,
        "promise": "" if settings.no_promise else settings.completion_promise,
        "checks": settings.verify,
        "metric": settings.metric,
        "target": settings.target,
        "ratchet": settings.ratchet,
        "protected": settings.protect,
        "allow_test_edits": settings.allow_test_edits,
        "plan": start.plan and os.path.relpath(f"/{start.plan}", f"/{start.directory}"),
        "tasks": run.verdict.tasks,
    }


def _last_round(run: Run, files: RunFiles) -> dict[str, Any]:
    last = run.rounds[-1] if run.rounds and not run.rounds[-1].dropped else None
    is_discarded = last is not None and not last.kept
    log = files.path(len(run.rounds), CHECKS)
    other = run.rounds[last.back_to - 1] if last and last.back_to else None
    sides = [side for side in (other, *run.rounds[-2:]) if side] if last else []
    return {
        "last": last,
        "verdict": run.verdict,
        "attempt": last.verdict if last and is_discarded else None,
        "log": log if log.exists() else "",
        "sides": [
            (side.number, side.reply.summary, shorten(" ".join(side.reply.decision.split()), 300))
            for side in sides
            if run.settings.enable_decision_log
        ],
    }
