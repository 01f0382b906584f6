"""Running one check, and keeping what is worth reading of its output."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ralph_git.agents.process import Clock, Output, Shell, Tail
from ralph_git.agents.sandbox import Access
from ralph_git.rounds import Fault
from ralph_git.settings import Settings
from ralph_git.text import plain
from ralph_git.units import show_duration

_KEPT = 32_000  # bytes of each end; the log has all


class Cut(Exception):
    """The gate was stopped before it could say anything."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Ran(NamedTuple):
    trouble: str  # empty if it exited 0
    status: int
    output: str
    printed: str  # the end of standard output
    seconds: float


class Commands(NamedTuple):
    shell: Shell
    settings: Settings
    log: Callable[[], Path]
    brake: Callable[[], Fault | None]

    def run(self, command: str, *, merge_errors: bool = True, network: bool = False) -> Ran:
        capture, began = _Capture(), time.monotonic()
        timeout = self.settings.verify_timeout
        cut: Fault | None = None

        def should_stop(clock: Clock) -> Fault | None:
            nonlocal cut
            cut = self.brake() or (Fault("timeout", "") if clock.running > timeout else None)
            return cut

        access = Access(network=network or not self.settings.no_network)
        with self.log().open("ab") as log:
            log.write(f"$ {command}\n".encode())
            argv = ["sh", "-c", command]
            status = self.shell.run(
                argv, access, log, capture.add, should_stop, _VARIABLES, merge_errors=merge_errors
            )
        if cut and cut.kind != "timeout":
            raise Cut(cut)
        trouble = f"exit {status}" if status else ""
        trouble = f"timed out after {show_duration(timeout)}" if cut else trouble
        seconds = round(time.monotonic() - began, 3)
        return Ran(trouble, status, capture.text(), plain(str(capture.printed)), seconds)


# Python trusts bytecode whose source has the same size and second, as a swapped test file may.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1"}


class _Capture:
    def __init__(self) -> None:
        self._head, self._tail, self._size = b"", Tail(_KEPT), 0
        self.printed = Tail(4000)

    def add(self, output: Output) -> None:
        room = _KEPT - len(self._head)
        self._head += output.lines[:room]
        self._tail.add(output.lines[room:])
        self._size += len(output.lines)
        if not output.is_error:
            self.printed.add(output.lines)

    def text(self) -> str:
        gap = "\n[… cut …]\n" if self._size > 2 * _KEPT else ""
        return plain(f"{self._head.decode(errors='replace')}{gap}{self._tail}").strip()
