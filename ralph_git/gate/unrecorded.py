"""Which files that no commit has are the run's, and which are the user's own."""

import os
import posixpath
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import psutil
from msgspec import structs

from ralph_git.git import disk, excludes, trees, worktrees
from ralph_git.git.inventory import Inventory, has_time_in, was_written_in
from ralph_git.git.trees import File
from ralph_git.git.workspace import Workspace, untracked
from ralph_git.model.verdict import GateSpec, LocalFiles
from ralph_git.text import is_listed, parent_directories

_MAX_NAMED = 12  # paths in a directory whose files are named one by one


class Unrecorded(NamedTuple):
    """What a run created or changed, and its commit does not hold."""

    paths: list[str]  # to set aside
    committed: dict[str, File]  # the commit's version of those that it has
    work: list[str]  # the paths without the caches
    artifacts: list[str]  # the files that checks have left
    in_use: list[str]  # these stay, since a program has a file there open
    dependencies: list[str]  # installed ones that the run has changed; these stay too


def find_unrecorded(workspace: Workspace, spec: GateSpec, tree: str) -> Unrecorded:
    local, inventory = spec.baseline.local, Inventory(workspace)
    report = posixpath.normpath(posixpath.join(spec.directory, spec.settings.junit or ".git"))
    spared = {*local.written_by_checks, f"{report}/"}
    written = inventory.written_in(local.periods, spared)
    dependencies = inventory.written_dependencies(local.periods)
    in_use = []
    if _without_caches(workspace, written) and (
        busy := _paths_in_use(workspace, inventory.roots())
    ):
        in_use = [path for path in written if is_listed(path, busy)]
        written = inventory.written_in(local.periods, spared | busy)
    artifacts = list(filter(workspace.left_out.is_artifact, untracked(workspace.index.status())))
    covered = {*spared, *(f"{path}/" for path in (*written, *in_use))}
    by_checks = (p for p in artifacts if has_time_in([local.set_up_at], workspace.repo.top / p))
    older = (*by_checks, *_untracked_by_run(workspace, spec, tree)) if local.periods else ()
    committed = _differing_from_commit(workspace, spec, tree)
    paths = [*written, *(path for path in older if not is_listed(path, covered)), *committed]
    work = _without_caches(workspace, paths)
    return Unrecorded(paths, committed, work, artifacts, in_use, dependencies)


def with_files_of_checks(workspace: Workspace, local: LocalFiles, since: float) -> LocalFiles:
    """Add the user's files that checks have written since this time, such as a test database."""
    written = set(local.written_by_checks)
    for path in local.ignored:
        with suppress(OSError):
            status = (workspace.repo.top / path).lstat()
            if status.st_mtime >= since and not (
                disk.is_directory(status) or excludes.is_build_output(path)
            ):
                written.add(path)
    return structs.replace(local, written_by_checks=tuple(sorted(written)))


def files_besides_output(workspace: Workspace, unrecorded: Unrecorded) -> set[str]:
    """Return the paths at and below the work, without build output and caches."""

    def is_output(path: str, _status: os.stat_result) -> bool:
        return excludes.is_build_output(path) or excludes.is_never_committed(path)

    top = workspace.repo.top
    return {path for root in unrecorded.work for path, _ in disk.walk(top, root, is_output)}


def name_files(workspace: Workspace, paths: list[str], built_since: float) -> list[str]:
    """Name the files at these paths, the likeliest work first. A large directory is one name.

    Build output that was written since that time is named only if there is nothing else.
    """
    names, built = list[str](), set[str]()
    for path in dict.fromkeys(paths):
        entries = list(islice(disk.walk(workspace.repo.top, path), _MAX_NAMED + 1))
        files = [name for name, status in entries if not disk.is_directory(status)]
        built |= {
            n for n, s in entries if s.st_mtime >= built_since and excludes.is_build_output(n)
        }
        if len(entries) > _MAX_NAMED or (entries and not files):
            names.append(f"{path}/")
        else:
            names += sorted(file for file in files or [path] if not excludes.is_cache(file))
    names = [name for name in names if name not in built] or names
    return sorted(names, key=lambda name: (excludes.is_build_output(name), name.startswith(".")))


def _without_caches(workspace: Workspace, paths: list[str]) -> list[str]:
    return [path for path in paths if not excludes.is_in_cache(workspace.repo.top, path)]


def _untracked_by_run(workspace: Workspace, spec: GateSpec, tree: str) -> list[str]:
    """List the files that have left the commit but not the disk, as after `git rm --cached`."""
    changes = trees.changes(workspace.repo, spec.baseline.tree, tree)
    on_disk = (c.path for c in changes if not c.new and (workspace.repo.top / c.path).is_file())
    # Through a link, or in another letter case, the path may lead to a file that is committed.
    kept = {change.path.lower() for change in changes if change.new}
    return [p for p in on_disk if kept.isdisjoint(parent_directories(f"{p.lower()}/"))]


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


def _paths_in_use(workspace: Workspace, roots: list[str]) -> set[str]:
    """Return the open logs, and the roots with any other open file: that may be a database."""
    top, processes = f"{workspace.repo.top}/", psutil.process_iter(["open_files"])
    files = ((f.path, p.pid) for p in processes for f in p.info["open_files"] or ())
    opened = {(file.removeprefix(top), pid) for file, pid in files if file.startswith(top)}
    logs = {path for path, pid in opened if pid == os.getpid() or path.endswith((".log", ".out"))}
    used = {up for path, _ in opened if path not in logs for up in parent_directories(f"{path}/")}
    return logs | {f"{root}/" for root in roots if root in used and root != ".ralph"}
