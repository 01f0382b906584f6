"""Finding the runs that a person means by feedback or by a change to the plan."""

from ralph_git.git.repo import Repo
from ralph_git.history import heartbeat, runs
from ralph_git.history.branch import as_on_branch, is_unmerged
from ralph_git.model.run import Run


def current_runs(repo: Repo) -> list[Run]:
    """Return the runs that are working, or else this branch's latest run if it is unfinished."""
    names = runs.names(repo)
    if working := [name for name in names if heartbeat.is_running(repo, name)]:
        return [runs.load(repo, name) for name in working]
    latest = latest_from_here(repo)
    return [latest] if latest and _is_unfinished(repo, latest) else []


def latest_from_here(repo: Repo) -> Run | None:
    """Return the latest run that worked on this branch, or was started from it."""
    for run in runs.newest_first(repo):
        is_here = repo.branch in (run.branch, run.latest_start.target_branch)
        if is_here and heartbeat.ran_here(repo, run.name):
            return as_on_branch(repo, runs.load(repo, run.name))
    return None


def _is_unfinished(repo: Repo, run: Run) -> bool:
    """No command continues a clean slate that has ended, unless it waits for a person."""
    if run.done or (run.first_start.clean_slate and run.end and run.end.outcome != "blocked"):
        return False
    return run.branch == repo.branch or is_unmerged(repo, run)
