"""Ending every process that a run started, also after the loop itself was killed.

Agents run their commands in sessions of their own, out of reach of killpg. So each process carries
a mark in its environment, which its children inherit wherever they go.
"""

import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

# A line on its input means a clean end. Without one, the loop has died: stamp the time, and reap.
_WATCHDOG = 'read -r _ || { touch -c "$0"; exec "$@"; }'


def marked(mark: str, candidates: Iterable[int], session: int = -1) -> list[psutil.Process]:
    found: set[psutil.Process] = set()
    for pid in candidates:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            is_ours = os.getsid(pid) == session or mark in process.environ()
            if is_ours and process.status() != psutil.STATUS_ZOMBIE and process not in found:
                found |= {process, *process.children(recursive=True)}
    return list(found)


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def kill(mark: str, spared: set[int], session: int = -1) -> None:
    """Until none is left, since a process can fork while its siblings die."""
    deadline = time.monotonic() + 5
    while survivors := marked(mark, set(psutil.pids()) - spared, session):
        send(survivors, signal.SIGKILL)
        if time.monotonic() > deadline:
            return
        time.sleep(0.01)


@contextmanager
def watched(stamp: Path) -> Iterator[str]:
    """A fresh mark, and a watchdog that kills all who carry it if this process dies."""
    mark = f"RALPH_MARK_{secrets.token_hex(6).upper()}"
    reap = [sys.executable, "-P", "-m", __name__, mark]
    with subprocess.Popen(
        ["sh", "-c", _WATCHDOG, stamp, *reap],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        yield mark
        watchdog.communicate(b"\n")


if __name__ == "__main__":
    kill(sys.argv[1], spared={os.getpid()})
