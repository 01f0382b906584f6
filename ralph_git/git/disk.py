"""Walking directories, to any depth and without following links, and the clock of file times."""

import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

# Linux dates files by CLOCK_REALTIME_COARSE, which is a few ms behind. Python has no name for it.
_FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME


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
    """Return a time after that of every file written so far, and before that of any later one.

    That holds on a local file system that stores fractions of a second.
    """
    moment = time.time()
    while 0 <= moment - time.clock_gettime(_FILE_CLOCK) < 1:  # unless the clock was set back
        time.sleep(0.001)
    return moment
