"""Walking directories, to any depth and without following links."""

import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path


def walk(
    top: Path, path: str, skip: Callable[[str, os.stat_result], bool] = lambda *_: False
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a path and all below it, parents first. What `skip` accepts is left out whole."""
    pending = [path]
    while pending:
        with suppress(OSError):  # it is gone, or cannot be read
            status = os.lstat(f"{top}/{(path := pending.pop())}")
            if not skip(path, status):
                yield path, status
                if is_directory(status):
                    pending += (f"{path}/{name}" for name in os.listdir(f"{top}/{path}"))  # noqa: PTH208


def is_directory(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode)


def remove(file: Path) -> None:
    """Delete a file or a directory, if it exists. shutil.rmtree recurses, and so has a limit."""
    for path, status in reversed(list(walk(file.parent, file.name))):
        (Path.rmdir if is_directory(status) else Path.unlink)(file.parent / path)


def now() -> float:
    """Return a time that is no later than the mtime of any file that is written from now on."""
    return time.time() - 0.01  # file systems read a coarser clock
