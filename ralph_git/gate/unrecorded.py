"""Which files that no commit has are the run's, and which are the user's own."""

import os
import posixpath
import shutil
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import psutil

from ralph_git.git import disk, excludes, trees, worktrees
from ralph_git.git.inventory import Inventory, was_written_in
from ralph_git.git.trees import File
from ralph_git.git.workspace import Workspace, untracked
from ralph_git.model.verdict import GateSpec, LocalFiles
from ralph_git.text import is_listed, parent_directories

_MAX_NAMED = 12  # paths in a directory whose files are named one by one


class Unrecorded(NamedTuple):
    """What a run created or changed, and its commit does not hold."""

    paths: list[str]  # to set aside
    committed: dict[str, File]  # the commit's version of those that it has
    suspects: list[str]  # what a check may need: those paths without caches, and dependencies
    in_use: list[str]  # these stay, since a program has a file there open
    needs_setup: bool  # dependencies changed, and --setup can install them again
    artifacts: list[str]  # the files that checks have left


def find_unrecorded(workspace: Workspace, spec: GateSpec, tree: str) -> Unrecorded:
    local, inventory, top = spec.baseline.local, Inventory(workspace), workspace.repo.top
    report = posixpath.normpath(posixpath.join(spec.directory, spec.settings.junit or ".git"))
    status = workspace.index.status()
    written = inventory.written_in(local.periods, spared={*local.written_by_checks, report})
    committed = _differing_from_commit(workspace, spec, tree)
    work = [path for path in (*written, *committed) if not excludes.is_in_cache(top, path)]
    busy = _paths_in_use(workspace, inventory.roots()) if work else set()
    in_use = [path for path in work if is_listed(path, busy)]
    changed_dependencies = _changed_dependencies(inventory, spec, work)
    return Unrecorded(
        paths=[path for path in (*written, *committed) if not is_listed(path, busy)],
        committed=committed,
        suspects=[path for path in (*work, *changed_dependencies) if not is_listed(path, busy)],
        in_use=in_use,
        needs_setup=bool(changed_dependencies),
        artifacts=[p for p in untracked(status) if workspace.artifacts.has(p, workspace.owner)],
    )


def files_besides_output(workspace: Workspace, unrecorded: Unrecorded) -> set[str]:
    """Return the paths at and below the suspects, without build output and caches."""

    def is_output(path: str, _status: os.stat_result) -> bool:
        return excludes.is_build_output(path) or excludes.is_never_committed(path)

    top = workspace.repo.top
    return {path for root in unrecorded.suspects for path, _ in disk.walk(top, root, is_output)}


def name_files(workspace: Workspace, paths: list[str]) -> list[str]:
    """Name the files at these paths, the likeliest work first. A large directory is one name."""
    names: list[str] = []
    for path in dict.fromkeys(paths):
        entries = list(islice(disk.walk(workspace.repo.top, path), _MAX_NAMED + 1))
        files = [name for name, status in entries if not disk.is_directory(status)]
        if len(entries) > _MAX_NAMED or (entries and not files):
            names.append(f"{path}/")
        else:
            names += sorted(file for file in files or [path] if not excludes.is_cache(file))
    return sorted(names, key=lambda name: (excludes.is_build_output(name), name.startswith(".")))


def copy_local_files(source: Workspace, fresh: Workspace, local: LocalFiles) -> None:
    """Copy the ignored files, such as .env, that the user's checkout had and the run left alone."""
    for path in _own_paths(source, local):
        file, copy = source.repo.top / path, fresh.repo.top / path
        with suppress(OSError):
            status = file.lstat()
            is_users = path in local.written_by_checks or not was_written_in(local.periods, status)
            if is_users and not os.path.lexists(copy) and not path.endswith("/"):
                copy.parent.mkdir(parents=True, exist_ok=True)
                if file.is_dir() and not file.is_symlink():
                    copy.mkdir()
                else:
                    shutil.copy2(file, copy, follow_symlinks=False)


def link_local_directories(source: Workspace, fresh: Workspace, local: LocalFiles) -> None:
    """Link the user's large ignored directories, such as data, unless the run wrote there."""
    inventory = Inventory(source)
    for path in (p.rstrip("/") for p in _own_paths(source, local) if p.endswith("/")):
        changes = [was_written_in(local.periods, status) for _, status in inventory.walk(path)]
        if changes and not any(changes):
            with suppress(OSError):  # --setup has made it
                (fresh.repo.top / path).symlink_to(source.repo.top / path)


def _own_paths(source: Workspace, local: LocalFiles) -> list[str]:
    """Return the ignored paths of the user's checkout. In a run's work tree, --setup made them."""
    is_users = source.repo.top == source.repo.home
    return [path for path in local.ignored if is_users and not excludes.is_build_output(path)]


def _differing_from_commit(workspace: Workspace, spec: GateSpec, tree: str) -> dict[str, File]:
    """Return the commit's entries for which the run has left other content on disk."""
    repo, periods = workspace.repo, spec.baseline.local.periods

    def was_written(path: str) -> bool:
        nearest = (repo.top / p for p in reversed(["", *parent_directories(f"{path}/")]))
        return was_written_in(periods, next(filter(os.path.lexists, nearest)).lstat())

    paths = set(filter(was_written, workspace.unstaged_paths()))
    changes = trees.changes(repo, spec.baseline.tree, tree)
    if links := {c.path for c in changes if c.new and c.new.is_repository and not c.old}:
        paths |= links - {path for _, path in worktrees.submodules(repo.top)}  # no clone gets these
    return {path: file for path in sorted(paths) if (file := trees.find(repo, tree, path))}


def _changed_dependencies(inventory: Inventory, spec: GateSpec, work: list[str]) -> list[str]:
    """Return what --setup may have made and the run has changed. Without --setup, nothing."""
    if not spec.settings.setup:
        return []
    ignored = set(spec.baseline.local.ignored)
    built = [path for path in work if is_listed(path, ignored)]
    return [*inventory.written_dependencies(spec.baseline.local.periods), *built]


def _paths_in_use(workspace: Workspace, roots: list[str]) -> set[str]:
    """Return the roots in which a program has a file open. Moving a database's would damage it."""
    top, processes = f"{workspace.repo.top}/", psutil.process_iter(["open_files"])
    files = (file.path for process in processes for file in process.info["open_files"] or ())
    inside = {file.removeprefix(top) for file in files if file.startswith(top)}
    used = {path for file in inside for path in parent_directories(f"{file}/")}
    return {f"{root}/" for root in roots if root in used and root != ".ralph"}
