"""/ralph:run: a run in the background, with a log for what it says before its start."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.git.locks import is_locked
from ralph_git.git.repo import Repo
from ralph_git.history import runs
from ralph_git.history.heartbeat import last_heartbeat
from ralph_git.integrations.plugin.process import start_detached

_START_TIMEOUT = 20  # seconds to wait for a refusal; set-up and the first checks may take longer


def start_run(repo: Repo, arguments: list[str]) -> str:
    """Start `ralph run`, and return what it has said. Raises RalphError if it is refused."""
    log = repo.shared_file(f"background-{os.getpid()}.tmp")
    pid = start_detached(["run", *arguments], Path.cwd(), log)
    log, deadline = log.rename(log.with_name(f"background-{pid}.log")), time.time() + _START_TIMEOUT
    while is_locked(log) and not _has_started(repo, log) and time.time() < deadline:
        time.sleep(0.1)
    is_alive, text = is_locked(log), _read(log)
    if _has_started(repo, log) or not is_alive:
        log.unlink()
        if not _has_started(repo, log):
            raise RalphError(text.removeprefix("ralph: "))
    return f"{text}\nIt goes on in the background, also if you quit." if is_alive else text


def failed_starts(repo: Repo) -> Iterator[str]:
    """Describe each run that has ended before its start was recorded, which is said once."""
    for log in sorted(repo.shared_file("").glob("background-*.log")):
        if not is_locked(log):
            if not _has_started(repo, log):
                yield f"A run in the background did not start:\n{_read(log)}"
            log.unlink(missing_ok=True)


def _has_started(repo: Repo, log: Path) -> bool:
    for name in runs.names(repo):
        if (heartbeat := last_heartbeat(repo, name)) and heartbeat.pid == _pid(log):
            return True
    return False


def _pid(log: Path) -> int:
    return int(log.stem.removeprefix("background-"))


def _read(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace").strip()
