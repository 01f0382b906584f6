"""Walking, copying and removing directories, to any depth and without following links."""

import os
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ralph_git.text import parent_directories


def walk(
    top: Path, path: str, skip: Callable[[str], bool] = lambda _path: False
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a path and all below it, parents first. What `skip` accepts is left out whole."""
    pending = [path]
    while pending:
        path = pending.pop()
        if skip(path):
            continue
        with suppress(OSError):  # it is gone, or cannot be read
            status = os.lstat(f"{top}/{path}")
            yield path, status
            if is_directory(status):
                pending += (f"{path}/{name}" for name in os.listdir(f"{top}/{path}"))  # noqa: PTH208


def has_link_above(top: Path, path: str) -> bool:
    """Return whether a path may lead out of `top`. An agent can put a link in a folder's place."""
    return any((top / parent).is_symlink() for parent in parent_directories(path))


def is_directory(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode)


def is_file_or_link(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def copy(source: Path, target: Path, only_if_cloned: bool = False) -> str:
    """Copy with times and links, as a clone where the file system can. Return any error."""
    if sys.platform == "darwin":
        options = ["-cRPp"]
    else:
        reflink = "always" if only_if_cloned else "auto"
        options = ["-RP", "--preserve=mode,timestamps", f"--reflink={reflink}"]
    copied = subprocess.run(["cp", *options, source, target], capture_output=True)
    return copied.stderr.decode(errors="replace").partition("\n")[0] if copied.returncode else ""


def make_writable(directory: Path) -> None:
    if directory.is_dir() and not os.access(directory, os.W_OK):
        directory.chmod(directory.stat().st_mode | stat.S_IWUSR)


def remove(file: Path) -> None:
    """Delete a file or a directory, if it exists. shutil.rmtree recurses, and so has a limit."""
    found = []
    for path, status in walk(file.parent, file.name):
        found.append((f"{file.parent}/{path}", is_directory(status)))
        if is_directory(status) and ~status.st_mode & stat.S_IRWXU:  # as in Go's module cache
            (file.parent / path).chmod(stat.S_IRWXU)
    for path, is_folder in reversed(found):
        if is_folder:
            os.rmdir(path)  # noqa: PTH106 (a Path for each would double the time)
        else:
            os.unlink(path)  # noqa: PTH108
