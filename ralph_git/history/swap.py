"""Putting other files in place for a moment, such that a kill meanwhile loses nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from ralph_git.history import commits, refs, trees
from ralph_git.history.worktree import WorkTree

PREFIX = "refs/ralph/swap/"


@contextmanager
def swapped(work: WorkTree, run: str, own: str, other: str) -> Iterator[None]:
    """The ref holds the way back: a commit of the own files, on one of the others."""
    repo = work.repo
    parent = commits.write(repo, other, [], "ralph: the files that were swapped in\n")
    way_back = commits.write(repo, own, [parent], "ralph: the files to put back\n")
    refs.update(repo, PREFIX + run, lambda _: way_back, "swap")
    _put(work, run, (own, other), wanted=other)
    try:
        yield
    finally:
        _put(work, run, (own, other), wanted=own)
        refs.delete(repo, PREFIX + run)


def undo_leftover(work: WorkTree, run: str) -> None:
    repo = work.repo
    if way_back := refs.target(repo, PREFIX + run):
        own, other = repo.tree_of(way_back), str(repo.commit(way_back).parents[0].tree_id)
        work.snapshot()
        _put(work, run, (own, other), wanted=own)
        work.index.forget()
        refs.delete(repo, PREFIX + run)


def _put(work: WorkTree, run: str, pair: tuple[str, str], wanted: str) -> None:
    paths = trees.changed_paths(work.repo, *pair)
    work.restore(wanted, paths, run, "the files as they were during a swap", known=pair)
