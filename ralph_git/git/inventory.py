"""The files in a work tree that no commit has, and which of them a run has written."""

import os
import posixpath
import re
import stat
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ralph_git.git import disk, excludes, nested
from ralph_git.git.workspace import Workspace
from ralph_git.text import is_listed, parent_directories

_MAX_LISTED = 200  # paths in one ignored directory; a larger one is listed as a whole
_OWN = (".ralph/runs", ".ralph/archive", ".ralph/set-aside")
_DEPENDENCY_CACHES = ("/.cache", "/.vite", "/.vite-temp")
_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile", "tox.ini")
# Where package managers install, and the manifests of which one must stand beside that.
_DEPENDENCIES = {
    **dict.fromkeys(("node_modules", ".yarn", ".pnp.cjs", ".pnp.loader.mjs"), ("package.json",)),
    **dict.fromkeys((".venv", "venv", ".tox", ".nox", ".pixi"), (*_PYTHON, "pixi.toml")),
    ".gradle": ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"),
    "vendor": ("composer.json", "go.mod", "Gemfile", "Cargo.toml"),
    ".bundle": ("Gemfile",),
    "deps": ("mix.exs",),
    "Pods": ("Podfile",),
    ".dart_tool": ("pubspec.yaml",),
    ".terraform": (".terraform.lock.hcl",),
}


class Inventory:
    """The untracked paths of a workspace, whose index must have all that will be committed."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._top = workspace, workspace.repo.top
        self._at_start = workspace.left_out.ignored_at_start
        # What `walk` has skipped so far.
        self.dependencies: list[str] = []
        self.repositories: list[str] = []

    def roots(self) -> list[str]:
        """List the outermost untracked paths, ignored or not, also inside submodules."""
        outer = self._workspace.index.files("--others", "--directory")
        return [path.rstrip("/") for path in (*outer, *self._in_submodules())]

    def walk(self, root: str) -> Iterator[tuple[str, os.stat_result]]:
        """Yield a root and all below it, without installed dependencies and ralph's own files."""
        return disk.walk(self._top, root, self._skip)

    def has_dependencies(self) -> bool:
        self.ignored()  # which walks the top of each untracked directory
        return bool(self.dependencies)

    def written_dependencies(self, periods: Sequence[float]) -> list[str]:
        """List those of `dependencies` that have a file that was written in the periods."""

        def is_cache(path: str, _status: os.stat_result) -> bool:
            return excludes.is_cache(path) or path.endswith(_DEPENDENCY_CACHES)

        def was_written(directory: str) -> bool:
            files = (status for _, status in disk.walk(self._top, directory, is_cache))
            return any(was_written_in(periods, s) for s in files if not disk.is_directory(s))

        return list(filter(was_written, self.dependencies))

    def ignored(self) -> list[str]:
        """List what git ignores, and the untracked directories. A slash stands for all below."""
        heads = (islice(self.walk(root), _MAX_LISTED) for root in self.roots())
        paths = [path for head in heads for path, status in head if disk.is_directory(status)]
        for root in (*self._workspace.index.ignored(), *self._in_submodules()):
            found = [path for path, _ in islice(self.walk(root.rstrip("/")), _MAX_LISTED + 1)]
            paths += found if len(found) <= _MAX_LISTED else [root]
        paths += (f"{directory}/" for directory in self.dependencies)
        whole = {path for path in paths if path.endswith("/")}
        others = {path for path in paths if not is_listed(path, whole)}
        return sorted(path for path in whole | others if not excludes.is_cache(path))

    def scan(self, periods: Sequence[float]) -> Iterator[tuple[str, os.stat_result, bool]]:
        """Yield each untracked path, and whether it was written or moved there in the periods."""
        new_directories = set[str]()  # moving one leaves the times of its files as they were
        for path, status in (entry for root in self.roots() for entry in self.walk(root)):
            was_moved = posixpath.dirname(path) in new_directories
            is_written = was_moved or was_written_in(periods, status)
            if is_written and disk.is_directory(status) and not is_listed(path, self._at_start):
                new_directories.add(path)
            yield path, status, is_written

    def written_in(self, periods: Sequence[float], spared: Collection[str] = ()) -> list[str]:
        """List the outermost paths of which all was written in the periods, and none is spared."""
        written, staying = set[str](), set[str]()
        for path, status, is_written in self.scan(periods):
            if is_written and self._is_movable(path, status) and not is_listed(path, spared):
                written.add(path)
            else:
                staying.add(posixpath.dirname(path))
        skipped = (*_OWN, *self.dependencies, *self.repositories)
        written -= {up for path in (*staying, *skipped) for up in parent_directories(f"{path}/")}
        return sorted(path for path in written if posixpath.dirname(path) not in written)

    def _in_submodules(self) -> Iterator[str]:
        for submodule in self._workspace.index.listing().submodules:
            yield from (f"{submodule}/{p}" for p in nested.untracked_paths(self._top / submodule))

    def _is_movable(self, path: str, status: os.stat_result) -> bool:
        if disk.is_directory(status):
            return not self._was_there(path)
        return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)

    def _was_there(self, path: str) -> bool:
        return path in self._at_start or f"{path}/" in self._at_start

    def _skip(self, path: str, status: os.stat_result) -> bool:
        if self._is_dependency(path, status):
            self.dependencies.append(path)
        elif self._is_other_repository(path, status):
            self.repositories.append(path)
        else:
            return path in _OWN
        return True

    def _is_other_repository(self, path: str, status: os.stat_result) -> bool:
        """Return whether this is a linked work tree, or the .git of a clone that was there."""
        if path.endswith("/.git"):
            return is_listed(path, self._at_start)
        return disk.is_directory(status) and (self._top / path / ".git").is_file()

    def _is_dependency(self, path: str, status: os.stat_result) -> bool:
        directory, name = posixpath.split(path)
        if name.endswith(".egg-info") or (name in _DEPENDENCIES and self._was_there(path)):
            return True
        markers = [posixpath.join(directory, file) for file in _DEPENDENCIES.get(name, ())]
        if not stat.S_ISREG(status.st_mode):
            markers += (f"{path}/pyvenv.cfg", f"{path}/conda-meta")
        return any(map(os.path.exists, (f"{self._top}/{marker}" for marker in markers)))


def is_manifest(path: str) -> bool:
    """Return whether a file says which dependencies to install."""
    name = posixpath.basename(path)
    is_lock_file = name.startswith("requirements") or "lock" in re.split(r"[.-]", name)
    return is_lock_file or any(name in manifests for manifests in _DEPENDENCIES.values())


def has_time_in(periods: Sequence[float], file: Path) -> bool:
    with suppress(OSError):
        return was_written_in(periods, file.lstat())
    return False


def was_written_in(periods: Sequence[float], status: os.stat_result) -> bool:
    """Return whether a file was written between a start and the end after it, if there is one.

    A copy or a move keeps the mtime, and setting a file aside changes the ctime. So both count.
    """
    modified = min(status.st_mtime, status.st_ctime)  # an mtime can be in the future
    return any(bisect(periods, time) % 2 for time in (status.st_ctime, modified))
