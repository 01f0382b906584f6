"""Noticing that a check connects to a server that the person runs from their checkout."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

from ralph_git.text import one_line

_INTERVAL = 1.0  # seconds; the kernel lists a closed connection for a minute, with no owner
_MAX_IDLE = 10.0  # seconds
# Unlike a database that was started there, these run the project's code.
_RUNS_CODE = re.compile(r"/(node|bun|deno|python|ruby|java|php|dotnet|beam)[^/]*$|/go-build")

Result = TypeVar("Result")


class _Socket(NamedTuple):
    port: int
    peer: int  # the port at the other end, or 0 if it listens
    pid: int | None


class _Server(NamedTuple):
    process: psutil.Process
    name: str


def with_servers_reached(checkout: Path, check: Callable[[], Result]) -> tuple[Result, list[str]]:
    """Run a check, and name the person's servers to which it connects.

    A short connection could be anyone's. So it has to come again with the check, and not without.
    One that is reset leaves only a count behind, and is put down to a server that was busy.
    """
    started = time.monotonic()
    with _watching(checkout) as first:
        result = check()
    if not first:
        return result, []
    seconds = time.monotonic() - started
    with _watching(checkout) as second:
        check()
    with _watching(checkout) as idle:
        time.sleep(min(seconds, _MAX_IDLE) if second else 0)
    return result, sorted((first & second) - idle)


@contextmanager
def _watching(checkout: Path) -> Iterator[set[str]]:
    """Yield a set that afterwards names the servers with a new connection that may be ours."""
    before, reached = _local_sockets(), set[str]()
    if not (servers := _servers(checkout, before)):
        yield reached
        return
    seen: set[tuple[int, int]] = set()  # both ports, in both orders: either end may be listed
    of_others = {each.port for each in before} | {each.peer for each in before}
    has_ended, resets = threading.Event(), _resets()
    traffic = {server: _traffic(server.process) for server in servers.values()}

    def look() -> None:
        for port, peer, pid in _local_sockets():
            seen.update([(port, peer), (peer, port)])
            if peer in servers and pid and not _is_ours(pid):  # such as their browser
                of_others.add(port)

    def keep_looking() -> None:
        while not has_ended.wait(_INTERVAL):
            look()

    thread = threading.Thread(target=keep_looking)
    thread.start()
    try:
        yield reached
    finally:
        has_ended.set()
        thread.join()
    look()
    ports = {port for port, client in seen if client not in of_others}
    reached.update(servers[port].name for port in ports & servers.keys())
    if _resets() > resets:
        reached.update(each.name for each in traffic if _traffic(each.process) > traffic[each])


def _traffic(server: psutil.Process) -> int:
    """Count the bytes that a server and its workers have read and written, as to a log."""
    total = 0
    with suppress(psutil.Error):
        for process in (server, *server.children(recursive=True)):
            counters = process.io_counters()
            total += counters.read_chars + counters.write_chars
    return total


def _resets() -> int:
    """Count the connections that have ended abruptly, as when an answer is left unread."""
    with suppress(OSError, ValueError, KeyError):
        lines = Path("/proc/net/snmp").read_text().splitlines()
        names, values = (line.split() for line in lines if line.startswith("Tcp:"))
        return int(dict(zip(names, values, strict=True))["EstabResets"])
    return 0


def _local_sockets() -> list[_Socket]:
    """List those that listen, or have both ends on this machine."""
    found = []
    with suppress(psutil.AccessDenied):  # on a Mac, only root may list them
        for each in psutil.net_connections("tcp"):
            if each.laddr and (not each.raddr or each.raddr.ip == each.laddr.ip):
                found.append(
                    _Socket(each.laddr.port, each.raddr.port if each.raddr else 0, each.pid)
                )
    return found


def _servers(checkout: Path, sockets: list[_Socket]) -> dict[int, _Server]:
    """Return the person's servers, by port."""
    found = {}
    for port, peer, pid in sockets:
        with suppress(psutil.Error, OSError):
            if pid and not peer and _serves(checkout, process := psutil.Process(pid)):
                command = one_line(" ".join(process.cmdline()), 80)
                found[port] = _Server(process, f"`{command}` on port {port}")
    return found


def _serves(checkout: Path, process: psutil.Process) -> bool:
    directory, program = Path(process.cwd()), process.exe()
    if not directory.is_relative_to(checkout) or _is_ours(process.pid):
        return False
    if not directory.samefile(f"/proc/{process.pid}/cwd"):  # a private tree in another run's mount
        return False
    return bool(_RUNS_CODE.search(program)) or Path(program).is_relative_to(checkout)


def _is_ours(pid: int) -> bool:
    with suppress(psutil.Error):
        return any(parent.pid == os.getpid() for parent in psutil.Process(pid).parents())
    return True  # it has just ended, as a check's processes do
