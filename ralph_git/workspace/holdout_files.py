"""Reading the files of --holdout, and laying them over a tree."""

import os
import posixpath
import stat
from collections.abc import Iterator
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.git import disk, excludes
from ralph_git.text import one_line
from ralph_git.workspace import lending

_MAX_FILES, _MAX_BYTES = 20_000, 200_000_000

Files = dict[str, bytes]  # by path from the top of a work tree


def read(holdout: Path, directory: str) -> Files:
    """Return the files at the paths that they get in the project's directory."""
    files, size = Files(), 0
    for path, status in _walk(holdout):
        size += status.st_size
        if stat.S_ISLNK(status.st_mode):
            raise RalphError(
                f"--holdout: {one_line(path)} is a link, whose target would not be hidden.",
                "Put the file itself there.",
            )
        if size > _MAX_BYTES or len(files) >= _MAX_FILES:
            raise RalphError(
                f"--holdout: {holdout} has over 20,000 files or 200 MB.",
                "Name a directory that has only the tests.",
            )
        if stat.S_ISREG(status.st_mode):
            files[posixpath.join(directory, path)] = (holdout / path).read_bytes()
    return files


def lay_over(top: Path, files: Files) -> None:
    for path, data in files.items():
        if lending.make_parents(top, path):  # an agent's link may lead out of the tree
            disk.remove(top / path)
            (top / path).write_bytes(data)
            (top / path).chmod(0o755 if data.startswith(b"#!") else 0o644)


def _walk(holdout: Path) -> Iterator[tuple[str, os.stat_result]]:
    def is_no_test(path: str) -> bool:
        return posixpath.basename(path) == ".git" or excludes.is_never_committed(path)

    for child in sorted(holdout.iterdir()) if holdout.is_dir() else ():
        yield from disk.walk(holdout, child.name, is_no_test)
