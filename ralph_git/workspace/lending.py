"""Lending a private work tree the files of the checkout that no commit has.

What is written to them there never reaches the originals: each is a copy, or else an overlay.
"""

import os
import posixpath
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ralph_git.config.settings import Settings
from ralph_git.errors import Warn
from ralph_git.git import disk, excludes, submodules, worktrees
from ralph_git.git.repo import Repo
from ralph_git.globs import glob_matcher
from ralph_git.sandbox.mounts import is_below, real
from ralph_git.text import is_listed, one_line, parent_directories, read_text
from ralph_git.workspace import relocation
from ralph_git.workspace.dependencies import is_python_environment
from ralph_git.workspace.ledger import Ledger

INSTRUCTIONS = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md")


class _Size(NamedTuple):
    entries: int
    bytes: int


# A mount point cannot be removed, and builds do remove their output. So small ones are copied.
_SMALL = _Size(1000, 5_000_000)
_SMALL_BUILD_OUTPUT = _Size(20_000, 500_000_000)
_WORTH_COPYING = _Size(500_000, 2_000_000_000)


def paths_to_lend(
    checkout: Repo, ignored: list[str], settings: Settings, directory: str, lends_all: bool
) -> list[str]:
    """List the outermost paths. Without `lends_all`, only instructions and what is asked for."""
    top, local = checkout.top, list(_local_paths(checkout.top, ignored))
    chosen = local if lends_all else list(filter(glob_matcher(INSTRUCTIONS, ""), local))
    chosen += _matching(top, local, settings.copy, directory)
    if (listing := top / ".worktreeinclude").is_file():
        folders = {f"{path}/" for path in local}
        found = _matching(top, local, tuple(read_text(listing).splitlines()), "")
        chosen += (path for path in found if is_listed(path, folders))
    named = [Path(name).expanduser().absolute() for name in settings.hidden]
    hidden = {
        path for name in named for path in (name.resolve(), name.parent.resolve() / name.name)
    }
    others = (*hidden, *worktrees.paths(checkout), worktrees.state_directory(), top / ".ralph")
    kept_back = {each.relative_to(top).as_posix() for each in others if each.is_relative_to(top)}
    paths = (path for root in _outermost(chosen) for path in _without(top, root, kept_back))
    paths = (path for path in paths if not is_below(real(top / path), hidden))  # through a link
    return [path for path in paths if not (excludes.is_cache(path) or _is_pointer(top / path))]


def lend(
    checkout: Path, top: Path, path: str, ledger: Ledger, warn: Warn, as_copy: bool = False
) -> None:
    """Copy a path into a tree, or list it as an overlay. What the tree has there stays."""
    source, target = checkout / path, top / path
    if os.path.lexists(target) or not os.path.lexists(source) or not make_parents(top, path):
        return
    ledger.just_lent.add(path)
    is_folder = source.is_dir() and not source.is_symlink()
    # An overlay would show the person's later builds, which look newer than the tree's sources.
    may_overlay = ledger.is_mounted and is_folder and not (as_copy or excludes.is_built_code(path))
    limit = _SMALL_BUILD_OUTPUT if excludes.is_build_output(path) else _SMALL
    if may_overlay and _exceeds(checkout, path, limit):
        ledger.overlays.append(path)
        ledger.whole.add(f"{path}/")
    else:
        _lend_copy(checkout, top, path, ledger, warn)


def make_parents(top: Path, path: str) -> bool:
    """Return False if there is a file or a link in the place of a parent."""
    for parent in (top / each for each in parent_directories(path)):
        if parent.is_symlink() or parent.is_file():
            return False
        parent.mkdir(exist_ok=True)
    return True


