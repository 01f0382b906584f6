"""A job's own files: its lock, its bounded log, and how it last ended."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from io import StringIO
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import click
from dotenv import dotenv_values

from ralph_git.errors import BusyError, RalphError
from ralph_git.events import Event, StepFailed
from ralph_git.git import locks
from ralph_git.integrations.cron_line import CronJob
from ralph_git.report.console import Console
from ralph_git.text import read_text, write_atomically

LOG_BYTES = 1_000_000  # in each of two files
ECHO = "RALPH_CRON_ECHO"  # set by `ralph cron run`, where a person is watching


class JobLog(Console):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.path = state_file(name, "log")
        self.failures: list[str] = []  # of the steps after the loop
        self._file = RotatingFileHandler(self.path, "a", LOG_BYTES, 1, "utf-8", errors="replace")
        self._file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def __call__(self, event: Event) -> None:
        if isinstance(event, StepFailed):
            self.failures.append(event.text)
        super().__call__(event)

    def append(self, text: str) -> None:
        self._file.handle(logging.makeLogRecord({"msg": text}))

    def write(self, styled: str) -> None:
        self.append(click.unstyle(styled))
        if os.environ.get(ECHO):
            super().write(styled)


def state_file(name: str, kind: str) -> Path:
    """Return a job's file. It ignores XDG_STATE_HOME, which a shell may set and cron does not."""
    directory = Path.home() / ".local/state/ralph-git/cron"
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    return directory / f"{name}.{kind}"


@contextmanager
def lock_job(job: CronJob) -> Iterator[None]:
    """Hold the job's lock, or raise BusyError if an earlier firing still has it."""
    busy = BusyError(f"skipped: {job.name} is still running from an earlier firing.")
    with locks.try_lock(state_file(job.name, "lock"), busy):
        record_outcome(job.name, {"outcome": "interrupted"})  # in case it is killed
        if not Path(job.directory).is_dir():
            raise RalphError(f"{job.directory} is gone.", f"Use: ralph cron remove {job.name}")
        yield


def job_environment(job: CronJob) -> dict[str, str]:
    """Return the variables that the job adds to cron's."""
    path = os.pathsep.join(filter(None, (job.search_path, os.environ.get("PATH"))))
    return {"PATH": path} | (read_env_file(Path(job.env_file)) if job.env_file else {})


def read_env_file(file: Path) -> dict[str, str]:
    found = dotenv_values(stream=StringIO(read_text(file)), interpolate=False)
    return {name: value for name, value in found.items() if value is not None}


def record_outcome(name: str, summary: dict[str, Any]) -> None:
    stamped = {"at": f"{datetime.now():%Y-%m-%d %H:%M}"} | summary
    write_atomically(state_file(name, "json"), json.dumps(stamped).encode())


def is_running(name: str) -> bool:
    return locks.is_locked(state_file(name, "lock"))


def last_outcome(name: str) -> dict[str, Any] | None:
    file = state_file(name, "json")
    recorded: dict[str, Any] | None = json.loads(file.read_text()) if file.exists() else None
    return recorded | {"outcome": "running"} if recorded and is_running(name) else recorded
