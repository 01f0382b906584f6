"""The sign of life of a running loop, for other terminals and for recovery after a crash."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path

import msgspec

from ralph_git import events
from ralph_git.history import refs, runs
from ralph_git.history.locks import holding, is_held
from ralph_git.history.repo import Repo
from ralph_git.rounds import Usage
from ralph_git.text import one_line


class Pulse(msgspec.Struct):
    pid: int
    round: int = 0
    began: float = 0.0
    doing: str = "starting"
    usage: Usage = Usage()


class Beacon:
    """Listens to the loop's events and keeps the pulse file current."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._pulse = Pulse(os.getpid())
        self._written = 0.0

    def __call__(self, event: events.Event) -> None:
        match event:
            case events.RoundBegan(run=run):
                self._pulse = Pulse(os.getpid(), run.next_number, time.time(), "the agent starts")
            case events.CheckBegan(name):
                self._pulse.doing = one_line(f"check: {name}")
            case events.Spent(usage):
                self._pulse.usage = usage
            case events.Activity(text) | events.Alert(text):
                self._pulse.doing = one_line(text)
                if time.monotonic() - self._written < 0.2:
                    return
            case _:
                return
        self.write()

    def write(self) -> None:
        self._written = time.monotonic()
        # One write in place: replacing a file makes some file systems flush it first.
        file = os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            os.write(file, msgspec.json.encode(self._pulse).ljust(2048))
        finally:
            os.close(file)


@contextmanager
def alive(repo: Repo, run: str) -> Iterator[Beacon]:
    with holding(_lock(repo, run)):
        yield Beacon(pulse_file(repo, run))


@contextmanager
def alive_as_new(repo: Repo, wish: str) -> Iterator[tuple[str, Beacon]]:
    """Claim a name that no run has, even if several ask for it at once."""
    with ExitStack() as stack:
        with holding(repo.shared("names.lock")):
            candidates = chain([wish], (f"{wish}-{number}" for number in count(2)))
            name = next(name for name in candidates if not _is_taken(repo, name))
            beacon = stack.enter_context(alive(repo, name))
        yield name, beacon


def _is_taken(repo: Repo, name: str) -> bool:
    traces = (f"refs/heads/ralph/{name}", f"refs/tags/ralph/{name}/0")
    in_git = runs.exists(repo, name) or any(refs.target(repo, ref) for ref in traces)
    return in_git or is_running(repo, name)


def is_running(repo: Repo, run: str) -> bool:
    return is_held(_lock(repo, run))


def last_pulse(repo: Repo, run: str) -> Pulse | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(pulse_file(repo, run).read_bytes(), type=Pulse)
    return None


def ran_here(repo: Repo, run: str) -> bool:
    """Rather than was fetched."""
    return pulse_file(repo, run).exists()


def time_of_death(repo: Repo, run: str) -> float:
    """The watchdog stamps the pulse file; if it died too, that has the last sign of life."""
    return pulse_file(repo, run).stat().st_mtime if ran_here(repo, run) else 0


def pulse_file(repo: Repo, run: str) -> Path:
    return repo.common_dir / "ralph" / f"run-{run}.json"


def forget(repo: Repo, run: str) -> None:
    pulse_file(repo, run).unlink(missing_ok=True)
    _lock(repo, run).unlink(missing_ok=True)


def _lock(repo: Repo, run: str) -> Path:
    return repo.shared(f"run-{run}.lock")
