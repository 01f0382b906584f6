"""A run's branch: where the next commit goes, and where its rounds are after a reset or rebase."""

from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.git import refs, worktrees
from ralph_git.git.repo import Repo, open_repo
from ralph_git.git.workspace import ExpectedHead
from ralph_git.history import runs
from ralph_git.history.trailers import Trailers, parse_trailers
from ralph_git.model.journal import Sync
from ralph_git.model.run import Run


class CommitBase(NamedTuple):
    parent: str  # of the next commit
    branch_tip: str | None
    unmerged: list[str]  # commits that the branch will not contain, which must stay reachable


def commit_base(repo: Repo, run: Run) -> CommitBase:
    """Choose HEAD or the branch's tip if it builds on the run's last commit, else that commit."""
    head = repo.head
    branch_tip = refs.target(repo, refs.of_branch(run.branch)) if run.branch else head
    found = [commit for commit in (head, branch_tip) if commit]
    parent = next((commit for commit in found if repo.contains(commit, run.tip)), run.tip)
    return CommitBase(parent, branch_tip, [c for c in found if not repo.contains(parent, c)])


def round_base(repo: Repo, run: Run) -> tuple[str, tuple[str, ...]]:
    """Return the tree that the current round is compared with, and the agent's own commits."""
    parent = commit_base(repo, run).parent
    if parent == run.tip or not _agent_can_write_git(run):
        return repo.tree_of(parent), ()
    return repo.tree_of(run.tip), tuple(commit.id for commit in repo.walk(parent, run.tip))


def expected_head(run: Run) -> ExpectedHead | None:
    """Return where HEAD must stay during a round, if only a person could have moved it."""
    return None if _agent_can_write_git(run) else ExpectedHead(run.branch, run.tip)


def sync(repo: Repo, run: Run) -> Run:
    """Record which rounds HEAD no longer has, and which a rebase gave new commits."""
    own = _own_commits(repo, run)
    found = {trailers.round: id for id, trailers in own if trailers.round is not None}
    reverted = {trailers.reverts for _, trailers in own}
    dropped = tuple(r.number for r in run.rounds if r.number not in found or r.number in reverted)
    rewritten = {
        number: commit
        for number, commit in found.items()
        if number < run.next_number and commit != run.commit_of(number)
    }
    if not (rewritten or run.pending_rollback or set(dropped) != run.dropped):
        return run
    entry = Sync(dropped=dropped, rewritten=rewritten)
    return run.apply(runs.append(repo, run.name, entry, rewritten.values()))


def last_run_tree(repo: Repo, run: Run) -> str:
    """Return the tree of the run's latest commit on HEAD. Any later change is a person's."""
    own = _own_commits(repo, run)
    return repo.tree_of(own[0][0] if own else run.tip)  # none is left after a squash merge


def is_unmerged(repo: Repo, run: Run) -> bool:
    """Return whether the run's branch has commits that HEAD lacks."""
    tip = refs.target(repo, refs.of_branch(run.branch))
    return tip is not None and not repo.contains(repo.head, tip)


def find_checkout(repo: Repo, run: Run) -> Repo:
    """Return the work tree that has the run's branch. A worktree run's is added again if gone."""
    branch = run.branch
    if repo.branch == branch:
        return repo
    if path := worktrees.paths_by_branch(repo).get(branch):
        return open_repo(path)
    if run.is_worktree_run:
        refs.ensure(repo, refs.of_branch(branch), lambda: run.tip)
        return worktrees.add(repo, run.name, branch)
    raise RalphError(
        f"{run.name} ran on {f'the branch {branch}' if branch else 'a detached HEAD'}, "
        "which is not checked out.",
        f"Go there first: git switch {branch or f'--detach {run.tip[:12]}'}",
    )


def _own_commits(repo: Repo, run: Run) -> list[tuple[str, Trailers]]:
    since_start = repo.walk(repo.head, *repo.commit(run.first_start.commit).parents)
    parsed = ((commit.id, parse_trailers(commit.message)) for commit in since_start)
    return [(id, trailers) for id, trailers in parsed if trailers and trailers.run == run.name]


def _agent_can_write_git(run: Run) -> bool:
    return run.latest_start.sandbox != "bwrap"
