"""Ending a command before its run starts, since there is nothing to do."""

from ralph_git.git import refs
from ralph_git.git.repo import Repo
from ralph_git.github.target import branch_name
from ralph_git.history import runs
from ralph_git.history.branch import as_on_branch
from ralph_git.history.heartbeat import is_running
from ralph_git.model.journal import End, Start
from ralph_git.model.run import Run
from ralph_git.report.overview import Overview
from ralph_git.runner.start import PendingRun


class Skipped(Exception):
    def __init__(
        self, message: str, end: End, verified: bool, to_publish: Run | None = None
    ) -> None:
        self.message, self.end, self.verified = message, end, verified
        self.to_publish = to_publish  # the pending run, with --pr


def gate_already_passes() -> Skipped:
    message = "the gate already passes, so there is nothing to do (--skip-if-green)"
    return Skipped(message, End(outcome="done", reason="the gate already passes"), verified=True)


def skip_if_pending(repo: Repo, new: PendingRun) -> None:
    """With --skip-if-pending, raise Skipped if the finished work of an earlier run is unmerged."""
    start, settings = new.start, new.run.settings
    if new.mode.run or not (settings.skip_if_pending and start.clean_slate):
        return
    for run in runs.newest_first(repo):
        if _has_same_start(repo, run.first_start, start) and _is_pending(repo, run):
            state = "is not merged yet" if run.done else "awaits approval"
            state = state if run.end else "is being resumed"
            reason = f"{run.name} has done this goal from this commit, and {state}"
            message = f"{reason} (--skip-if-pending). To drop that work, delete its branch."
            to_publish = runs.load(repo, run.name) if settings.pr and run.end else None
            end = End(outcome="done" if run.done else "blocked", reason=reason)
            raise Skipped(message, end, False, to_publish)


def _has_same_start(repo: Repo, earlier: Start, start: Start) -> bool:
    is_same = (earlier.goal, earlier.directory) == (start.goal, start.directory)
    return is_same and earlier.clean_slate and repo.head in repo.commit(earlier.commit).parents


def _is_pending(repo: Repo, recorded: Run) -> bool:
    """Deleting its branch, here and on the remote, drops a run's work."""
    run = as_on_branch(repo, recorded)
    overview = Overview(repo, run)
    pushed = {name.partition("/")[2] for name in refs.under(repo, "refs/remotes/")}
    has_branch = refs.target(repo, refs.of_branch(run.branch)) or branch_name(overview) in pushed
    is_resumed = run.rounds_at_last_end and is_running(repo, run.name)
    has_work = (run.done or run.awaits_approval or is_resumed) and not run.changed_nothing
    return bool(has_work and has_branch and not overview.span.is_merged)
