"""--service: servers that run in one work tree at a time, and are restarted if they die."""

import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from ralph_git.errors import Warn
from ralph_git.model.cancel import Cancelled
from ralph_git.model.session import Failure
from ralph_git.sandbox import network, reaper
from ralph_git.sandbox.policy import Policy
from ralph_git.sandbox.process import Shell
from ralph_git.sandbox.suspend import clock, following
from ralph_git.text import one_line

_READY_TIMEOUT = 10.0  # seconds to wait for a service to listen
_SILENT_TIMEOUT = 1.0  # the same for one that did not listen the first time
_TERM_TIMEOUT = 5.0  # seconds from SIGTERM to SIGKILL
_POLL_INTERVAL = 0.05
_IS_MISSING = re.compile(
    r"(?i)not.found|no such|ENOENT|missing script|no (module|rule)|(not|n't) (find|open|import)"
    r"|cannot (find|open)|npm (error|ERR!)"
)


class _Service:
    """One command. Its shell has a marker of its own, so the end of a check does not kill it."""

    def __init__(self, command: str, shell: Shell, log: Callable[[], Path]) -> None:
        self.command, self._shell, self._log = command, shell, log
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start, self._timeout = 0, 0.0

    def start(self, shell: Shell, should_stop: Callable[[], Failure | None]) -> None:
        """Start it, and wait until it listens on a socket, has died, or has had its time."""
        self.stop()
        self._shell = replace(shell, env_marker=self._shell.env_marker)
        with self._log().open("ab") as log:
            self._log_start, deadline = log.tell(), clock() + (self._timeout or _READY_TIMEOUT)
            argv = ["sh", "-c", shell.relocated(self.command)]
            self._process = self._shell.spawn(argv, Policy(), {}, subprocess.DEVNULL, log, log)
        while self._process.poll() is None and not self._is_listening():
            if clock() > deadline:
                self._timeout = self._timeout or _SILENT_TIMEOUT
                return
            if failure := should_stop():
                raise Cancelled(failure)
            time.sleep(_POLL_INTERVAL)
        self._timeout = _READY_TIMEOUT

    @property
    def is_stopped(self) -> bool:
        return self._process is None

    def death(self) -> str:
        """Return how it died, with its last output, or an empty string while it runs."""
        if not self._process or (status := self._process.poll()) is None:
            return ""
        with self._log().open("a+b") as log:
            log.seek(max(log.tell() - 2000, self._log_start))
            lines = list(filter(str.strip, log.read().decode(errors="replace").splitlines()))
        self._shell.explain("\n".join([self.command, *lines]), Policy())
        errors = [line for line in lines[:-3] if "Error:" in line]  # Node prints much after that
        output = " / ".join(one_line(line, 120) for line in (*errors[-1:], *lines[-3:]))
        how = f"exit {status}" if status >= 0 else f"signal {-status}"
        return f"the service `{one_line(self.command)}` died ({how}{output and ': '}{output})"

    def stop(self) -> None:
        if not self._process:
            return
        # Bubblewrap would kill its children at once, and a database needs time to shut down.
        processes = [each for each in self._processes() if not reaper.is_bubblewrap(each)]
        reaper.send(processes, signal.SIGTERM)
        deadline = clock() + _TERM_TIMEOUT
        while any(map(_is_alive, processes)) and clock() < deadline:
            time.sleep(_POLL_INTERVAL)
        reaper.kill(self._shell.env_marker, set(), self._process.pid)
        self._process.wait()
        self._process = None

    def _processes(self) -> list[psutil.Process]:
        session = self._process.pid if self._process else -1
        return reaper.find_marked(self._shell.env_marker, psutil.pids(), session)

    def _is_listening(self) -> bool:
        has_own_network = self._shell.sandbox.allowed_hosts
        return any(map(network.listens if has_own_network else _listens, self._processes()))


class Services:
    """One set serves both the agent and the checks in turn, since a port can be used only once."""

    def __init__(self, services: Sequence[_Service], warn: Warn, may_be_unwritten: bool) -> None:
        self._services, self._warn, self._may_be_unwritten = services, warn, may_be_unwritten
        self.unwritten = ""  # how one ended at its last start, if its program is not there yet
        self._shell: Shell | None = None

    @property
    def death(self) -> str:
        """How a service died, if one is down."""
        return next(filter(None, (service.death() for service in self._services)), "")

    def logging_to(self, directory: Path, shell: Shell) -> "AbstractContextManager[Services]":
        """Return a second set of the same services, whose output stays in this directory."""
        commands = [service.command for service in self._services]
        return open_services(
            commands, shell, lambda number: directory / str(number), lambda _text: None, False
        )

    def are_in(self, shell: Shell) -> bool:
        return self._shell is shell

    def run_in(self, shell: Shell, should_stop: Callable[[], Failure | None]) -> None:
        """Start them in order in this shell's work tree, but for those that run there already."""
        if not self.are_in(shell):
            self.stop()
        self._shell, self.unwritten = shell, ""
        for service in self._services:
            if death := service.death():
                self._warn(f"{death}; restarting it")
            if death or service.is_stopped:
                service.start(shell, should_stop)
            if self._may_be_unwritten and _IS_MISSING.search(death := service.death()):
                self.unwritten = self.unwritten or death
                service.stop()

    def stop(self) -> None:
        self._shell = None
        for service in reversed(self._services):
            service.stop()


@contextmanager
def open_services(
    commands: Sequence[str],
    shell: Shell,
    log: Callable[[int], Path],
    warn: Warn,
    may_be_unwritten: bool,
) -> Iterator[Services]:
    """Yield the services, not started yet. They end afterwards, or if this process is killed."""
    with ExitStack() as stack:
        services = []
        for number, command in enumerate(commands, 1):
            marker = stack.enter_context(reaper.watchdog(None))
            stack.enter_context(following(marker))
            service = _Service(command, replace(shell, env_marker=marker), partial(log, number))
            stack.callback(service.stop)
            services.append(service)
        yield Services(services, warn, may_be_unwritten)


def _listens(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(each.status == psutil.CONN_LISTEN for each in process.net_connections())
    return False


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False
