"""A private copy of the index, in which all staging happens.

The real index is untouched until `move_head` replaces it. So an editor that holds index.lock
cannot stop a round.
"""

import os
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import pygit2

from ralph_git.errors import StorageError
from ralph_git.git import disk, partial_index, trees
from ralph_git.git.command import git, join_paths, split_paths
from ralph_git.git.pins import Pins
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File

_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty")
_WITH_CACHE = ("-c", "core.untrackedCache=true", "-c", "status.showUntrackedFiles=all")
_UPDATE = ("update-index", "--remove", "--replace", "-z")
_MAX_EDITED_PATHS = 200


class Listing(NamedTuple):
    paths: list[str]
    submodules: list[str]
    flagged: dict[str, str]  # what git is told not to look at, with the letter of `ls-files -v`


class Index:
    def __init__(self, repo: Repo, pins: Pins, name: str) -> None:
        self._repo, self._pins, self._real = repo, pins, repo.git_dir / "index"
        self._name, self._file = name, repo.private_file(f"{name}-{os.getpid()}")
        # Without optional locks, `git status` does not write the whole index just to refresh it.
        self._env = {"GIT_INDEX_FILE": str(self._file), "GIT_OPTIONAL_LOCKS": "0"}
        self._options = _WITH_CACHE if repo.is_added_by_ralph else ()
        self._tree = ""  # the tree of its entries, or empty if that is not known
        self._last_pinned = ""  # the last tree that it had and that gc cannot prune
        self._without_staged: tuple[int, ...] | None = None
        self._listing: Listing | None = None  # until an entry changes
        self._writing: Future[bytes] | None = None  # started by `stage_beside`

    def status(self, with_untracked: bool = True) -> dict[str, str]:
        """Return the two-letter status of each changed path. Submodules are not entered."""
        is_copied_now = not self._file.exists()
        stamp = self.real_stamp()
        untracked = "all" if with_untracked else "no"
        records = split_paths(self._git(*self._options, *_STATUS, f"--untracked-files={untracked}"))
        if is_copied_now and all(record[0] in " ?" for record in records):
            self._without_staged = stamp
        return {record[3:].rstrip("/"): record[:2] for record in records}

    def files(self, *options: str) -> list[str]:
        return split_paths(self._git("ls-files", "-z", *options))

    def listing(self) -> Listing:
        if not self._listing:
            entries = [line.split("\t", 1) for line in self.files("-v", "--stage")]
            self._listing = Listing(
                paths=[path for _, path in entries],
                submodules=[path for fields, path in entries if fields[2:8] == "160000"],
                flagged={path: fields[0] for fields, path in entries if fields[0] in "hsS"},
            )
        return self._listing

    def refresh(self) -> None:
        """Update the cached file times, so that later scans skip files that were only touched."""
        self._git("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")

    def update(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        for how, paths in (("--force-remove", sorted(remove)), ("--add", sorted(add))):
            if paths:
                self._write(*_UPDATE, how, "--stdin", input=join_paths(paths))

    def can_stage_beside(self, paths: Collection[str]) -> bool:
        """Return whether `stage_beside` is faster for these files, and as safe."""
        is_few = 0 < len(paths) <= _MAX_EDITED_PATHS
        if not (is_few and self._repo.is_added_by_ralph) or partial_index.is_small(self._file):
            return False
        with suppress(pygit2.GitError, UnicodeError):  # a filter may give another result each time
            return not any(self._repo.libgit2.get_attr(path, "filter") for path in paths)
        return False

    def stage_beside(self, base: str, paths: Collection[str]) -> str:
        """Stage files in an index that has the tree `base`, and return its new tree.

        The tree comes from an index of those files alone. This one is written in the background.
        """
        self._finish_writing()
        self._tree, self._listing = "", None
        thread = ThreadPoolExecutor(1)
        self._writing = thread.submit(self._run, (*_UPDATE, "--add", "--stdin"), join_paths(paths))
        thread.shutdown(wait=False)
        committed = {path: trees.find(self._repo, base, path) for path in paths}
        small = self._file.with_name(f"{self._file.name}-staged")
        files = partial_index.read_files(self._repo, small, committed, with_blobs=True)
        self._tree = trees.edit(self._repo, base, {path: files.get(path) for path in paths})
        return self._tree

    def set_entries(self, files: Mapping[str, File]) -> None:
        if files:
            self._write("update-index", "-z", "--index-info", input=index_info(files))

    def pinned(self, stage: Callable[[], str]) -> str:
        """Call `stage`, and pin the tree that it returns. If gc prunes its blobs, stage again."""
        attempts = count()

        def attempt() -> str:
            if next(attempts):
                self._rewind()
            return stage()

        self._last_pinned = self._pins.add(attempt)
        return self._last_pinned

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

    def read(self, tree: str) -> None:
        """Set the index to a tree, without changing any file."""
        if tree != self._tree:
            self._write("read-tree", "--reset", tree)
        self._tree = self._last_pinned = tree

    def check_out(self, current: str, tree: str) -> None:
        """Write the files in which the trees differ. Git refuses if one is not as in `current`."""
        self.refresh()
        self._write("read-tree", "-m", "-u", current, tree)
        self._tree = self._last_pinned = tree

    def real_stamp(self) -> tuple[int, ...]:
        """Return a value that changes whenever git writes the user's index."""
        with suppress(FileNotFoundError):
            status = self._real.stat()
            return status.st_ino, status.st_size, status.st_ctime_ns
        return ()

    def may_have_staged(self, stamp: tuple[int, ...]) -> bool:
        """Return False if the user's index had this stamp when `status` found nothing staged."""
        return stamp != self._without_staged

    def staged_by_user(self, committed: str) -> dict[str, File]:
        """Return the entries of the user's index that differ from a tree."""
        options = ("--cached", "-z", "--no-renames", "--diff-filter=AMT")
        words = split_paths(git(self._repo.top, "diff-index", *options, committed))
        records = zip(map(str.split, words[::2]), words[1::2], strict=True)
        return {path: File(int(fields[1], 8), fields[3]) for fields, path in records}

    def move_to(self, file: Path) -> None:
        self._finish_writing()
        with suppress(FileNotFoundError):
            self._file.replace(file)
        self._forget()

    def discard(self) -> None:
        """Delete this copy, and any that killed processes left."""
        with suppress(StorageError):
            self._finish_writing()
        for file in self._file.parent.glob(f"{self._name}-*"):
            file.unlink(missing_ok=True)
        self._forget()

    def _forget(self) -> None:
        self._tree, self._last_pinned, self._without_staged, self._listing = "", "", None, None

    def _rewind(self) -> None:
        self._tree = ""
        if self._last_pinned:
            self.read(self._last_pinned)
        else:
            self.discard()

    def _entries(self, paths: Collection[str]) -> dict[str, File]:
        self._finish_writing()
        if (found := partial_index.read_if_small(self._file, paths)) is not None:
            return found
        records = (line.split("\t", 1) for line in self.files("--stage", "--", *paths))
        return {path: File(int(fields[:6], 8), fields.split()[1]) for fields, path in records}

    def _write(self, *arguments: str, input: bytes = b"") -> None:
        """Run a git command that changes entries."""
        self._tree, self._listing = "", None
        self._git(*arguments, input=input)

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        self._finish_writing()
        if not self._file.exists():
            with suppress(FileNotFoundError):
                shutil.copy2(self._real, self._file)  # git needs its mtime to spot racy entries
        return self._run(arguments, input)

    def _run(self, arguments: Iterable[str], input: bytes) -> bytes:
        return git(self._repo.top, *arguments, input=input, env=self._env)

    def _finish_writing(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()


def cache_directories(repo: Repo) -> None:
    """Let `status` skip what has not changed in a new, large work tree.

    Git distrusts a file that is dated in the same second as the index, so those are set back.
    """
    if partial_index.is_small(repo.git_dir / "index"):
        return
    earlier = int(time.time()) - 1
    for path, status in disk.walk(repo.top, "."):
        if status.st_mtime >= earlier + 1:
            os.utime(f"{repo.top}/{path}", (earlier, earlier), follow_symlinks=False)
    git(repo.top, *_WITH_CACHE, *_STATUS)


def index_info(files: Mapping[str, File]) -> bytes:
    """Return the input for `git update-index -z --index-info`."""
    return join_paths(f"{file.mode:o} {file.id}\t{path}" for path, file in files.items())
