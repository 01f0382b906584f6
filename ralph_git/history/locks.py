"""Locks that die with their owner."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ralph_git.errors import Busy
from ralph_git.history.repo import Repo


@contextmanager
def holding(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


@contextmanager
def alone(path: Path, who_else: str, cure: str) -> Iterator[None]:
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy(who_else, cure) from None
        yield


@contextmanager
def work_tree_lock(repo: Repo) -> Iterator[None]:
    with alone(
        repo.private("lock"),
        f"another run is working in {repo.top}.",
        "See it with `ralph status`, end it with `ralph stop`, or run beside it with --worktree.",
    ):
        yield
