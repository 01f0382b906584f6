"""Running one of the user's commands, and keeping the useful part of its output."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from ralph_git.config.settings import Settings
from ralph_git.git.secrets import Secrets
from ralph_git.model.cancel import Cancelled
from ralph_git.model.session import Failure
from ralph_git.sandbox.policy import Policy
from ralph_git.sandbox.process import Elapsed, Output, Shell, Tail
from ralph_git.sandbox.suspend import clock
from ralph_git.text import sanitize
from ralph_git.units import format_duration

_KEPT_BYTES = 32_000  # from each end of the output
_MAX_LOGGED = 20_000_000  # bytes of one command's output, after which only its end is logged
# Python reuses bytecode if a source has the same size and second, as two commits' versions may.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1"}
_SETUP_VARIABLES = {"HUSKY": "0"}  # it would change the git config that the checkout shares


class Place(Protocol):
    @property
    def shell(self) -> Shell: ...

    @property
    def secrets(self) -> Secrets: ...


class Observer(Protocol):
    """Follows one command, to learn more than its exit status."""

    scratch: Path
    variables: dict[str, str]

    def adapt(self, command: str) -> str: ...
    def read_output(self, lines: bytes) -> None: ...


class CommandResult(NamedTuple):
    error: str  # such as "exit 1"; empty if the command succeeded
    status: int
    output: str
    stdout_tail: str
    seconds: float
    has_timed_out: bool = False


class CommandRunner(NamedTuple):
    """Runs commands with the settings' timeout and network rule, and logs their output."""

    settings: Settings
    log: Callable[[], Path] = lambda: Path(os.devnull)
    should_stop: Callable[[], Failure | None] = lambda: None

    def run(
        self,
        place: Place,
        command: str,
        merge_stderr: bool = True,
        observer: Observer | None = None,
    ) -> CommandResult:
        """Run a command within --verify-timeout. Raises Cancelled if `should_stop` says so."""
        policy = Policy(
            not self.settings.no_network, scratch=observer.scratch if observer else None
        )
        variables = observer.variables if observer else {}
        return self._run(place, command, policy, variables, merge_stderr, observer)

    def run_setup(self, place: Place, command: str) -> CommandResult:
        return self._run(place, command, Policy(installs_hooks=True), _SETUP_VARIABLES, True, None)

    def _run(
        self,
        place: Place,
        command: str,
        policy: Policy,
        variables: dict[str, str],
        merge_stderr: bool,
        observer: Observer | None,
    ) -> CommandResult:
        capture, started, timeout = _Capture(observer), clock(), self.settings.verify_timeout
        timed_out = Failure("timeout", f"timed out after {format_duration(timeout)}")
        stopped_by: Failure | None = None

        def should_stop(elapsed: Elapsed) -> Failure | None:
            nonlocal stopped_by
            stopped_by = self.should_stop() or (timed_out if elapsed.running > timeout else None)
            return stopped_by

        script = place.shell.relocated(command)
        argv = ["sh", "-c", observer.adapt(script) if observer else script]
        variables = _VARIABLES | variables
        with self.log().open("ab") as file:
            file.write(f"$ {command}\n".encode())
            log = _LimitedLog(file)
            status = place.shell.run(
                argv, policy, log, capture.add, should_stop, variables, merge_stderr=merge_stderr
            )
            log.finish()
        if stopped_by and stopped_by is not timed_out:
            raise Cancelled(stopped_by)
        error = timed_out.message if stopped_by else f"exit {status}" if status else ""
        seconds = round(clock() - started, 3)
        output = place.secrets.redact(capture.text()) if error else capture.text()
        if error:
            place.shell.explain(f"{command}\n{output}", policy)
        stdout = sanitize(str(capture.stdout))
        return CommandResult(error, status, output, stdout, seconds, stopped_by is timed_out)


class _LimitedLog:
    """A test that prints in a loop would fill the disk long before its time is up."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._room, self._end = file, _MAX_LOGGED, Tail(_KEPT_BYTES)

    def write(self, data: bytes) -> None:
        if self._room > 0:
            self._file.write(data)
            self._room -= len(data)
        else:
            self._end.add(data)

    def flush(self) -> None:
        self._file.flush()

    def finish(self) -> None:
        if end := str(self._end):
            self._file.write(f"\n[… cut …]\n{end}".encode())


class _Capture:
    def __init__(self, observer: Observer | None) -> None:
        self._observer = observer
        self._head, self._tail, self._size = b"", Tail(_KEPT_BYTES), 0
        self.stdout = Tail(4000)

    def add(self, output: Output) -> None:
        room = _KEPT_BYTES - len(self._head)
        self._head += output.lines[:room]
        self._tail.add(output.lines[room:])
        self._size += len(output.lines)
        if not output.is_stderr:
            self.stdout.add(output.lines)
        if self._observer:
            self._observer.read_output(output.lines)

    def text(self) -> str:
        gap = "\n[… cut …]\n" if self._size > 2 * _KEPT_BYTES else ""
        return sanitize(f"{self._head.decode(errors='replace')}{gap}{self._tail}").strip()
