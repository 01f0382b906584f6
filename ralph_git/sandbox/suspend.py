"""Ctrl-Z: agents and checks stop and continue with the loop, and their time limits wait too."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from ralph_git.sandbox import reaper

_markers: list[str] = []  # of the shells that are running a command
_suspended_seconds = 0.0


def clock() -> float:
    """Like time.monotonic, without the time for which this process was suspended."""
    return time.monotonic() - _suspended_seconds


@contextmanager
def following(marker: str) -> Iterator[None]:
    """Inside the block, `suspend` also stops the processes that have this marker."""
    _markers.append(marker)
    try:
        yield
    finally:
        _markers.remove(marker)


def suspend() -> None:
    """Stop agents, checks and this process, and return once all are continued.

    They run in sessions of their own, so the terminal's signal does not reach them.
    """
    global _suspended_seconds
    stopped: set[psutil.Process] = set()
    while running := {p for m in _markers for p in reaper.find_marked(m, psutil.pids())} - stopped:
        reaper.send(running, signal.SIGSTOP)  # one may have forked meanwhile, so look again
        stopped |= running
    started = time.monotonic()
    os.kill(os.getpid(), signal.SIGSTOP)
    _suspended_seconds += time.monotonic() - started
    reaper.send(stopped, signal.SIGCONT)
