"""A private copy of the index, in which all staging happens.

The user's index is untouched until `publish`. So an editor that holds index.lock cannot stop a
round, and a kill leaves no lock behind.
"""

import os
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

import pygit2

from ralph_git.git import trees
from ralph_git.git.command import git, join_paths, split_paths
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File

_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
_MAX_EDITED_PATHS = 200
_SMALL_INDEX = 100_000  # bytes; up to here, reading the index costs less than starting git
_LOCK_TIMEOUT = 2.0  # seconds, for someone else's index.lock


class Index:
    def __init__(self, repo: Repo) -> None:
        self._repo, self._real = repo, repo.git_dir / "index"
        self._file = repo.private_file(f"index-{os.getpid()}")
        # Without optional locks, `git status` does not write the whole index just to refresh it.
        self._env = {"GIT_INDEX_FILE": str(self._file), "GIT_OPTIONAL_LOCKS": "0"}
        self._tree = ""  # the tree of its entries, or empty if that is not known

    def status(self) -> dict[str, str]:
        """Return the two-letter status of each changed path. Submodules are not entered."""
        records = split_paths(self._git(*_STATUS, "--ignore-submodules=dirty"))
        return {record[3:].rstrip("/"): record[:2] for record in records}

    def refresh(self) -> None:
        """Update the cached file times, so that later scans skip files that were only touched."""
        self._git("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")

    def files(self, *options: str) -> list[str]:
        return split_paths(self._git("ls-files", "-z", *options))

    def update(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        for how, paths in (("--force-remove", sorted(remove)), ("--add", sorted(add))):
            if paths:
                options = ("--remove", "--replace", how, "-z", "--stdin")
                self._git("update-index", *options, input=join_paths(paths))
                self._tree = ""

    def add_empty(self, paths: Iterable[str]) -> None:
        blob = self._repo.libgit2.create_blob(b"")
        records = join_paths(f"100644 {blob}\t{path}" for path in paths)
        self._git("update-index", "-z", "--index-info", input=records)
        self._tree = ""

    def tree(self) -> str:
        self._tree = self._tree or self._git("write-tree").decode().strip()
        return self._tree

    def tree_from(self, base: str, differing: Collection[str]) -> str:
        """Return the index's tree, given every path in which it may differ from `base`.

        For a few paths this is faster than `git write-tree`, which writes the whole index again.
        """
        if not self._tree and len(differing) <= _MAX_EDITED_PATHS:
            entries = self._entries(differing) if differing else {}
            self._tree = trees.edit(self._repo, base, {p: entries.get(p) for p in differing})
        return self.tree()

    def _entries(self, paths: Collection[str]) -> dict[str, File]:
        if self._file.exists() and self._file.stat().st_size < _SMALL_INDEX:
            with suppress(pygit2.GitError, UnicodeError):  # a split or sparse index, an odd name
                index = pygit2.Index(str(self._file))
                return {p: File(index[p].mode, str(index[p].id)) for p in paths if p in index}
        records = (line.split("\t", 1) for line in self.files("--stage", "--", *paths))
        return {path: File(int(fields[:6], 8), fields.split()[1]) for fields, path in records}

    def read(self, tree: str) -> None:
        """Set the index to a tree, without changing any file."""
        if tree != self._tree:
            self._git("read-tree", "--reset", tree)
            self._tree = tree

    def check_out(self, tree: str) -> None:
        """Overwrite the files in which the tree differs from the index, and no others."""
        if tree != (current := self.tree()):
            self._git("read-tree", "--reset", "-u", current, tree)
            self._tree = tree

    def publish(self) -> None:
        """Make this copy the repository's index."""
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while self._real.with_suffix(".lock").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        with suppress(FileNotFoundError):
            self._file.replace(self._real)
        self._tree = ""

    def discard(self) -> None:
        """Delete this copy, and any that killed processes left."""
        for file in self._file.parent.glob("index-*"):
            file.unlink(missing_ok=True)
        self._tree = ""

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        if not self._file.exists():
            with suppress(FileNotFoundError):
                shutil.copy2(self._real, self._file)  # git needs its mtime to spot racy entries
        return git(self._repo.top, *arguments, input=input, env=self._env)
