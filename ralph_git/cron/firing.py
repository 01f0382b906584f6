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

from ralph_git.cron.line import Job
from ralph_git.errors import Refusal
from ralph_git.history import locks
from ralph_git.report.console import Console
from ralph_git.text import read_text

LOG_BYTES = 1_000_000  # in each of two files
ECHO = "RALPH_CRON_ECHO"  # set by `ralph cron run`, where a person is watching


class JobLog(Console):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.path = state_file(name, "log")
        self._file = RotatingFileHandler(self.path, "a", LOG_BYTES, 1, "utf-8", errors="replace")
        self._file.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))

    def keep(self, text: str) -> None:
        self._file.handle(logging.makeLogRecord({"msg": text}))

    def write(self, styled: str) -> None:
        self.keep(click.unstyle(styled))
        if os.environ.get(ECHO):
            super().write(styled)


def state_file(name: str, kind: str) -> Path:
    """Not under XDG_STATE_HOME, which a person's shell may have and cron would not."""
    directory = Path.home() / ".local/state/ralph-git/cron"
    directory.mkdir(parents=True, exist_ok=True, mode=0o700)
    return directory / f"{name}.{kind}"


@contextmanager
def firing(job: Job) -> Iterator[None]:
    """Inside, this process is the job's only one, with its directory and environment."""
    busy = f"skipped: {job.name} is still running from an earlier firing."
    with locks.alone(state_file(job.name, "lock"), busy, ""):
        record(job.name, {"outcome": "interrupted"})  # which stands if it is killed
        if not Path(job.directory).is_dir():
            raise Refusal(f"{job.directory} is gone.", f"Use: ralph cron remove {job.name}")
        os.chdir(job.directory)
        os.environ["PATH"] = os.pathsep.join(filter(None, (job.path, os.environ.get("PATH"))))
        os.environ.update(variables(Path(job.env_file)) if job.env_file else {})
        yield


def variables(file: Path) -> dict[str, str]:
    found = dotenv_values(stream=StringIO(read_text(file)), interpolate=False)
    return {name: value for name, value in found.items() if value is not None}


def record(name: str, summary: dict[str, Any]) -> None:
    draft = state_file(name, "tmp")
    draft.write_text(json.dumps({"at": f"{datetime.now():%Y-%m-%d %H:%M}"} | summary))
    draft.replace(state_file(name, "json"))


def is_running(name: str) -> bool:
    return locks.is_held(state_file(name, "lock"))


def last(name: str) -> dict[str, Any] | None:
    file = state_file(name, "json")
    recorded: dict[str, Any] | None = json.loads(file.read_text()) if file.exists() else None
    return recorded | {"outcome": "running"} if recorded and is_running(name) else recorded
