"""The one door to agents and checks: output streamed, limits watched, no process left behind."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import psutil

from ralph_git.agents import reaper
from ralph_git.agents.sandbox import Access, Sandbox

MAX_LINE_BYTES = 8_000_000  # a longer line is handed on in pieces
_TICK = 0.1  # seconds between looks at the limits
_GRACE = 2.0  # seconds from SIGTERM to SIGKILL


class Output(NamedTuple):
    lines: bytes  # whole ones
    is_error: bool


class Clock(NamedTuple):
    running: float  # seconds
    silent: float


@dataclass(frozen=True)
class Shell:
    directory: Path
    sandbox: Sandbox
    mark: str
    environment: Mapping[str, str]

    def run(
        self,
        argv: Sequence[str],
        access: Access,
        log: IO[bytes],
        on_output: Callable[[Output], None],
        should_stop: Callable[[Clock], object],
        variables: Mapping[str, str] | None = None,
        stdin: Path | None = None,
        merge_errors: bool = False,
    ) -> int:
        """Returns the exit status. The input is a file, so a program need never read it."""
        env = {**self.environment, **(variables or {}), "PWD": str(self.directory), self.mark: "1"}
        others = set(psutil.pids())
        self.directory.mkdir(parents=True, exist_ok=True)  # the agent may have removed it
        with (
            (stdin or Path(os.devnull)).open("rb") as source,
            subprocess.Popen(
                self.sandbox.wrap(argv, self.directory, access),
                cwd=self.directory,
                env=env,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if merge_errors else subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the loop, which ends the round in order
            ) as process,
        ):
            pipes = _Pipes(process, log, on_output)
            try:
                pipes.pump(until=should_stop)
                if process.poll() is None:
                    self._ask_to_end(process, pipes, others)
            finally:
                reaper.kill(self.mark, others, session=process.pid)
            pipes.drain()
        return process.returncode

    def _ask_to_end(
        self, process: subprocess.Popen[bytes], pipes: "_Pipes", spared: set[int]
    ) -> None:
        tree = reaper.marked(self.mark, set(psutil.pids()) - spared, process.pid)
        reaper.send(tree, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE
        pipes.pump(until=lambda _: time.monotonic() > deadline)
        reaper.send(tree, signal.SIGKILL)


class _Pipes:
    def __init__(
        self, process: subprocess.Popen[bytes], log: IO[bytes], on_output: Callable[[Output], None]
    ) -> None:
        self._process, self._log, self._on_output = process, log, on_output
        self._began = self._heard = time.monotonic()
        self._selector = selectors.PollSelector()
        for pipe in filter(None, (process.stdout, process.stderr)):
            self._selector.register(pipe, selectors.EVENT_READ, bytearray())

    def pump(self, until: Callable[[Clock], object]) -> None:
        """The process's exit ends this, not the end of its output, which a child may hold open."""
        while self._process.poll() is None:
            now = time.monotonic()
            if until(Clock(now - self._began, now - self._heard)):
                return
            if self._selector.get_map():
                self._read(_TICK)
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_TICK)

    def drain(self) -> None:
        deadline = time.monotonic() + _GRACE
        while self._read(0) and time.monotonic() < deadline:
            pass
        for key in list(self._selector.get_map().values()):
            self._hand_on(key, len(key.data))

    def _read(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        for key, _ in ready:
            chunk = os.read(key.fd, 1 << 16)
            self._heard = time.monotonic()
            self._log.write(chunk)
            self._log.flush()
            key.data.extend(chunk)
            if not chunk:
                self._selector.unregister(key.fd)
            if not chunk or len(key.data) > MAX_LINE_BYTES:
                self._hand_on(key, len(key.data))
            elif b"\n" in chunk:
                self._hand_on(key, key.data.rfind(b"\n") + 1)
        return bool(ready)

    def _hand_on(self, key: selectors.SelectorKey, length: int) -> None:
        if length:
            self._on_output(Output(bytes(key.data[:length]), key.fileobj is self._process.stderr))
            del key.data[:length]


class Tail:
    """The end of a stream, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._limit, self._bytes = limit, bytearray()

    def add(self, data: bytes) -> None:
        self._bytes += data[-self._limit :]
        del self._bytes[: -self._limit]

    def __str__(self) -> str:
        return self._bytes.decode(errors="replace")
