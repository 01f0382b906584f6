"""Finding conflicts, such as `git stash pop` leaves without any merge in progress."""

import re
from contextlib import suppress
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.git.command import BIG_FILE_BYTES, git, split_paths
from ralph_git.text import join_names

_Stamp = tuple[int, ...]


class Conflicts:
    """The conflicts in the user's index, which is read only if another program has written it."""

    def __init__(self, top: Path, index: Path) -> None:
        self._top, self._index = top, index
        self._without_conflicts: _Stamp = ()  # as for an index that does not exist

    def in_index(self) -> list[str]:
        if (stamp := _stamp(self._index)) == self._without_conflicts:
            return []
        if not (entries := split_paths(git(self._top, "ls-files", "--unmerged", "-z"))):
            self._without_conflicts = stamp
        return sorted({entry.partition("\t")[2] for entry in entries})

    def with_markers(self) -> list[str]:
        """List the unmerged files that still have markers. Agents resolve without `git add`."""
        return [path for path in self.in_index() if marker_lines(_read(self._top / path))]

    def record_none_in(self, next_index: Path) -> None:
        """Record that a file which is about to become the index has no conflicts."""
        self._without_conflicts = _stamp(next_index)


def marker_lines(data: bytes) -> list[int]:
    """Return the number of each line at which git's markers open a conflict."""
    if not re.search(rb"\n>{7} ", data):
        return []
    return [n for n, line in enumerate(data.split(b"\n"), 1) if line.startswith(b"<<<<<<< ")]


def refuse_if_any(paths: list[str]) -> None:
    if paths:
        problem = f"there are unresolved conflicts in {join_names(paths)}."
        raise RalphError(problem, "Resolve them, and `git add` those files.")


def _read(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(BIG_FILE_BYTES)
    return b""


def _stamp(file: Path) -> _Stamp:
    """Return a value that changes when git writes an index, but not when the file is renamed."""
    with suppress(FileNotFoundError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
