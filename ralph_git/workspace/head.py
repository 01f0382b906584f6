"""Moving HEAD's branch together with the index."""

from collections.abc import Callable, Collection
from typing import TypeVar

from ralph_git.git import index_lock, refs, saved, trees
from ralph_git.git.refs import RefMoved
from ralph_git.git.repo import Head, Repo
from ralph_git.text import join_names
from ralph_git.workspace.workspace import BranchMoved, Workspace

_ATTEMPTS = 4

Result = TypeVar("Result")


def move_head(
    workspace: Workspace,
    branch: str,
    old: str | None,
    new: str,
    reason: str,
    known: Collection[str] = (),
) -> None:
    """Move a branch by compare-and-swap, put HEAD on it, and make the private index the real one.

    Staged content is saved first, unless the new commit or one of the `known` trees has it.
    """
    repo, index = workspace.repo, workspace.index
    while True:
        stamp = index.real_stamp()
        if index.may_have_staged(stamp):
            _save_staged(workspace, [repo.tree_of(new), *known])
        with index_lock.replacing_index(repo, new) as next_index:
            if stamp == index.real_stamp():
                workspace.raise_if_moved()
                index.move_to(next_index)
                _move_branch(repo, branch, old, new, reason)
                return


def retry_after_commits(workspace: Workspace, step: Callable[[], Result]) -> Result:
    """Call `step`, and again if it raises BranchMoved since someone committed or pulled."""
    for _ in range(_ATTEMPTS - 1):
        before = workspace.repo.read_head()
        try:
            return step()
        except BranchMoved:
            if not _has_advanced(workspace.repo, before, workspace.repo.read_head()):
                raise
        workspace.warn("the branch got new commits meanwhile, so the files are checked again")
        workspace.index.discard()
    return step()


def _has_advanced(repo: Repo, before: Head, now: Head) -> bool:
    """Return whether the checked-out branch has got new commits, and nothing else has changed."""
    if now == before or now != Head(before.branch, now.commit):
        return False
    return before.commit is None or repo.contains(now.commit, before.commit)


def _move_branch(repo: Repo, branch: str, old: str | None, new: str, reason: str) -> None:
    try:
        if not branch and repo.branch:
            refs.point_head(repo, "", old or new)
        if old != new:
            refs.move(repo, refs.of_branch(branch), old, new, reason)
    except RefMoved:
        raise BranchMoved from None
    if repo.branch != branch:
        refs.point_head(repo, branch, new)


def _save_staged(workspace: Workspace, known: list[str]) -> None:
    repo, committed = workspace.repo, workspace.repo.tree_of(workspace.repo.head)
    unique = {
        path: file
        for path, file in workspace.index.staged_by_user(committed).items()
        if all(trees.find(repo, tree, path) != file for tree in known)
        and not workspace.left_out.holds_back(committed, path)
    }
    if unique:
        tree = workspace.pins.add(lambda: trees.edit(repo, committed, unique))
        commit = workspace.save(tree, "what was staged")
        command = saved.command_to_show(commit, unique)
        workspace.warn(f"what was staged of {join_names(unique)} is saved: {command}")
