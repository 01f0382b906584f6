"""File locks, which the system releases when their owner dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ralph_git.errors import BusyError


@contextmanager
def lock(path: Path, append: bool = False) -> Iterator[int]:
    """Wait for a lock, and yield its file's descriptor."""
    file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND * append, 0o666)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file
    finally:
        os.close(file)


@contextmanager
def try_lock(path: Path, if_busy: BusyError) -> Iterator[None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise if_busy from None
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
