"""A run as the morning report tells it. Markdown and HTML render the same digest."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from ralph_git import templates
from ralph_git.history import feedback, trees
from ralph_git.history.repo import Repo
from ralph_git.memory.recall import open_feedback
from ralph_git.memory.standing import standing
from ralph_git.report import charts, pages, words
from ralph_git.rounds import Round
from ralph_git.run import Run
from ralph_git.text import listing, one_line, plain, plural, shorten

_DIFF_LINES = 300  # for each round; `ralph diff N` has all
_WORRYING = {
    "tamper": "Frozen files or the plan were edited, and restored",
    "dangerous": "A dangerous command was tried",
    "timeout": "The agent timed out",
}


class Diff(NamedTuple):
    lines: list[str]
    more: int


def markdown(repo: Repo, run: Run, is_running: bool = False) -> str:
    return templates.render("report.md.j2", **_digest(repo, run, is_running)) + "\n"


def html(repo: Repo, run: Run, is_running: bool = False) -> str:
    digest = _digest(repo, run, is_running)
    return templates.render("report.html.j2", **digest, charts=charts.of_run(run)) + "\n"


def _digest(repo: Repo, run: Run, is_running: bool) -> dict[str, Any]:
    headline, _, reason = ("running" if is_running else words.headline(run)).partition(": ")
    start = run.first.verdict.tree
    return {
        "run": run,
        "words": words,
        "headline": headline[0].upper() + headline[1:],
        "reason": reason,
        "tone": "good" if run.verified else "unsure" if run.done or is_running else "bad",
        "goal": pages.goal(run),
        "began": f"{datetime.fromtimestamp(run.first.at):%Y-%m-%d %H:%M}",
        "lines": trees.count_lines(repo, start, start, repo.tree_of(run.tip)),
        "attention": list(_for_a_person(repo, run)),
        "lessons": standing(run),
        "steps": [] if is_running else [s for s in words.next_steps(run) if s[0] != "read it"],
        "diff": _differ(repo),
    }


def _for_a_person(repo: Repo, run: Run) -> Iterator[str]:
    if run.end and run.end.outcome in ("blocked", "agent-error"):
        yield run.end.reason
    if run.done and not run.verified:
        yield "No check confirmed this. It rests on the agent's word."
    yield from _caveats(run)
    for flag, text in _WORRYING.items():
        if numbers := [str(round.number) for round in run.rounds if flag in round.flags]:
            yield f"{text} ({'rounds' if numbers[1:] else 'round'} {listing(numbers)})."
    if (tasks := run.verdict.tasks) and tasks.open:
        yield f"{plural(tasks.open, 'task')} still open. Next: {tasks.next or 'none is ready'}"
    for item in open_feedback(run, feedback.every(repo)):
        yield f"Feedback {item.id} is still open: {one_line(item.text)}"


def _caveats(run: Run) -> Iterator[str]:
    for check in run.verdict.checks:
        if check.kind == "tests" and " changed" in check.result:
            yield f"Read the test edits: {check.result}."
        elif check.kind == "files":
            yield f"Does the work need these? {check.result}."
    if run.settings.allow_test_edits:
        yield "Test edits were allowed, so read them."


def _differ(repo: Repo) -> Callable[[Round], Diff]:
    def diff(round: Round) -> Diff:
        text = trees.diff(repo, round.before, round.tree) if round.changed else ""
        lines = [line for line in text.splitlines() if not line.startswith(_NOISE)]
        shown = [plain(shorten(line, 400)) for line in lines[:_DIFF_LINES]]
        return Diff(shown, len(lines) - len(shown))

    return diff


_NOISE = ("index ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")
