"""Overwriting files from a tree. What was there is saved first, and a warning says where."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ralph_git.errors import StorageError
from ralph_git.git import saved, trees
from ralph_git.git.disk import is_directory, walk
from ralph_git.git.trees import FileChange
from ralph_git.git.workspace import Workspace, is_gitignore
from ralph_git.text import join_names, one_line, parent_directories

_ATTEMPTS = 3  # git refuses to overwrite a file that was edited after it was saved


def restore(
    workspace: Workspace, source: str, paths: Collection[str], why: str, known: Collection[str] = ()
) -> str:
    """Check out these paths from the source tree. Return the commit that saved them, if any.

    A file needs no saving if one of the `known` trees has it.
    """
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            commit = _save_and_check_out(workspace, source, paths, why, known)
            break
        except StorageError:
            if not attempts_left:
                raise
    if any(map(is_gitignore, paths)):  # what only the old rules ignored is not work
        workspace.tracked_tree(new_are_artifacts=True)
    return commit


def restore_unedited(workspace: Workspace, source: str, written: str) -> list[str]:
    """Go from a tree that we wrote to `source`. Files edited since then stay, and are returned."""
    repo, paths = workspace.repo, set(trees.changed_paths(workspace.repo, source, written))
    current = workspace.tracked_tree_with(paths)
    edited = paths.intersection(*(trees.changed_paths(repo, current, t) for t in (source, written)))
    if stale := paths.intersection(trees.changed_paths(repo, current, source)) - edited:
        restore(workspace, source, stale, "files were edited meanwhile", known=(source, written))
    return sorted(edited)


def check_out_missed(workspace: Workspace, old: str, new: str, on_disk: str) -> bool:
    """Check out the changes from `old` to `new` in files that are still as in `old`, if any."""
    changed = set(trees.changed_paths(workspace.repo, old, new))
    if missed := changed and changed - set(trees.changed_paths(workspace.repo, old, on_disk)):
        restore(workspace, new, missed, "files were edited meanwhile", known=(old, new))
    return bool(missed)


def files_in_the_way(workspace: Workspace, old: str, new: str) -> dict[FileChange, list[str]]:
    """Find the changes between two trees that would overwrite files that git has no copy of."""
    every = trees.changes(workspace.repo, old, new)
    changes = [change for change in every if not (change.new and change.new.is_repository)]
    recorded = {change.path for change in every if change.old} - workspace.unstaged_paths()
    found = {c: [p for p in _files_at(workspace.repo.top, c) if p not in recorded] for c in changes}
    return {change: paths for change, paths in found.items() if paths}


def _save_and_check_out(
    workspace: Workspace, source: str, paths: Collection[str], why: str, known: Collection[str]
) -> str:
    repo, current = workspace.repo, workspace.tracked_tree()
    target = workspace.pins.add(lambda: trees.copy_paths(repo, current, source, paths))
    in_the_way = {p for each in files_in_the_way(workspace, current, target).values() for p in each}
    workspace.raise_if_moved()
    differing = (trees.changed_paths(repo, current, tree) for tree in known)
    unique = sorted(set(trees.changed_paths(repo, current, target)).intersection(*differing))
    commit = _save(workspace, current, unique, why) if unique else ""
    if in_the_way:
        directory = saved.save_files(repo, workspace.owner, {p: repo.top / p for p in in_the_way})
        workspace.warn(f"{why}: moved {join_names(sorted(in_the_way))} to {directory}")
    workspace.index.check_out(current, target)
    return commit


def _save(workspace: Workspace, tree: str, paths: list[str], why: str) -> str:
    commit = workspace.save(tree, f"the files when {why}")
    present = (f":{one_line(path)}" for path in paths if trees.find(workspace.repo, tree, path))
    command = f"git show {commit[:10]}{next(present, '')}"
    what = f"{why}: put back {join_names(paths)}"
    workspace.warn_once(f"{what}. If an edit was yours, it is saved: {command}.")
    return commit


def _files_at(top: Path, change: FileChange) -> Iterator[str]:
    """Yield the files on disk that carrying out a change would replace."""
    for path in (*parent_directories(change.path), change.path):
        if not os.path.lexists(file := top / path):
            return
        if file.is_symlink() or not file.is_dir():
            yield path
            return
    if change.new:
        yield from (path for path, status in walk(top, change.path) if not is_directory(status))
