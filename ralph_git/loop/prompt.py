"""Building the next round's prompt from the recorded rounds."""

from dataclasses import dataclass
from typing import Any

from ralph_git import templates
from ralph_git.events import EventBus, RoundStarted
from ralph_git.history.files import CHECKS, RunFiles
from ralph_git.loop import stop
from ralph_git.memory import instructions
from ralph_git.memory.select import Memory, select_memory
from ralph_git.model.review import Point
from ralph_git.model.run import Run
from ralph_git.plans.queue import TaskQueue
from ralph_git.text import head_and_tail, join_names, relative_to, shorten

_MAX_FEEDBACK = 6000  # characters; the rest is in a file


@dataclass(frozen=True)
class Prompt:
    text: str
    system: str  # the memory, if it goes into the system prompt
    memory: str
    attachments: dict[str, str]  # text too long for the prompt, by file name
    selected: Memory
    feedback_ids: tuple[str, ...]
    task: str  # the title of the task that it names


def prepare_prompt(
    run: Run, queue: TaskQueue, files: RunFiles, system_bytes: int, events: EventBus
) -> Prompt:
    """Build the next round's prompt, write its attachments, and announce the round."""
    prompt = build_prompt(run, queue, files, system_bytes)
    for name, text in prompt.attachments.items():
        files.write_attachment(name, text)
    selected, feedback = prompt.selected, len(prompt.feedback_ids)
    events.emit(RoundStarted(run, selected.rounds, selected.decisions, feedback, queue.counts))
    return prompt


def build_prompt(run: Run, queue: TaskQueue, files: RunFiles, system_bytes: int = 0) -> Prompt:
    """Render the prompt. `system_bytes` is how long the agent's system prompt may be."""
    selected, variables = select_memory(run), _template_variables(run, queue)
    answers = {item for question in queue.questions for item in question.answers}
    items = [item for item in queue.feedback if not item.resolved_by or item in answers]
    attachments = {f"{f.id}.md": f.text for f in items if len(f.text) > _MAX_FEEDBACK}
    if selected.left_out:
        attachments["memory.md"] = "\n".join(selected.left_out) + "\n"
    memory = templates.render(
        "memory.md.j2",
        **variables,
        **_last_round_variables(run, files),
        feedback=[(item, head_and_tail(item.text, _MAX_FEEDBACK)) for item in items],
        questions=queue.questions,
        job=run.job,
        conflicts=queue.conflicts,
        tip=run.tip,
        attached={name: files.directory / name for name in attachments},
        memory=selected,
        closing=stop.next_round_is_closing(run),
    )
    position = run.settings.inject_at
    if position == "system" and len(memory.encode()) > system_bytes:
        position = "before_user"
    text = _round_text(run, variables, memory, position)
    system = memory if position == "system" else ""
    ids = tuple(item.id for item in queue.open_feedback)
    task = (run.job and run.job.task) or queue.next
    return Prompt(text, system, memory, attachments, selected, ids, task.title if task else "")


def _round_text(run: Run, variables: dict[str, Any], memory: str, position: str) -> str:
    parts = instructions.with_defaults(run.latest_start.instructions)
    values = variables | {
        "instructions": templates.render(
            "instructions.md.j2",
            **variables,
            parts=parts,
            skills=run.latest_start.skills,
            baseline=run.baseline.tree[:12] if run.baseline.tree != run.verdict.tree else "",
            job=run.job,
            needs_tests=_needs_tests(run),
            without_checks=_without_checks(run),
            services=run.settings.service,
            attempts=run.settings.attempts,
        ),
        "goal": run.latest_start.goal,
        "memory": "" if position == "system" else memory,
        "inject_at": position,
    }
    if source := run.latest_start.template:
        user_variables = templates.parse_variables(run.settings.var)
        return (
            templates.render_user_template(source, run.settings.template, user_variables | values)
            + "\n"
        )
    return templates.render("round.md.j2", **values) + "\n"


def _needs_tests(run: Run) -> bool:
    found = run.baseline.found
    if not found or found.parts or run.settings.metric:
        return False
    return run.settings.verify == found.commands and not any(c.tests for c in run.verdict.checks)


def _without_checks(run: Run) -> str:
    found = run.baseline.found
    return join_names(part.label for part in found.without_checks) if found else ""


def _template_variables(run: Run, queue: TaskQueue) -> dict[str, Any]:
    """Return the variables that docs/reference.md promises to users' templates."""
    settings, start = run.settings, run.latest_start
    return {
        "run": run.name,
        "round": run.next_number,
        "max_rounds": settings.max_iterations,
        "fresh": settings.session == "fresh" and not start.client,
        "min_rounds": settings.min_iterations,
        "promise": "" if settings.no_promise else settings.completion_promise,
        "checks": settings.verify,
        "metric": settings.metric,
        "target": settings.target,
        "ratchet": settings.ratchet,
        "protected": settings.protect,
        "allow_test_edits": settings.allow_test_edits,
        "plan": start.plan and relative_to(run.plan or start.plan, start.directory),
        "task": run.job.title if run.job and run.job.task else "",
        "tasks": queue.counts,
    }


def _last_round_variables(run: Run, files: RunFiles) -> dict[str, Any]:
    last = next((round for round in run.rounds[-1:] if not (round.dropped or round.job)), None)
    is_discarded = last is not None and not last.kept
    log = files.path(run.last_number, CHECKS)
    repeated = run.round(last.repeats_round) if last and last.repeats_round else None
    cycle = [round for round in (repeated, *run.rounds[-2:]) if round] if last else []
    return {
        "last": last,
        "verdict": run.verdict,
        "unexplained": [w for w in run.verdict.waivers if w.needs_reason and w.kind != "finding"],
        "findings": [point for point in run.points if _is_open_finding(run, point)],
        "doubts": [doubt for doubt in run.verdict.doubts if doubt.needs_reason],
        "flaky": sorted(run.flaky),
        "discarded_verdict": last.verdict if last and is_discarded else None,
        "log": log if log.exists() and not any(round.job for round in run.rounds[-1:]) else "",
        "cycle": [
            (
                round.number,
                round.reply.summary,
                shorten(" ".join(round.reply.decision.split()), 300),
            )
            for round in cycle
            if run.settings.enable_decision_log
        ],
    }


def _is_open_finding(run: Run, point: Point) -> bool:
    return point.is_finding and point.status == "broken" and point.digest not in run.granted
