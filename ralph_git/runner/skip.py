"""Ending a command before its run starts, since there is nothing to do."""

from ralph_git.git import refs
from ralph_git.git.repo import Repo
from ralph_git.github.branch import branch_name
from ralph_git.history import runs
from ralph_git.history.branch import as_on_branch
from ralph_git.model.journal import Start
from ralph_git.model.run import Run
from ralph_git.report.overview import Overview


class Skipped(Exception):
    def __init__(self, message: str, reason: str, verified: bool) -> None:
        self.message, self.reason, self.verified = message, reason, verified


def gate_already_passes() -> Skipped:
    message = "the gate already passes, so there is nothing to do (--skip-if-green)"
    return Skipped(message, "the gate already held", verified=True)  # scripts may compare this


def skip_if_pending(repo: Repo, start: Start) -> None:
    """Raise Skipped if an unmerged clean-slate run has finished this goal from HEAD's commit."""
    for run in runs.newest_first(repo):
        first = run.first_start
        is_same = first.clean_slate and (first.goal, first.directory) == (
            start.goal,
            start.directory,
        )
        if is_same and repo.head in repo.commit(first.commit).parents and _is_pending(repo, run):
            reason = f"{run.name} has done this goal from this commit, and is not merged yet"
            raise Skipped(f"{reason} (--skip-if-pending)", reason, verified=False)


def _is_pending(repo: Repo, recorded: Run) -> bool:
    """Deleting its branch, here and on the remote, drops a run's work."""
    run = as_on_branch(repo, recorded)
    overview = Overview(repo, run)
    pushed = {name.partition("/")[2] for name in refs.under(repo, "refs/remotes/")}
    has_branch = refs.target(repo, refs.of_branch(run.branch)) or branch_name(overview) in pushed
    is_finished = (run.done or run.awaits_approval) and not run.changed_nothing
    return bool(is_finished and has_branch and not overview.span.is_merged)
