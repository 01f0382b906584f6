"""The commits that make up a run's work, with those of the earlier runs that it continues."""

from typing import NamedTuple

from ralph_git.git import refs, trees
from ralph_git.git.repo import Repo
from ralph_git.history import runs
from ralph_git.history.branch import branch_tip, has_applied
from ralph_git.model.run import Run


class Span(NamedTuple):
    parts: list[Run]  # oldest first, so the run itself is the last
    base: str | None  # the commit that the work builds on; None in a new repository
    start: str  # the commit to compare the work with
    tip: str
    is_merged: bool = False  # into the branch that a worktree run was started from
    other_commits: int = 0  # of its --base, which that branch lacks too

    @property
    def start_tree(self) -> str:
        """The files as the first part started with them, with any uncommitted goal and plan."""
        return self.parts[0].start_tree


def span_of(repo: Repo, run: Run) -> Span:
    """For a worktree run, `start` to `tip` is all that `ralph apply` would merge."""
    parts = _parts(repo, run)
    first = repo.commit(parts[0].first_start.commit)
    if not (run.is_worktree_run and (base := first.first_parent)):
        return Span(parts, first.first_parent, first.id, run.tip)
    branch, tip = run.latest_start.target_branch, branch_tip(repo, run)
    target = (branch and refs.target(repo, refs.of_branch(branch))) or repo.head
    if not target or has_applied(repo, run, target, tip):
        return Span(parts, base, base, tip, is_merged=bool(target))
    shared = next(
        (each for each in repo.merge_bases(target, tip) if repo.contains(each, base)), base
    )
    return Span(parts, shared, shared, tip, other_commits=sum(1 for _ in repo.walk(shared, target)))


def _parts(repo: Repo, run: Run) -> list[Run]:
    parts = [run]
    for name in reversed(run.first_start.inherits):
        earlier = runs.load_without_notes(repo, name) if runs.exists(repo, name) else None
        if not (earlier and _continues(repo, parts[0], earlier)):
            break
        parts.insert(0, earlier)
    return parts


def _continues(repo: Repo, later: Run, earlier: Run) -> bool:
    """In place, a run continues another only with the same goal and no person's work between."""
    parent = repo.commit(later.first_start.commit).first_parent
    if later.is_worktree_run != earlier.is_worktree_run or not parent:
        return False
    if later.is_worktree_run:
        return repo.contains(parent, earlier.first_start.commit)
    has_same_goal = later.first_start.goal == earlier.latest_start.goal
    is_same_work = has_same_goal or earlier.is_for(later.first_start.issue)
    if not (is_same_work and repo.contains(parent, earlier.tip)):
        return False
    between = trees.changed_paths(repo, repo.tree_of(earlier.tip), repo.tree_of(parent))
    return set(between) <= set(later.gate_spec.input_files)
