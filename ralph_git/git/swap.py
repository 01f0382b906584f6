"""Checking out another tree for a moment, so that a kill meanwhile loses nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from ralph_git.git import commits, refs, trees
from ralph_git.git.restore import restore, restore_unedited
from ralph_git.git.workspace import Workspace
from ralph_git.text import join_names, one_line

_PREFIX = "refs/ralph/swap/"


@contextmanager
def swapped(workspace: Workspace, current: str, other: str) -> Iterator[None]:
    """Put `other` on disk inside the block. Meanwhile a ref keeps both trees, for `undo_swap`."""
    repo = workspace.repo

    def write_record(_old: str | None) -> str:
        parent = commits.write(repo, other, [], "ralph: the files that were swapped in\n")
        return commits.write(repo, current, [parent], "ralph: the files to put back\n")

    refs.update(repo, _PREFIX + workspace.owner, write_record, "swap")
    try:
        paths = trees.changed_paths(repo, current, other)
        restore(workspace, other, paths, "other files were checked out", known=(current, other))
        yield
    finally:
        undo_swap(workspace)


def undo_swap(workspace: Workspace) -> None:
    """Put the files back if the other tree is on disk. One that was edited meanwhile stays."""
    repo, ref = workspace.repo, _PREFIX + workspace.owner
    if not (target := refs.target(repo, ref)):
        return
    record = repo.commit(target)
    original, other = record.tree, repo.tree_of(record.parents[0])
    if edited := restore_unedited(workspace.expecting(None), original, written=other):
        commit = workspace.save(original, "the files before a swap")
        workspace.warn(
            f"{join_names(edited)} changed while other files were checked out, and stays as it is. "
            f"The version from before that is saved: git show {commit[:10]}:{one_line(edited[0])}"
        )
    refs.delete(repo, ref)
