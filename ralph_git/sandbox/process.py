"""Running an agent or a check: its output is streamed, and no process outlives it."""

import os
import selectors
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import psutil

from ralph_git.sandbox import reaper
from ralph_git.sandbox.denials import Denials
from ralph_git.sandbox.policy import Policy, Sandbox
from ralph_git.sandbox.suspend import clock, following

MAX_LINE_BYTES = 8_000_000  # a longer line is delivered in pieces
_POLL_INTERVAL = 0.1  # seconds between calls of should_stop
_TERM_TIMEOUT = 2.0  # seconds from SIGTERM to SIGKILL

_Stream = int | IO[bytes]
_Process = subprocess.Popen[bytes]


class Log(Protocol):
    def write(self, data: bytes, /) -> object: ...
    def flush(self) -> None: ...


class Output(NamedTuple):
    lines: bytes  # whole lines, but for the last and any over MAX_LINE_BYTES
    is_stderr: bool


class Elapsed(NamedTuple):
    running: float  # seconds
    silent: float  # seconds since the last output


@dataclass(frozen=True)
class Shell:
    """Where and how commands run."""

    directory: Path
    sandbox: Sandbox
    env_marker: str
    environment: Mapping[str, str]
    denials: Denials = field(default_factory=Denials)
    relocated: Callable[[str], str] = str  # makes a text that names the checkout name this place

    def run(
        self,
        argv: Sequence[str],
        policy: Policy,
        log: Log,
        on_output: Callable[[Output], None],
        should_stop: Callable[[Elapsed], object],
        variables: Mapping[str, str] | None = None,
        stdin: Path | None = None,
        merge_stderr: bool = False,
        interrupt_first: bool = False,
    ) -> int:
        """Run a command until it exits or `should_stop` says so, and return its exit status.

        Its input is a file and not a pipe, so a command that never reads it cannot block us.
        """
        already_running = set(psutil.pids())
        stderr = subprocess.STDOUT if merge_stderr else subprocess.PIPE
        with (
            following(self.env_marker),
            (stdin or Path(os.devnull)).open("rb") as source,
            self.spawn(argv, policy, variables or {}, source, subprocess.PIPE, stderr) as process,
        ):
            pipes = _Pipes(process, log, on_output)
            try:
                pipes.pump(until=partial(self._while_running, should_stop))
                if interrupt_first and process.poll() is None:
                    self._interrupt(process, pipes, already_running)
                if process.poll() is None:
                    self._terminate(process, pipes, already_running)
            finally:
                reaper.kill(self.env_marker, already_running, session=process.pid)
            pipes.drain()
        self.denials.announce()
        return process.returncode

    def with_directory(self, variable: str, path: Path) -> "Shell":
        """Return a shell that may also write to a directory, which this variable names."""
        sandbox = replace(self.sandbox, writable=(*self.sandbox.writable, path))
        return replace(self, sandbox=sandbox, environment={**self.environment, variable: str(path)})

    def explain(self, output: str, policy: Policy, is_login: bool = False) -> list[str]:
        """Report and return what the sandbox denied, going by a failed command's output."""
        self.denials.add(*(causes := self.sandbox.explain(output, policy, is_login)))
        self.denials.announce()
        return causes

    def report_failed_writes(self, output: bytes, policy: Policy) -> None:
        if b"ead-only file system" in output:
            self.denials.add(*self.sandbox.explain_writes(output.decode(errors="replace"), policy))

    def spawn(
        self,
        argv: Sequence[str],
        policy: Policy,
        variables: Mapping[str, str],
        stdin: _Stream,
        stdout: _Stream,
        stderr: _Stream,
    ) -> subprocess.Popen[bytes]:
        """Start a command. The caller must end it, and all that has this shell's marker."""
        self.directory.mkdir(parents=True, exist_ok=True)  # the agent may have removed it
        return subprocess.Popen(
            self.sandbox.wrap(argv, self.directory, policy),
            cwd=self.directory,
            env={**self.environment, **variables, "PWD": str(self.directory), self.env_marker: "1"},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,  # Ctrl-C is for the loop, which ends the round cleanly
        )

    def _while_running(self, should_stop: Callable[[Elapsed], object], elapsed: Elapsed) -> object:
        self.denials.announce()
        return should_stop(elapsed)

    def _interrupt(self, process: _Process, pipes: "_Pipes", already_running: set[int]) -> None:
        """Send SIGINT, as Ctrl-C would. Bubblewrap is spared, since it would kill all at once."""
        processes = self._processes_of(process, already_running)
        reaper.send(filterfalse(reaper.is_bubblewrap, processes), signal.SIGINT)
        pipes.pump_for(_TERM_TIMEOUT)

    def _terminate(self, process: _Process, pipes: "_Pipes", already_running: set[int]) -> None:
        processes = self._processes_of(process, already_running)
        reaper.send(processes, signal.SIGTERM)
        pipes.pump_for(_TERM_TIMEOUT)
        reaper.send(processes, signal.SIGKILL)

    def _processes_of(self, process: _Process, already_running: set[int]) -> list[psutil.Process]:
        candidates = set(psutil.pids()) - already_running
        return reaper.find_marked(self.env_marker, candidates, process.pid)


class _Pipes:
    def __init__(
        self, process: subprocess.Popen[bytes], log: Log, on_output: Callable[[Output], None]
    ) -> None:
        self._process, self._log, self._on_output = process, log, on_output
        self._started = self._last_output = clock()
        self._selector = selectors.PollSelector()
        for pipe in filter(None, (process.stdout, process.stderr)):
            self._selector.register(pipe, selectors.EVENT_READ, bytearray())

    def pump(self, until: Callable[[Elapsed], object]) -> None:
        """Read output until the process exits. A child may keep the pipes open for longer."""
        while self._process.poll() is None:
            now = clock()
            if until(Elapsed(now - self._started, now - self._last_output)):
                return
            if self._selector.get_map():
                self._read(_POLL_INTERVAL)
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL_INTERVAL)

    def pump_for(self, seconds: float) -> None:
        deadline = clock() + seconds
        self.pump(until=lambda _: clock() > deadline)

    def drain(self) -> None:
        deadline = clock() + _TERM_TIMEOUT
        while self._read(0) and clock() < deadline:
            pass
        for key in list(self._selector.get_map().values()):
            self._deliver(key, len(key.data))

    def _read(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        for key, _ in ready:
            chunk = os.read(key.fd, 1 << 16)
            self._last_output = clock()
            self._log.write(chunk)
            self._log.flush()
            key.data.extend(chunk)
            if not chunk:
                self._selector.unregister(key.fd)
            if not chunk or len(key.data) > MAX_LINE_BYTES:
                self._deliver(key, len(key.data))
            elif b"\n" in chunk:
                self._deliver(key, key.data.rfind(b"\n") + 1)
        return bool(ready)

    def _deliver(self, key: selectors.SelectorKey, length: int) -> None:
        if length:
            self._on_output(Output(bytes(key.data[:length]), key.fileobj is self._process.stderr))
            del key.data[:length]


class Tail:
    """The last bytes of a stream, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._limit, self._bytes = limit, bytearray()

    def add(self, data: bytes) -> None:
        self._bytes += data[-self._limit :]
        del self._bytes[: -self._limit]

    def __str__(self) -> str:
        return self._bytes.decode(errors="replace")
