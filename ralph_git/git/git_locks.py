"""Git's own lock files. Those of other programs are waited for, and only ours are removed."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil

from ralph_git.errors import StorageError
from ralph_git.git.gc import GIT_ERRORS
from ralph_git.git.locks import lock
from ralph_git.git.repo import Repo

_TIMEOUT = 20.0  # seconds; git holds the lock of a ref for milliseconds
_OWN_WRITE = 2.0  # seconds that one of our writes may take, also one that outlives a killed ralph
_OWN_REF = re.compile(r"/refs/(ralph/|tags/ralph/|notes/ralph\.lock$)")
_RECORD_BYTES = 16_384
_ATTEMPTS = 3  # another program may take the lock, or move the ref, just before our write

Result = TypeVar("Result")


def write_locked(repo: Repo, files: list[Path], write: Callable[[], Result]) -> Result:
    """Call `write`, which takes these lock files, once they are free. Runs write one at a time."""
    with lock(repo.shared_file("refs.lock")) as record:
        _remove_own_stale_locks(record)
        for _ in range(_ATTEMPTS - 1):
            _wait(files)
            with suppress(*GIT_ERRORS), _recorded(record, files):
                return write()
        _wait(files)
        with _recorded(record, files):
            return write()


def wait_until_gone(files: Iterable[Path], timeout: float) -> Path | None:
    """Wait for files to be deleted, and return one that is still there after the timeout."""
    deadline = time.monotonic() + timeout
    while (held := next(filter(os.path.lexists, files), None)) and time.monotonic() < deadline:
        time.sleep(0.02)
    return held


def _wait(files: list[Path]) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while held := wait_until_gone(files, _OWN_WRITE):
        if _is_abandoned_on_own_ref(held):
            held.unlink(missing_ok=True)
        elif time.monotonic() > deadline:
            raise StorageError(f"another git process holds {held}. If none is running, delete it.")


def _is_abandoned_on_own_ref(file: Path) -> bool:
    """Return whether a lock is on one of ralph's refs, and older than every running git.

    Earlier releases kept no record of their writes.
    """
    with suppress(OSError):
        taken = file.stat().st_mtime + 1  # start times are only this exact
        processes = (process.info for process in psutil.process_iter(["name", "create_time"]))
        holders = (p for p in processes if p["name"] == "git" and p["create_time"] <= taken)
        return bool(_OWN_REF.search(file.as_posix())) and not any(holders)
    return False


@contextmanager
def _recorded(record: int, files: list[Path]) -> Iterator[None]:
    """Name the lock files in the record during the block, so that a kill leaves them there."""
    os.pwrite(record, b"\0".join(map(bytes, files)) + b"\0\0", 0)
    try:
        yield
    finally:
        os.pwrite(record, b"\0\0", 0)


def _remove_own_stale_locks(record: int) -> None:
    """Remove the lock files that a killed write had recorded, if they date from that write."""
    if names := os.pread(record, _RECORD_BYTES, 0).partition(b"\0\0")[0]:
        files = [Path(os.fsdecode(name)) for name in names.split(b"\0")]
        wait_until_gone(files, _OWN_WRITE)
        for file in files:
            with suppress(FileNotFoundError):
                if 0 <= file.stat().st_mtime - os.fstat(record).st_mtime < _OWN_WRITE:
                    file.unlink()
