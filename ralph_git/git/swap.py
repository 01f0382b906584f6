"""Checking out another tree for a moment, so that a kill meanwhile loses nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from ralph_git.git import commits, refs, trees
from ralph_git.git.workspace import Workspace

_PREFIX = "refs/ralph/swap/"


@contextmanager
def swapped(workspace: Workspace, current: str, other: str) -> Iterator[None]:
    """Put `other` on disk inside the block. Meanwhile a ref keeps both trees, for `undo_swap`."""
    repo, ref = workspace.repo, _PREFIX + workspace.owner
    parent = commits.write(repo, other, [], "ralph: the files that were swapped in\n")
    saved = commits.write(repo, current, [parent], "ralph: the files to put back\n")
    refs.update(repo, ref, lambda _: saved, "swap")
    _check_out(workspace, other, instead_of=current)
    try:
        yield
    finally:
        _check_out(workspace, current, instead_of=other)
        refs.delete(repo, ref)


def undo_swap(workspace: Workspace) -> None:
    """Put the files back if a kill left the other tree on disk."""
    repo, ref = workspace.repo, _PREFIX + workspace.owner
    if target := refs.target(repo, ref):
        saved = repo.commit(target)
        workspace.snapshot()
        _check_out(workspace, saved.tree, instead_of=repo.tree_of(saved.parents[0]))
        workspace.index.discard()
        refs.delete(repo, ref)


def _check_out(workspace: Workspace, tree: str, instead_of: str) -> None:
    """Check out the paths in which two trees differ, saving any other content found there."""
    paths = trees.changed_paths(workspace.repo, instead_of, tree)
    workspace.restore(tree, paths, "the files as they were during a swap", known=(tree, instead_of))
