"""`ralph tasks --add` and `--skip`: changing a plan file, or the plan of a run."""

from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.repo import Repo
from ralph_git.history import plan_edits, runs
from ralph_git.history.branch import find_checkout, is_held
from ralph_git.history.feedback import steering_lock
from ralph_git.history.heartbeat import is_running
from ralph_git.model.run import Run
from ralph_git.plans.steering import PlanRequest, carry_out
from ralph_git.text import encode_like
from ralph_git.workspace.workspace import open_workspace


def change_file(file: Path, text: str, requests: list[PlanRequest]) -> list[str]:
    """Write `text` with the changes into a plan file. Return a line for each change."""
    text, lines = _carry_out_all(requests, text, file.name)
    file.write_bytes(encode_like(file.read_bytes() if file.exists() else b"", text))
    return lines


def change_run(repo: Repo, run: Run, requests: list[PlanRequest], events: EventBus) -> list[str]:
    """Change a run's plan at once, or between two rounds if the run is working."""
    with steering_lock(repo):
        if (run := runs.load(repo, run.name)).done:
            raise RalphError(f"{run.name} is done.", "Leave out --run to change the plan's file.")
        text, lines = _carry_out_all(requests, plan_edits.upcoming_text(repo, run), run.plan)
        if is_running(repo, run.name) or not run.end or is_held(repo, run):
            plan_edits.add_requests(repo, run, requests)
            return [*lines, f"{run.name} takes this before its next round."]
        checkout = find_checkout(repo, run)
        with open_workspace(checkout, events.warn, run.name) as workspace:
            if run.is_worktree_run:
                plan_edits.add_requests(repo, run, requests)
                plan_edits.take_edits(workspace, run, lambda _line: None)
            else:
                change_file(checkout.top / run.plan, text, [])
                plan_edits.forget_requests(repo, run)
    return [*lines, f"To go on: ralph run --resume --run {run.name}"]


def _carry_out_all(requests: list[PlanRequest], text: str, name: str) -> tuple[str, list[str]]:
    lines = []
    for request in requests:
        text, line = carry_out(request, text, name)
        lines.append(line)
    return text, lines
