"""File locks, which the system releases when their owner dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from ralph_git.errors import BusyError


@contextmanager
def lock(path: Path) -> Iterator[int]:
    """Wait for a lock, and yield its file's descriptor."""
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        with _held(file, fcntl.LOCK_EX):
            yield file
    finally:
        os.close(file)


@contextmanager
def try_lock(path: Path, if_busy: BusyError) -> Iterator[None]:
    with path.open("a") as file, ExitStack() as stack:
        try:
            stack.enter_context(_held(file.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            raise if_busy from None
        yield


@contextmanager
def locked_log(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file to append to. It stays locked for as long as a child process has it open."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file, _held(file.fileno(), fcntl.LOCK_SH | fcntl.LOCK_NB):
            pass
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextmanager
def _held(file: int, operation: int) -> Iterator[None]:
    """Unlock afterwards. Closing would not, while another thread's new process shares the file."""
    fcntl.flock(file, operation)
    try:
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)
