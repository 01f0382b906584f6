"""Running one of the user's commands, and keeping the useful part of its output."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ralph_git.config.settings import Settings
from ralph_git.gate.runners.collect import Collector
from ralph_git.git.workspace import Workspace
from ralph_git.model.cancel import Cancelled
from ralph_git.model.session import Failure
from ralph_git.sandbox.policy import Policy
from ralph_git.sandbox.process import Elapsed, Output, Tail
from ralph_git.sandbox.suspend import clock
from ralph_git.text import sanitize
from ralph_git.units import format_duration

_KEPT_BYTES = 32_000  # from each end of the output; the log has all of it
# Python reuses bytecode if the source has the same size and mtime, as a swapped test file may.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1"}


class CommandResult(NamedTuple):
    error: str  # such as "exit 1"; empty if the command succeeded
    status: int
    output: str
    stdout_tail: str
    seconds: float


class CommandRunner(NamedTuple):
    """Runs commands with the settings' timeout and network rule, and logs their output."""

    settings: Settings
    log: Callable[[], Path] = lambda: Path(os.devnull)
    should_stop: Callable[[], Failure | None] = lambda: None

    def run(
        self,
        workspace: Workspace,
        command: str,
        merge_stderr: bool = True,
        network: bool = False,
        collector: Collector | None = None,
    ) -> CommandResult:
        """Run a command within --verify-timeout. Raises Cancelled if `should_stop` says so."""
        capture, started, timeout = _Capture(collector), clock(), self.settings.verify_timeout
        timed_out = Failure("timeout", f"timed out after {format_duration(timeout)}")
        stopped_by: Failure | None = None

        def should_stop(elapsed: Elapsed) -> Failure | None:
            nonlocal stopped_by
            stopped_by = self.should_stop() or (timed_out if elapsed.running > timeout else None)
            return stopped_by

        argv = ["sh", "-c", collector.adapt(command) if collector else command]
        network = network or not self.settings.no_network
        policy = Policy(network=network, scratch=collector.scratch if collector else None)
        variables = _VARIABLES | (collector.variables if collector else {})
        with self.log().open("ab") as log:
            log.write(f"$ {command}\n".encode())
            status = workspace.shell.run(
                argv, policy, log, capture.add, should_stop, variables, merge_stderr=merge_stderr
            )
        if stopped_by and stopped_by is not timed_out:
            raise Cancelled(stopped_by)
        error = timed_out.message if stopped_by else f"exit {status}" if status else ""
        seconds = round(clock() - started, 3)
        output = workspace.secrets.redact(capture.text()) if error else capture.text()
        if error:
            workspace.shell.explain(f"{command}\n{output}", policy)
        return CommandResult(error, status, output, sanitize(str(capture.stdout)), seconds)


class _Capture:
    def __init__(self, collector: Collector | None) -> None:
        self._collector = collector
        self._head, self._tail, self._size = b"", Tail(_KEPT_BYTES), 0
        self.stdout = Tail(4000)

    def add(self, output: Output) -> None:
        room = _KEPT_BYTES - len(self._head)
        self._head += output.lines[:room]
        self._tail.add(output.lines[room:])
        self._size += len(output.lines)
        if not output.is_stderr:
            self.stdout.add(output.lines)
        if self._collector:
            self._collector.read_output(output.lines)

    def text(self) -> str:
        gap = "\n[… cut …]\n" if self._size > 2 * _KEPT_BYTES else ""
        return sanitize(f"{self._head.decode(errors='replace')}{gap}{self._tail}").strip()
