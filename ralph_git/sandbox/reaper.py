"""Killing every process that a run started, even after the loop itself was killed.

Agents run commands in sessions of their own, which killpg does not reach. So each process gets a
marker variable in its environment, which all its children inherit.
"""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import psutil

# A line on its input means a clean exit. Without one, the loop has died: record when, and kill.
_WATCHDOG = 'read -r _ || { touch -c "$0"; exec "$@"; }'
_BUSY = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)


def find_marked(marker: str, candidates: Iterable[int], session: int = -1) -> list[psutil.Process]:
    """Return the candidates that have the marker or are in the session, with their children."""
    found: set[psutil.Process] = set()
    for pid in candidates:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            is_ours = os.getsid(pid) == session or marker in _environment(process)
            if is_ours and process.status() != psutil.STATUS_ZOMBIE and process not in found:
                found |= {process, *process.children(recursive=True)}
    return list(found)


def _environment(process: psutil.Process) -> dict[str, str]:
    """Read a process's environment. During an exec, Linux shows that and its arguments as empty."""
    deadline, retries = time.monotonic() + 1, 3  # an exec may end, or start, between two reads
    while not (environment := process.environ()) and retries and time.monotonic() < deadline:
        if process.status() in _BUSY and not process.cmdline():
            time.sleep(0.001)
        else:
            retries -= 1
    return environment


def is_bubblewrap(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.name() == "bwrap")
    return False


def send(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def kill(marker: str, ignored: set[int], session: int = -1) -> None:
    """Kill marked processes until none is left, since one can fork while its siblings die."""
    deadline = time.monotonic() + 5
    while survivors := find_marked(marker, set(psutil.pids()) - ignored, session):
        send(survivors, signal.SIGKILL)
        if time.monotonic() > deadline:
            return
        time.sleep(0.01)


def new_marker() -> str:
    return f"RALPH_MARK_{secrets.token_hex(6).upper()}"


@contextmanager
def scratch_directory(marker: str) -> Iterator[Path]:
    """Yield a temporary directory, which the marker's watchdog removes if this process dies."""
    with TemporaryDirectory(prefix=_scratch_prefix(marker), ignore_cleanup_errors=True) as path:
        yield Path(path).resolve()


def _scratch_prefix(marker: str) -> str:
    return f"ralph-{marker.rpartition('_')[2]}-"


@contextmanager
def watchdog(heartbeat_file: Path | None) -> Iterator[str]:
    """Yield a new marker. If this process dies, a watchdog kills all that have the marker."""
    marker = new_marker()
    reap = [sys.executable, "-P", "-m", __name__, marker, gettempdir()]
    with subprocess.Popen(
        ["sh", "-c", _WATCHDOG, heartbeat_file or "", *reap],
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        yield marker
        process.communicate(b"\n")


def main(marker: str, temporary: str) -> None:
    kill(marker, ignored={os.getpid()})
    for directory in Path(temporary).glob(f"{_scratch_prefix(marker)}*"):
        shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
