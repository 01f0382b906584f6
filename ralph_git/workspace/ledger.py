"""The record of a private work tree's untracked files that are not an agent's work."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from ralph_git.git import disk, excludes, worktrees
from ralph_git.git.repo import Repo
from ralph_git.text import is_listed, write_atomically
from ralph_git.workspace.dependencies import is_dependency


class Ledger(msgspec.Struct):
    """Paths start at the top of the tree."""

    is_mounted: bool = False
    newest: int = 0  # no copy is dated later, in nanoseconds, so that each build tool builds again
    copies: set[str] = set()  # what was lent as a copy
    overlays: list[str] = []
    just_lent: set[str] = set()  # a check tree has yet to withhold the builds among these
    withheld: dict[str, list[str]] = {}  # the files of each such build
    whole: set[str] = set()  # dependencies, overlays and what a service writes; not looked into
    stamps: dict[str, str] = {}  # each other path that was lent or that a set-up made, as it was
    submodules: dict[str, str] = {}  # the commit that each was cloned at
    lent_for: str = ""  # the checkout's tree when its files were lent
    job_branch: str = ""  # in a slot, that of the job whose files the tree has
    installed_for: str = ""  # the tree whose manifests the dependencies fit
    made_for: dict[str, str] = {}  # for each path that a set-up wrote, that tree at the time
    commands: set[str] = set()  # the set-up commands that have run for those
    python_path: list[str] | None = None  # its sources that the checkout has installed as editable

    def add(self, top: Path, root: str) -> None:
        """Record a path and all below it, as it is now."""

        def is_whole(path: str) -> bool:
            if is_dependency(top, path):
                self.whole.add(f"{path}/")
            return f"{path}/" in self.whole

        for path, status in disk.walk(top, root, is_whole):
            self.stamps[path] = stamp(status)

    def overlays_of_data(self, checkout: Path) -> list[str]:
        return [path for path in self.overlays if not is_dependency(checkout, path)]

    def has(self, path: str) -> bool:
        return path in self.stamps or is_listed(path, self.whole)

    def is_unchanged(self, top: Path, root: str) -> bool:
        if disk.has_link_above(top, root):
            return False
        walked = disk.walk(top, root, lambda path: f"{path}/" in self.whole)
        return {path: stamp(status) for path, status in walked} == self._stamps_at(root)

    def untouched(self, top: Path) -> set[str]:
        """Return the files that are as they were recorded."""
        found = set()
        for path, recorded in self.stamps.items():
            with suppress(OSError):
                if recorded and stamp((top / path).lstat()) == recorded:
                    found.add(path)
        return found

    def forget(self, root: str) -> None:
        for path in self._stamps_at(root):
            del self.stamps[path]
            self.made_for.pop(path, None)

    def _stamps_at(self, root: str) -> dict[str, str]:
        if self.stamps.get(root):  # a file
            return {root: self.stamps[root]}
        return {p: value for p, value in self.stamps.items() if f"{p}/".startswith(f"{root}/")}


def stamp(status: os.stat_result) -> str:
    return "" if disk.is_directory(status) else f"{status.st_size} {status.st_mtime_ns}"


def read_ledger(repo: Repo) -> Ledger | None:
    with suppress(FileNotFoundError):
        return msgspec.convert(json.loads(repo.private_file("ledger.json").read_bytes()), Ledger)
    return None


def write_ledger(repo: Repo, ledger: Ledger) -> None:
    text = json.dumps(msgspec.to_builtins(ledger))  # unlike msgspec, it takes any file name
    write_atomically(repo.private_file("ledger.json"), text.encode())


def job_branch(repo: Repo) -> str:
    """Return the branch of the job that a tree holds. Its agent may have left that branch."""
    ledger = read_ledger(repo)
    return (ledger and ledger.job_branch) or repo.branch


def overlay_changes(repo: Repo) -> Path:
    """Return the directory that has what was written to the overlays, at the same paths."""
    return worktrees.side_directory(repo.top) / "changes"


def new_files(top: Path, roots: Iterable[str], ledger: Ledger) -> Iterator[str]:
    """Yield the files below untracked paths that were written since, and that no tool rebuilds."""

    def is_rebuilt(path: str) -> bool:
        if excludes.is_never_committed(path) or is_dependency(top, path):
            return True
        return is_listed(path, ledger.whole) or os.path.exists(f"{top}/{path}/CACHEDIR.TAG")  # noqa: PTH110

    for root in roots:
        for path, status in disk.walk(top, root, is_rebuilt):
            if disk.is_file_or_link(status) and ledger.stamps.get(path) != stamp(status):
                yield path
