"""Writing objects while someone runs `git gc --prune=now`, so that no ref names a missing object.

Such a gc deletes every object that no ref reaches yet, however new it is.
"""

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

Result = TypeVar("Result")


class GcGuard:
    """Detects a prune by a sentinel: an unreachable blob that is older than our other objects."""

    def __init__(self, top: Path, common_dir: Path, libgit2: pygit2.Repository) -> None:
        self._top, self._common_dir, self._libgit2 = top, common_dir, libgit2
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

    def require_complete(self, id: str) -> None:
        """Raise StorageError if this object, or any that it refers to, has been pruned."""
        sentinel = self._current_sentinel()
        if self._has_pruned:
            walk = ("--quiet", "--objects", "--missing=allow-promisor", id, "--not", "--all")
            git(self._top, "rev-list", *walk)
        if self._current_sentinel() != sentinel:
            raise StorageError("git gc keeps pruning the objects that ralph writes.")

    def _current_sentinel(self) -> Path:
        while self._is_pruning():
            time.sleep(0.02)
        if not self._sentinel.exists():
            self._sentinel, self._has_pruned = self._write_sentinel(), True
        return self._sentinel

    def _is_pruning(self) -> bool:
        """Return whether a gc with --prune is running. Without it, gc spares recent objects."""
        with suppress(OSError, ValueError, psutil.Error):
            pid = int((self._common_dir / "gc.pid").read_text().partition(" ")[0])
            arguments = psutil.Process(pid).cmdline()
            return "gc" in arguments and any(word.startswith("--prune") for word in arguments)
        return False

    def _write_sentinel(self) -> Path:
        id = str(self._libgit2.create_blob(f"ralph sentinel {secrets.token_hex()}\n".encode()))
        return self._common_dir / "objects" / id[:2] / id[2:]
