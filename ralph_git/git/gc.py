"""Writing objects while someone runs `git gc --prune=now`, so that no ref names a missing object.

Such a gc deletes every object that no ref reaches yet, however new it is.
"""

import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil
import pygit2

from ralph_git.errors import StorageError
from ralph_git.git.command import git

GIT_ERRORS = (StorageError, pygit2.GitError, OSError, KeyError, ValueError)  # pygit2 raises all
_ATTEMPTS = 8
_TIMEOUT = 300.0  # seconds
_PRUNING = "git gc keeps pruning the objects that ralph writes."

Result = TypeVar("Result")


class GcGuard:
    """Detects a prune by a sentinel: an unreachable blob that is older than our other objects."""

    def __init__(self, top: Path, common_dir: Path, libgit2: pygit2.Repository) -> None:
        self._top, self._libgit2 = top, libgit2
        self._objects, self._pid_file = common_dir / "objects", common_dir / "gc.pid"
        self._sentinel = self._write_sentinel()
        self._has_pruned = False

    def retry(self, write: Callable[[], Result]) -> Result:
        """Call `write`, and again if it fails because objects were pruned meanwhile."""
        for _ in range(_ATTEMPTS - 1):
            sentinel = self._current_sentinel()
            try:
                return write()
            except GIT_ERRORS:
                if self._current_sentinel() == sentinel:
                    raise
        return write()

    def write_ref(self, id: str, write: Callable[[], None], undo: Callable[[], None]) -> None:
        """Point a ref at an object with `write`. Raises StorageError if any of it was pruned."""
        sentinel = self._current_sentinel()
        if self._has_pruned:
            tip = f"{id}^{{object}}"  # or with --missing, a newer git accepts that it is gone
            walk = ("--quiet", "--objects", "--missing=allow-promisor", tip, "--not", "--all")
            git(self._top, "rev-list", *walk)
        if self._current_sentinel() != sentinel:
            raise StorageError(_PRUNING)
        write()
        # If gc came first, the object is gone, or else was reachable with all that it refers to.
        if self._current_sentinel() != sentinel and id not in pygit2.Odb(str(self._objects)):
            undo()
            raise StorageError(_PRUNING)

    def _current_sentinel(self) -> Path:
        deadline = time.monotonic() + _TIMEOUT
        while os.access(self._pid_file, os.F_OK) and self._is_pruning():
            if time.monotonic() > deadline:
                raise StorageError("git gc --prune is running, and has not ended in five minutes.")
            time.sleep(0.02)
        if not os.access(self._sentinel, os.F_OK):
            self._sentinel, self._has_pruned = self._write_sentinel(), True
        return self._sentinel

    def _is_pruning(self) -> bool:
        """Return whether a gc with --prune is running. Without it, gc spares recent objects."""
        with suppress(OSError, ValueError, psutil.Error):
            pid = int(self._pid_file.read_text().partition(" ")[0])
            arguments = psutil.Process(pid).cmdline()
            return "gc" in arguments and any(word.startswith("--prune") for word in arguments)
        return False

    def _write_sentinel(self) -> Path:
        id = str(self._libgit2.create_blob(f"ralph sentinel {secrets.token_hex()}\n".encode()))
        return self._objects / id[:2] / id[2:]
