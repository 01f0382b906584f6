"""Which files that no commit has are the run's, and which are the user's own."""

import hashlib
import os
import posixpath
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil
from msgspec import structs

from ralph_git.git import disk, excludes, trees, worktrees
from ralph_git.git.inventory import Inventory, has_time_in, was_written_in
from ralph_git.git.trees import File
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import GateSpec, LocalFiles
from ralph_git.model.waivers import digest_of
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
    periods, inventory = spec.baseline.local.periods, Inventory(workspace)
    report = posixpath.normpath(posixpath.join(spec.directory, spec.settings.junit or ".git"))
    spared = {*spec.baseline.local.written_by_checks, *spec.private, f"{report}/"}
    written, in_use = inventory.written_in(periods, spared), []
    dependencies = inventory.written_dependencies(periods)
    if _without_caches(workspace, written) and (busy := _paths_in_use(workspace, inventory)):
        in_use = [path for path in written if is_listed(path, busy)]
        written = inventory.written_in(periods, spared | busy)
    artifacts = workspace.untracked_artifacts()
    covered = {*spared, *(f"{path}/" for path in (*written, *in_use))}
    older = _older_files(workspace, spec, tree, artifacts) if periods else []
    committed = _differing_from_commit(workspace, spec, tree)
    paths = [*written, *(path for path in older if not is_listed(path, covered)), *committed]
    work = _without_caches(workspace, paths)
    return Unrecorded(paths, committed, work, artifacts, in_use, dependencies)


def work_held_back(workspace: Workspace, spec: GateSpec) -> dict[str, str]:
    """Return the run's files that a secret or their size keeps out of its commit, and why."""
    periods, top = spec.baseline.local.periods, workspace.repo.top
    return {
        path: reason
        for path, reason in workspace.held_back().items()
        if path not in spec.input_files and has_time_in(periods, top / path)
    }


def changed_dependencies_in(workspace: Workspace, periods: Sequence[float]) -> list[str]:
    inventory = Inventory(workspace)
    return inventory.written_dependencies(periods) if inventory.has_dependencies() else []


def with_files_of_checks(workspace: Workspace, local: LocalFiles, since: float) -> LocalFiles:
    """Add the user's files that checks have written since this time, such as a test database."""
    written = set(local.written_by_checks)
    for path in (path for path in local.ignored if not excludes.is_build_output(path)):
        with suppress(OSError):
            status = (workspace.repo.top / path).lstat()
            if status.st_mtime >= since and not disk.is_directory(status):
                written.add(path)
    return structs.replace(local, written_by_checks=tuple(sorted(written)))


def files_besides_output(workspace: Workspace, unrecorded: Unrecorded) -> set[str]:
    """Return the paths at and below the work, without build output and caches."""

    def is_output(path: str, _status: os.stat_result) -> bool:
        return excludes.is_build_output(path) or excludes.is_never_committed(path)

    top = workspace.repo.top
    return {path for root in unrecorded.work for path, _ in disk.walk(top, root, is_output)}


def name_files(workspace: Workspace, paths: list[str], built_since: float) -> list[str]:
    """Name the files at these paths that a check may need. A large directory is one name.

    New build output and dot folders, such as a sandbox creates, are named only as a last resort.
    """
    top = workspace.repo.top

    def is_unlikely(name: str) -> bool:
        is_built = excludes.is_build_output(name) and has_time_in([built_since], top / name)
        return is_built or (name.startswith(".") and name.endswith("/"))

    names = [name for path in dict.fromkeys(paths) for name in _names_at(top, path)]
    return sorted([n for n in names if not is_unlikely(n)] or names, key=excludes.is_build_output)


def content_digest(top: Path, path: str) -> str:
    """Return a hash of a file's content, or of the names, sizes and times in a directory."""
    with suppress(OSError):
        if (top / path).is_file():
            with (top / path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    files = ((name, s) for name, s in disk.walk(top, path.rstrip("/")) if not disk.is_directory(s))
    return digest_of(*sorted(f"{name} {s.st_size} {s.st_mtime_ns}" for name, s in files))


def _names_at(top: Path, path: str) -> list[str]:
    entries = list(islice(disk.walk(top, path), _MAX_NAMED + 1))
    files = [name for name, status in entries if not disk.is_directory(status)]
    if len(entries) > _MAX_NAMED or (entries and not files):
        return [f"{path}/"]
    return sorted(file for file in files or [path] if not excludes.is_cache(file))


def _without_caches(workspace: Workspace, paths: list[str]) -> list[str]:
    return [path for path in paths if not excludes.is_in_cache(workspace.repo.top, path)]


def _older_files(
    workspace: Workspace, spec: GateSpec, tree: str, artifacts: list[str]
) -> list[str]:
    """List the files that are not the user's own, although the run has not written them.

    An earlier check left them, or they have left the commit, as after `git rm --cached`.
    """
    top, changes = workspace.repo.top, trees.changes(workspace.repo, spec.baseline.tree, tree)
    by_checks = (p for p in artifacts if has_time_in([spec.baseline.local.set_up_at], top / p))
    on_disk = (
        change.path for change in changes if not change.new and (top / change.path).is_file()
    )
    # Through a link, or in another letter case, the path may lead to a file that is committed.
    kept = {change.path.lower() for change in changes if change.new}
    removed = (path for path in on_disk if kept.isdisjoint(parent_directories(f"{path.lower()}/")))
    return list(dict.fromkeys((*by_checks, *removed)))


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


def _paths_in_use(workspace: Workspace, inventory: Inventory) -> set[str]:
    """Return the open logs, and the roots with any other open file: that may be a database."""
    top, processes = f"{workspace.repo.top}/", psutil.process_iter(["open_files"])
    files = ((f.path, p.pid) for p in processes for f in p.info["open_files"] or ())
    opened = {(file.removeprefix(top), pid) for file, pid in files if file.startswith(top)}
    logs = {path for path, pid in opened if pid == os.getpid() or path.endswith((".log", ".out"))}
    used = {up for path, _ in opened if path not in logs for up in parent_directories(f"{path}/")}
    return logs | {f"{root}/" for root in inventory.roots() if root in used and root != ".ralph"}
