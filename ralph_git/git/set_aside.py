"""Moving files out of the work tree for a moment, so that a kill meanwhile loses none of them."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from ralph_git.errors import Warn
from ralph_git.git import disk, excludes, saved
from ralph_git.git.command import git
from ralph_git.git.index import index_info
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File
from ralph_git.text import join_names, write_atomically


@contextmanager
def without_files(
    repo: Repo, owner: str, paths: Sequence[str], committed: Mapping[str, File], warn: Warn
) -> Iterator[None]:
    """Inside the block these paths are gone, or are as in `committed` if that has them."""
    try:
        if paths:
            _set_aside(repo, owner, paths, committed, warn)
        yield
    finally:
        put_back(repo, warn)


def put_back(repo: Repo, warn: Warn, build: Literal["new", "old"] | None = None) -> None:
    """Put back whatever is set aside. If a path was written meanwhile, the new version is saved.

    Of build output that checks have written again, only the version that `build` names is kept.
    """
    store = _store(repo)
    if (store / "list").exists():
        owner, paths = json.loads((store / "list").read_text())
        clashes: dict[str, Path] = {}
        for number, path in enumerate(paths):
            if _is_same(store / "committed" / path, repo.top / path):
                (repo.top / path).unlink()
            with suppress(OSError):
                (store / "committed" / path).unlink()
            clashes |= _move_back(repo.top, store / str(number), path)
        for path in [path for path in clashes if build and _is_rebuilt(repo.top, path)]:
            original = clashes.pop(path)
            if build == "old":
                (repo.top / path).unlink()
                original.rename(repo.top / path)
        if clashes:
            _resolve(repo, owner, clashes, warn)
        (store / "list").unlink()
    disk.remove(store)


def pending(repo: Repo) -> list[str]:
    """List the paths that are set aside now."""
    with suppress(FileNotFoundError):
        return list(json.loads((_store(repo) / "list").read_text())[1])
    return []


def _set_aside(
    repo: Repo, owner: str, paths: Sequence[str], committed: Mapping[str, File], warn: Warn
) -> None:
    (store := _store(repo)).mkdir(parents=True)
    (store / ".gitignore").write_text("*\n")
    _write_committed(repo, store, {p: f for p, f in committed.items() if not f.is_repository})
    write_atomically(store / "list", json.dumps([owner, paths]).encode())
    for number, path in enumerate(paths):
        try:
            with suppress(FileNotFoundError):
                (repo.top / path).rename(store / str(number))  # by number, so no search finds it
        except OSError as error:
            warn(f"{join_names([path])} is in no commit, but cannot be set aside: {error.strerror}")
            continue
        if file := committed.get(path):
            _stand_in(store / "committed" / path, repo.top / path, file)


def _write_committed(repo: Repo, store: Path, files: Mapping[str, File]) -> None:
    if files:
        env = {"GIT_INDEX_FILE": str(store / "index")}
        git(repo.top, "update-index", "-z", "--index-info", input=index_info(files), env=env)
        git(repo.top, "checkout-index", "--all", f"--prefix={store}/committed/", env=env)


def _stand_in(source: Path, target: Path, file: File) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if file.is_repository:
        target.mkdir()  # as in a clone
    else:
        shutil.copy2(source, target, follow_symlinks=False)


def _move_back(top: Path, original: Path, path: str) -> dict[str, Path]:
    """Move a file or directory back. Return the originals whose paths have other content now."""
    clashes, pending = {}, [(original, path)] if os.path.lexists(original) else []
    while pending:
        original, path = pending.pop()
        if not os.path.lexists(target := top / path):
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                original.rename(target)
            except (FileExistsError, NotADirectoryError):  # a file has taken a parent's place
                clashes[path] = original
        elif _is_real_directory(original) and _is_real_directory(target):
            pending += ((inner, f"{path}/{inner.name}") for inner in original.iterdir())
        elif not (excludes.is_in_cache(top, path) or _is_same(original, target)):
            clashes[path] = original
    return clashes


def _resolve(repo: Repo, owner: str, clashes: dict[str, Path], warn: Warn) -> None:
    """Put each original in its place, and save what was there. If it has no place, save that."""
    newer = {path: repo.top / path for path in clashes if os.path.lexists(repo.top / path)}
    directory = saved.save_files(repo, owner, clashes | newer)
    for path, target in newer.items():
        clashes[path].rename(target)
    if newer:
        names = join_names(sorted(newer))
        warn(f"put back {names}. What was written there while it was set aside is in {directory}")
    if names := join_names(sorted(clashes.keys() - newer.keys())):
        warn(f"{names} was set aside, and its folder is gone. It is in {directory}")


def _is_rebuilt(top: Path, path: str) -> bool:
    """Return whether a check would have overwritten this file in place. Logs are appended to."""
    is_output = excludes.is_build_output(path) and not path.endswith((".log", ".out"))
    return is_output and (top / path).is_file()


def _is_same(one: Path, other: Path) -> bool:
    if one.is_symlink() or other.is_symlink():
        return one.is_symlink() and other.is_symlink() and one.readlink() == other.readlink()
    filecmp.clear_cache()  # it trusts size and mtime
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)


def _is_real_directory(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _store(repo: Repo) -> Path:
    """Return a directory on the work tree's file system, where a move is one atomic rename."""
    is_same_device = repo.git_dir.stat().st_dev == repo.top.stat().st_dev
    return (repo.git_dir / "ralph" if is_same_device else repo.top / ".ralph") / "set-aside"
