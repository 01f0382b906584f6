"""The report of a run, as Markdown or HTML. Both are rendered from the same values."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

from ralph_git import templates
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.history import feedback
from ralph_git.memory.lessons import current_lessons
from ralph_git.model.journal import LineCounts, Round
from ralph_git.model.run import Run
from ralph_git.report import charts, findings, format
from ralph_git.text import join_names, one_line, plural, sanitize, shorten

_DIFF_LINES = 300  # for each round; `ralph diff N` has all
_DIFF_HEADERS = ("index ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")
_FLAG_WARNINGS = {
    "tamper": "Frozen files or the plan were edited, and restored",
    "dangerous": "A dangerous command was tried",
    "timeout": "The agent timed out",
}


def markdown(repo: Repo, run: Run, is_running: bool = False) -> str:
    return templates.render("report.md.j2", **_template_values(repo, run, is_running)) + "\n"


def html(repo: Repo, run: Run, is_running: bool = False) -> str:
    values = _template_values(repo, run, is_running)
    return templates.render("report.html.j2", **values, charts=charts.charts_for(run)) + "\n"


def _template_values(repo: Repo, run: Run, is_running: bool) -> dict[str, Any]:
    headline, _, reason = ("running" if is_running else format.headline(run)).partition(": ")
    start = run.start_tree
    return {
        "run": run,
        "format": format,
        "headline": headline[0].upper() + headline[1:],
        "reason": reason,
        "tone": "unsure" if is_running else format.tone(run),
        "goal": format.goal(run),
        "started": f"{datetime.fromtimestamp(run.first_start.at):%Y-%m-%d %H:%M}",
        "lines": LineCounts(*trees.count_lines(repo, start, start, repo.tree_of(run.tip))),
        "attention": list(_attention_items(repo, run)),
        "lessons": current_lessons(run),
        "steps": [] if is_running else [s for s in format.next_steps(run) if s[0] != "read it"],
        "diff": partial(_round_diff, repo),
        **findings.template_values(repo, run.baseline.tree, run.verdict),
    }


def _attention_items(repo: Repo, run: Run) -> Iterator[str]:
    if run.end and run.end.outcome in ("blocked", "agent-error") and not run.awaits_approval:
        yield run.end.reason
    if run.done and not run.verified:
        yield "No check confirmed this. It rests on the agent's word."
    yield from _caveats(run)
    for flag, text in _FLAG_WARNINGS.items():
        if numbers := [str(round.number) for round in run.rounds if flag in round.flags]:
            yield f"{text} ({'rounds' if numbers[1:] else 'round'} {join_names(numbers)})."
    if (tasks := run.verdict.tasks) and tasks.open:
        yield f"{plural(tasks.open, 'task')} still open. Next: {tasks.next or 'none is ready'}"
    for item in feedback.open_for(repo, run):
        yield f"Feedback {item.id} is still open: {one_line(item.text)}"


def _caveats(run: Run) -> Iterator[str]:
    for check in run.verdict.checks:
        if check.kind == "tests" and " changed" in check.result and not check.waivers:
            yield f"Read the test edits: {check.result}."
        elif check.kind == "files" and not check.waivers:
            yield f"Check whether the work needs these files: {check.result}."
    if run.flaky:
        yield f"Flaky, with two outcomes on the same files: {join_names(sorted(run.flaky))}."


def _round_diff(repo: Repo, round: Round) -> findings.DiffExcerpt:
    text = trees.diff(repo, round.before, round.tree) if round.changed else ""
    lines = [line for line in text.splitlines() if not line.startswith(_DIFF_HEADERS)]
    shown = [sanitize(shorten(line, 400)) for line in lines[:_DIFF_LINES]]
    return findings.DiffExcerpt(shown, len(lines) - len(shown))
