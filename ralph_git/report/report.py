"""The report of a run, as Markdown or HTML. Both are rendered from the same, cleaned values."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import pairwise
from typing import Any

from ralph_git import templates
from ralph_git.git import trees
from ralph_git.memory.lessons import current_lessons
from ralph_git.model.journal import End, LineCounts, Round, Start
from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict
from ralph_git.plans.queue import TaskQueue
from ralph_git.report import changes, charts, findings, format, goal, next_steps
from ralph_git.report.overview import CleanOverview, Overview, cleaned
from ralph_git.report.timeline import timeline
from ralph_git.text import join_names, one_line, plural, sanitize

_FLAG_WARNINGS = {
    "dangerous": "A dangerous command was tried",
    "timeout": "The agent timed out",
}


def markdown(overview: Overview, for_terminal: bool = False, with_next_steps: bool = True) -> str:
    """Return the report. For a terminal, no text is escaped, since nothing renders it."""
    values = _template_values(cleaned(overview))
    if not with_next_steps:
        values["steps"] = []
    return templates.render("report.md.j2", **values, for_terminal=for_terminal) + "\n"


def html(overview: Overview) -> str:
    values = _template_values(cleaned(overview))
    drawn = charts.charts_for(values["run"])
    return templates.render("report.html.j2", **values, charts=drawn) + "\n"


def _template_values(overview: CleanOverview) -> dict[str, Any]:
    repo, run, span, is_running = overview.repo, overview.run, overview.span, overview.heartbeat
    headline, _, reason = ("running" if is_running else format.headline(run)).partition(": ")
    start, tip = repo.tree_of(span.start), repo.tree_of(span.tip)
    steps = [] if is_running else next_steps.for_run(overview)
    is_question = run.end and run.end.outcome == "blocked" and not run.end.failure_kind
    may_approve = run.awaits_approval and steps
    return {
        "run": run,
        "earlier": [part for part in span.parts[:-1] if part.rounds],
        "format": format,
        "headline": headline[0].upper() + headline[1:],
        "is_at_cap": run.end is not None and run.end.outcome == "cap",
        "reason": "" if is_question and overview.questions else reason,
        "tone": "unsure" if is_running else format.tone(run),
        "goal": format.goal(run),
        "started": f"{datetime.fromtimestamp(run.first_start.at):%Y-%m-%d %H:%M}",
        "lines": LineCounts(*trees.count_lines(repo, start, start, tip)),
        "files": [(each.verb, sanitize(each.path)) for each in trees.changes(repo, start, tip)],
        "queue": overview.queue,
        "timeline": timeline(overview.job_lines),
        "questions": overview.questions,
        "attention": list(_attention_items(overview)),
        "lessons": current_lessons(run),
        "steps": [step for step in steps if step[0] != next_steps.READ],
        "steps_to_answer": next_steps.to_resume(overview) if overview.questions and steps else [],
        "steps_to_approve": next_steps.to_approve(overview) if may_approve else [],
        "points": run.points,
        "review": run.review,
        "evidence": goal.evidence(run.verdict, overview.review_hint),
        "pictures": goal.pictures(repo, run.review),
        "scripts": goal.scripts(repo, run.review, overview.clean),
        "notes": changes.closing_notes(span.parts),
        "whole_diff": changes.whole_diff(repo, overview.clean, start, tip),
        "diff": partial(changes.round_diff, repo, overview.clean),
        **findings.template_values(repo, run.baseline.tree, run.verdict, overview.clean),
    }


def _attention_items(overview: Overview) -> Iterator[str]:
    run, queue = overview.run, overview.queue
    if run.end and (run.end.outcome == "agent-error" or run.end.failure_kind):
        yield run.end.reason
    end_hint = run.end.hint if run.end else ""
    hints = (end_hint, *(round.fallback_error for round in run.rounds))
    yield from filter(None, dict.fromkeys(hints))
    if applied := overview.applied_attempt:
        yield f"You have merged {applied.title}. This report's changes and checks are without it."
    yield from _about_the_goal(run)
    yield from filter(None, (*_caveats(run), overview.expected_waivers))
    for flag, text in _FLAG_WARNINGS.items():
        if numbers := [str(round.number) for round in run.rounds if flag in round.flags]:
            yield f"{text} ({'rounds' if numbers[1:] else 'round'} {join_names(numbers)})."
    yield from (text for text in _denials(run) if text not in end_hint)
    yield from _open_work(run, queue)
    for line in (line for line in overview.job_lines if line.state == "parked"):
        if not any(round.reply.blocked for round in line.rounds[-1:]):
            yield f'"{line.title}" is parked ({line.detail}).'
    if count := overview.span.other_commits:
        yield f"`ralph apply` would also merge {plural(count, 'commit')} of the run's base."


def _about_the_goal(run: Run) -> Iterator[str]:
    if run.done and not run.verified:
        yield _why_unverified(run.verdict)
    for point in (point for point in run.points if point.status == "broken"):
        yield f"Broken: {point.text}"
    for point in (point for point in run.points if point.is_unconfirmed):
        yield f'The review called "{point.text}" {point.claim}, but {point.note}.'


def _why_unverified(verdict: Verdict) -> str:
    if any(point.is_unsettled for point in verdict.points):
        return "The loop could neither confirm nor refute a fault in one of the review's points."
    if verdict.has_commands:
        return "The checks pass, but neither a test nor a review shows that the goal is met."
    whose = "a review's" if verdict.review else "the agent's"
    return f"No check confirmed this. It rests on {whose} word."


def _denials(run: Run) -> list[str]:
    """Return what the sandbox denied, but not from before a resume that changed its settings."""
    changes = (
        b.at for a, b in pairwise(run.starts) if _sandbox_settings(a) != _sandbox_settings(b)
    )
    since = max(changes, default=0)
    records: list[Verdict | Round | End | None] = [
        *(start.verdict for start in run.starts if start.at >= since),
        *(round for round in run.rounds if round.at >= since),
        *(job.merge_verdict for job in run.jobs.values() if job.at >= since),
        *(check.verdict for check in run.branch_checks if check.at >= since),
        run.end,
    ]
    return list(dict.fromkeys(text for record in records if record for text in record.denials))


def _sandbox_settings(start: Start) -> dict[str, Any]:
    return {key: value for key, value in start.settings.items() if key.startswith("sandbox.")}


def _open_work(run: Run, queue: TaskQueue) -> Iterator[str]:
    if (tasks := queue.counts) and tasks.open > len(queue.parked):
        upcoming = f" Next: {tasks.next}" if tasks.next else ""
        yield f"{plural(tasks.open, 'task')} still open.{upcoming}"
    if queue.left_out:
        yield f"Left out as optional or skipped: {join_names(queue.left_out)}."
    for item in queue.open_feedback:
        yield f"Feedback {item.id} is still open: {one_line(item.text)}"
    for round in (r for r in run.rounds if r.kept and r.reply.blocked and r.progress and r.changed):
        if all(question.round is not round for question in queue.questions):
            asked = one_line(round.reply.blocked, 400)
            yield f"Round {round.number} did its work, but also asked: {asked}"


def _caveats(run: Run) -> Iterator[str]:
    for check in run.verdict.checks:
        if check.kind == "tests" and " changed" in check.result and not check.waivers:
            yield f"Read the test edits: {check.result}."
        elif check.kind == "files" and not check.waivers:
            yield f"Check whether the work needs these files: {check.result}."
    if (found := run.baseline.found) and found.untested:
        yield f"No test could run here for {join_names(part.label for part in found.untested)}."
    if run.is_unchecked:
        yield f"{format.UNCHECKED.capitalize()}."
    for round in [round for round in run.rounds if "tamper" in round.flags][-3:]:
        where = f"git show {round.attempt[:10]}" if round.attempt else "see `ralph logs`"
        undone = f"Undone in round {round.number}, since {round.flags['tamper']}"
        yield f"{undone}. If an edit was yours: {where}"
    if run.flaky:
        yield f"Flaky, with two outcomes on the same files: {join_names(sorted(run.flaky))}."
