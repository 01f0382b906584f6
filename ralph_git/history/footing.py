"""Where a run's next commit goes, whatever has happened to HEAD and the branch meanwhile."""

from typing import NamedTuple

from ralph_git.history import refs
from ralph_git.history.repo import Repo
from ralph_git.run import Run


class Displaced(Exception):
    """A person has taken the checkout elsewhere, so its files are no longer the run's."""


class Footing(NamedTuple):
    parent: str
    branch_tip: str | None
    strays: list[str]  # commits that the branch will not contain, for the journal to keep


def find_footing(repo: Repo, run: Run) -> Footing:
    branch, head = run.start.branch, repo.head
    branch_tip = refs.target(repo, refs.of_branch(branch)) if branch else head
    found = [commit for commit in (head, branch_tip) if commit]
    parent = next((commit for commit in found if repo.contains(commit, run.tip)), run.tip)
    return Footing(parent, branch_tip, [c for c in found if not repo.contains(parent, c)])


def starting_point(repo: Repo, run: Run) -> tuple[str, tuple[str, ...]]:
    """The tree that this round is compared with, and the commits that the agent has made."""
    parent = find_footing(repo, run).parent
    if parent == run.tip or _only_people_use_git(run):
        return repo.tree_of(parent), ()
    return repo.tree_of(run.tip), tuple(str(c.id) for c in repo.commits(parent, run.tip))


def raise_if_displaced(repo: Repo, run: Run) -> None:
    if _only_people_use_git(run) and run.tip:
        is_there = repo.branch == run.start.branch and not repo.operation
        if not (is_there and repo.head and repo.contains(repo.head, run.tip)):
            raise Displaced


def moved_since(repo: Repo, run: Run, moment: float) -> bool:
    if repo.head == run.tip:
        return False
    names = (repo.git_dir / "HEAD", repo.common_dir / refs.of_branch(run.start.branch))
    files = [file if file.exists() else repo.common_dir / "packed-refs" for file in names]
    return any(file.exists() and file.stat().st_mtime > moment for file in files)


def _only_people_use_git(run: Run) -> bool:
    return run.start.sandbox == "bwrap"
