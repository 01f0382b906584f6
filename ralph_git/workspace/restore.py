"""Overwriting files from a tree. What was there is saved first, and a warning says where."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from ralph_git.errors import StorageError
from ralph_git.git import saved, trees
from ralph_git.git.disk import is_directory, walk
from ralph_git.git.excludes import is_gitignore
from ralph_git.git.trees import FileChange
from ralph_git.text import join_names, parent_directories
from ralph_git.workspace.workspace import Workspace

_ATTEMPTS = 3  # git refuses to overwrite a file that was edited after it was read

Result = TypeVar("Result")


def restore(
    workspace: Workspace, source: str, paths: Collection[str], why: str, known: Collection[str] = ()
) -> str:
    """Check out these paths from the source tree. Return the commit that saved them, if any.

    A file needs no saving if one of the `known` trees has it.
    """
    return _retrying(lambda: _save_and_check_out(workspace, source, paths, why, known))


def restore_unedited(workspace: Workspace, source: str, written: str) -> list[str]:
    """Go from a tree that we wrote to `source`. Files edited since then stay, and are returned."""
    scan = partial(
        workspace.tracked_tree_with, trees.changed_paths(workspace.repo, source, written)
    )
    return _retrying(lambda: _check_out_unedited(workspace, written, source, scan()))


def files_in_the_way(workspace: Workspace, old: str, new: str) -> dict[FileChange, list[str]]:
    """Find the changes between two trees that would overwrite files that git has no copy of."""
    every = trees.changes(workspace.repo, old, new)
    changes = [change for change in every if not (change.new and change.new.is_repository)]
    recorded = {change.path for change in every if change.old} - workspace.unstaged_paths()
    found = {c: [p for p in files_at(workspace.repo.top, c) if p not in recorded] for c in changes}
    return {change: paths for change, paths in found.items() if paths}


def _retrying(step: Callable[[], Result]) -> Result:
    for _ in range(_ATTEMPTS - 1):
        with suppress(StorageError):
            return step()
    return step()


def _check_out_unedited(workspace: Workspace, old: str, new: str, current: str) -> list[str]:
    repo, changed = workspace.repo, set(trees.changed_paths(workspace.repo, old, new))
    pending = changed.intersection(trees.changed_paths(repo, current, new))
    edited = pending.intersection(trees.changed_paths(repo, current, old))
    if pending - edited:
        edited |= pending & {change.path for change in files_in_the_way(workspace, current, new)}
        target = workspace.pins.add(lambda: trees.copy_paths(repo, current, new, pending - edited))
        workspace.raise_if_moved()
        _check_out(workspace, current, target)
    return sorted(edited)


def _check_out(workspace: Workspace, current: str, target: str) -> None:
    workspace.index.check_out(current, target)
    if any(map(is_gitignore, trees.changed_paths(workspace.repo, current, target))):
        workspace.keep_out_untracked()  # what the old rules ignored is not work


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
    _check_out(workspace, current, target)
    return commit


def _save(workspace: Workspace, tree: str, paths: list[str], why: str) -> str:
    commit = workspace.save(tree, f"the files when {why}")
    present = (path for path in paths if trees.find(workspace.repo, tree, path))
    command = saved.command_to_show(commit, present)
    what = f"{why}: put back {join_names(paths)}"
    workspace.warn_once(f"{what}. If an edit was yours, it is saved: {command}")
    return commit


def files_at(top: Path, change: FileChange) -> Iterator[str]:
    """Yield the files on disk that carrying out a change would replace."""
    for path in (*parent_directories(change.path), change.path):
        if not os.path.lexists(file := top / path):
            return
        if file.is_symlink() or not file.is_dir():
            yield path
            return
    if change.new:
        yield from (path for path, status in walk(top, change.path) if not is_directory(status))
