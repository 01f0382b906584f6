"""The unresolved conflicts in the user's index. After `git stash pop`, nothing else shows them."""

from contextlib import suppress
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.git.command import git, split_paths
from ralph_git.text import join_names

_Stamp = tuple[int, ...]


class Conflicts:
    """Reads the index only after another program has written it, since it may be large."""

    def __init__(self, top: Path, index: Path) -> None:
        self._top, self._index = top, index
        self._without_conflicts: _Stamp = ()

    def describe(self) -> str:
        """Return a clause that names the files with conflicts, or "" if there are none."""
        if (stamp := _stamp(self._index)) == self._without_conflicts:
            return ""
        entries = split_paths(git(self._top, "ls-files", "--unmerged", "-z"))
        if names := join_names(dict.fromkeys(entry.partition("\t")[2] for entry in entries)):
            return f"there are unresolved conflicts in {names}"
        self._without_conflicts = stamp
        return ""

    def refuse_if_any(self) -> None:
        if problem := self.describe():
            hint = (
                "Resolve them, and `git add` those files. Before a run, commit or stash them too."
            )
            raise RalphError(f"{problem}.", hint)

    def trust(self, next_index: Path) -> None:
        """Record that a file which is about to become the index has no conflicts."""
        self._without_conflicts = _stamp(next_index)


def _stamp(file: Path) -> _Stamp:
    """Return a value that changes when git writes an index, but not when the file is renamed."""
    with suppress(FileNotFoundError):
        status = file.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