def copy(source: Path, target: Path) -> str:
    """Return why a path could not be copied, or an empty string."""
    if source.is_file() and source.stat().st_size < _SMALL.bytes:
        with suppress(PermissionError, FileNotFoundError):
            shutil.copy2(source, target)  # of a link its content, or a write would go through
        return ""
    if not (source.is_symlink() or source.is_dir() or source.is_file()):  # such as a socket
        return ""
    if _exceeds(source.parent, source.name, _WORTH_COPYING):
        error = disk.copy(source, target, only_if_cloned=True)
        return error and "it is over 2 GB, and this file system cannot clone it"
    error = disk.copy(source, target)
    return "" if "Permission denied" in error else error  # the person cannot read that either


def _is_pointer(file: Path) -> bool:
    """Pipenv writes the path of the person's environment into this file."""
    return file.name == ".venv" and file.is_file()


def _lend_copy(checkout: Path, top: Path, path: str, ledger: Ledger, warn: Warn) -> None:
    source = checkout / path
    if (source / "pyvenv.cfg").exists():  # as a link, it would have pip write to the person's
        source = source.resolve()
    if error := copy(source, top / path):
        disk.remove(top / path)
        warn(f"{one_line(path)} is not lent to the work tree: {error}")
        return
    if source != checkout / path:
        relocation.rename_environment(top / path, source, checkout / path)
    if not ledger.is_mounted:
        relocation.relocate(checkout, top, path)
    _backdate(top, path, ledger.newest)
    ledger.add(top, path)
    ledger.copies.add(path)


def _local_paths(top: Path, ignored: list[str]) -> Iterator[str]:
    """Yield what git ignores, and the other untracked paths that no commit would get."""
    for path in ignored:
        parent = posixpath.dirname(path)
        # Newer virtual environments ignore their own content, and are not ignored themselves.
        yield parent if parent and is_python_environment(top, parent) else path
    for path in worktrees.untracked_roots(top):
        below = disk.walk(top, path, excludes.is_cache)
        is_empty = all(disk.is_directory(status) for _, status in below)
        if is_empty or excludes.is_never_committed(path) or excludes.new_file_reason(top, path):
            yield path
    for path in submodules.wanted(top):
        if (top / path / ".git").exists():
            inside = _local_paths(top / path, worktrees.ignored_roots(top / path))
            yield from (f"{path}/{inner}" for inner in inside)


def _matching(top: Path, local: list[str], globs: tuple[str, ...], directory: str) -> list[str]:
    """List the untracked paths that match, without looking into dependencies."""
    if not globs:
        return []
    matches = glob_matcher(globs, directory)
    whole = [path for path in local if matches(f"{path}/" if (top / path).is_dir() else path)]
    files = filter(matches, worktrees.untracked_files(top))
    return [*whole, *(path.rstrip("/") for path in files if not excludes.is_never_committed(path))]


def _outermost(paths: Iterable[str]) -> list[str]:
    every = set(paths)
    return sorted(path for path in every if every.isdisjoint(parent_directories(path)))


def _without(top: Path, root: str, kept_back: set[str]) -> Iterator[str]:
    """Yield a path, or its parts if something below it is kept back."""
    if not kept_back.isdisjoint(parent_directories(f"{root}/")):
        return
    if any(path.startswith(f"{root}/") for path in kept_back) and (top / root).is_dir():
        for child in sorted((top / root).iterdir()):
            yield from _without(top, f"{root}/{child.name}", kept_back)
    else:
        yield root


def _exceeds(top: Path, root: str, limit: _Size) -> bool:
    total = 0
    for count, (_, status) in enumerate(disk.walk(top, root)):
        total += status.st_size
        if count > limit.entries or total > limit.bytes:
            return True
    return False


def _backdate(top: Path, root: str, newest: int) -> None:
    """Keep a build of the person's code from looking newer than the tree's sources."""
    for path, status in disk.walk(top, root, lambda path: path.endswith("node_modules")):
        if stat.S_ISREG(status.st_mode) and status.st_mtime_ns > newest:
            os.utime(top / path, ns=(newest, newest))
