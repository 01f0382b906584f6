"""Checking out another tree for a moment, so that a kill meanwhile loses nothing."""

from collections.abc import Iterator
from contextlib import contextmanager

from ralph_git.git import commits, refs, saved, trees
from ralph_git.git.repo import Repo
from ralph_git.git.restore import restore, restore_unedited
from ralph_git.git.workspace import Workspace
from ralph_git.text import join_names

_PREFIX = "refs/ralph/swap/"


@contextmanager
def swapped(workspace: Workspace, current: str, other: str) -> Iterator[None]:
    """Put `other` on disk inside the block. Meanwhile a ref keeps both trees."""
    repo = workspace.repo

    def write_record(_old: str | None) -> str:
        parent = commits.write(repo, other, [], "ralph: the files that were swapped in\n")
        return commits.write(repo, current, [parent], _message(repo))

    record = refs.update(repo, _ref(workspace), write_record, "swap")
    try:
        paths = trees.changed_paths(repo, current, other)
        restore(workspace, other, paths, "other files were checked out", known=(current, other))
        yield
    finally:
        _undo(workspace, record)


def undo_killed_swaps(workspace: Workspace) -> None:
    """Put the files back if a kill left another tree on disk, whichever run's swap that was."""
    repo = workspace.repo
    for owner, record in refs.under(repo, _PREFIX).items():
        message = repo.commit(record).message
        # Format 1 does not name the work tree.
        if message == _message(repo) or (owner == workspace.owner and "\n\n" not in message):
            _undo(workspace.for_run(owner, workspace.left_out.ignored_at_start), record)


def _undo(workspace: Workspace, record: str) -> None:
    """Put the original files back. One that was edited meanwhile stays."""
    repo, ref = workspace.repo, _ref(workspace)
    original, other = repo.tree_of(record), repo.tree_of(repo.commit(record).parents[0])
    if edited := restore_unedited(workspace.expecting(None), original, written=other):
        commit = workspace.save(original, "the files before a swap")
        present = [path for path in edited if trees.find(repo, original, path)]
        command = saved.command_to_show(commit, present[:1])  # a diff from HEAD may be empty
        workspace.warn(
            f"{join_names(edited)} changed while other files were checked out, and stays as it is. "
            f"The version from before that is saved: {command}"
        )
    refs.delete(repo, ref)


def _ref(workspace: Workspace) -> str:
    """A job's owner is RUN/JOB, and no ref can lie below the run's own."""
    return _PREFIX + workspace.owner.replace("/", "+")


def _message(repo: Repo) -> str:
    return f"ralph: the files to put back\n\nWork tree: {repo.work_tree_id}\n"
