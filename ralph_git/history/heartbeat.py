"""A running loop's status, for other terminals and for crash recovery, and the lock on its name."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path

import msgspec
import psutil

from ralph_git.errors import BusyError
from ralph_git.events import (
    AgentOutput,
    CheckStarted,
    Event,
    InfoEvent,
    JobsUpdated,
    RoundStarted,
    SessionStarted,
    UsageUpdated,
    WarningEvent,
)
from ralph_git.git import refs
from ralph_git.git.locks import is_locked, lock
from ralph_git.git.repo import Repo
from ralph_git.history import runs
from ralph_git.model.activity import Activity, usage_with
from ralph_git.model.cancel import STOP_AFTER_ROUND
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.text import one_line


class Heartbeat(Activity, kw_only=True):
    pid: int
    handles_signals: bool = True  # if not, the signal of `ralph stop` would kill the process
    jobs: dict[int, Activity] = {}  # by id

    @property
    def is_suspended(self) -> bool:
        with suppress(psutil.Error):
            return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        return False

    def total_usage(self, run: Run) -> Usage:
        return usage_with(run, [self, *self.jobs.values()])


def follow(activity: Activity, event: Event) -> bool:
    """Bring an activity up to date with an event. Return whether the event concerns it."""
    match event:
        case RoundStarted(run=run):
            activity.begin_round(run.next_number)
        case SessionStarted(agent):
            activity.agent = agent
        case CheckStarted(name):
            activity.text = one_line(f"check: {name}")
        case UsageUpdated(usage):
            activity.usage = usage
        case AgentOutput(text) | WarningEvent(text):
            activity.text = one_line(text)
        case InfoEvent(text) if not activity.round:
            activity.text = one_line(text)
        case _:
            return False
    return True


class HeartbeatWriter:
    """An event handler that keeps a run's heartbeat file current."""

    def __init__(self, repo: Repo, run_name: str) -> None:
        self.run_name, self.path = run_name, _file(repo, run_name)
        handler = signal.getsignal(STOP_AFTER_ROUND)  # a program may have one of its own
        handles_signals = getattr(handler, "__module__", "") == "ralph_git.interrupts"
        self._heartbeat = Heartbeat(pid=os.getpid(), handles_signals=handles_signals)
        self._written = 0.0

    def __call__(self, event: Event) -> None:
        if isinstance(event, JobsUpdated):
            self._heartbeat.jobs = event.activities
        elif not follow(self._heartbeat, event):
            return
        is_frequent = isinstance(event, AgentOutput | WarningEvent)
        if not (is_frequent and time.monotonic() - self._written < 0.2):
            self.write()

    def write(self) -> None:
        self._written = time.monotonic()
        # One write in place: replacing a file makes some file systems flush it first.
        file = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            size = max(os.fstat(file).st_size, 2048)
            os.write(file, msgspec.json.encode(self._heartbeat).ljust(size))
        finally:
            os.close(file)


@contextmanager
def claim_name(repo: Repo, name: str) -> Iterator[HeartbeatWriter]:
    """Mark an existing run as running."""
    with lock(_lock_file(repo, name)):
        yield HeartbeatWriter(repo, name)


@contextmanager
def claim_new_name(repo: Repo, requested: str) -> Iterator[HeartbeatWriter]:
    """Claim the requested name, with a number added if it is taken."""
    with ExitStack() as stack:
        with lock(repo.shared_file("names.lock")):
            candidates = chain([requested], (f"{requested}-{number}" for number in count(2)))
            name = next(name for name in candidates if not _is_taken(repo, name))
            writer = stack.enter_context(claim_name(repo, name))
        try:
            writer.write()  # in place of any that a killed start has left under this name
            yield writer
        finally:
            if not runs.exists(repo, name):
                writer.path.unlink(missing_ok=True)


def is_running(repo: Repo, name: str) -> bool:
    return is_locked(_lock_file(repo, name))


def finishing(repo: Repo, name: str) -> AbstractContextManager[object]:
    """Hold the lock for the steps after a run's loop, so that no two commands take them at once."""
    (file := _finish_file(repo, name)).parent.mkdir(exist_ok=True)
    return lock(file)


def is_finishing(repo: Repo, name: str) -> bool:
    return is_locked(_finish_file(repo, name))


def starting(repo: Repo) -> dict[str, Heartbeat]:
    """Return the runs that are setting up or at their first checks, and have no journal yet."""
    names = (file.stem.removeprefix("run-") for file in repo.common_dir.glob("ralph/run-*.json"))
    unrecorded = (name for name in names if not runs.exists(repo, name) and is_running(repo, name))
    return {name: last for name in unrecorded if (last := last_heartbeat(repo, name))}


def refuse_if_running(repo: Repo, name: str) -> None:
    if is_running(repo, name):
        raise BusyError(f"{name} is still running.", "Wait for it, or end it with `ralph stop`.")


def last_heartbeat(repo: Repo, name: str) -> Heartbeat | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_file(repo, name).read_bytes(), type=Heartbeat)
    return None


def ran_here(repo: Repo, name: str) -> bool:
    """Return whether the run worked in this clone, as opposed to having been fetched."""
    return _file(repo, name).exists()


def crash_time(repo: Repo, name: str) -> float:
    """Return when the watchdog saw the loop die, or else the time of its last heartbeat."""
    return _file(repo, name).stat().st_mtime if ran_here(repo, name) else 0


def plan_edits_file(repo: Repo, name: str) -> Path:
    return repo.common_dir / "ralph" / f"plan-{name}.json"


def remove_files(repo: Repo, name: str) -> None:
    for file in (plan_edits_file, _file, _lock_file, _finish_file):
        file(repo, name).unlink(missing_ok=True)


def _is_taken(repo: Repo, name: str) -> bool:
    other_refs = (
        f"refs/heads/ralph/{name}",
        f"refs/heads/ralph+{name}",
        f"refs/tags/ralph/{name}/0",
    )
    in_git = runs.exists(repo, name) or any(refs.target(repo, ref) for ref in other_refs)
    return in_git or is_running(repo, name)


def _file(repo: Repo, name: str) -> Path:
    return repo.common_dir / "ralph" / f"run-{name}.json"  # not shared_file: readers create nothing


def _lock_file(repo: Repo, name: str) -> Path:
    return repo.shared_file(f"run-{name}.lock")


def _finish_file(repo: Repo, name: str) -> Path:
    return repo.common_dir / "ralph" / f"finish-{name}.lock"
