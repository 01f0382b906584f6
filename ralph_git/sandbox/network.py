"""A network namespace whose only way out is the proxy. Agent, checks and services share it."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ralph_git.errors import RalphError
from ralph_git.hosts import Host
from ralph_git.text import one_line

_HELPER = str(Path(__file__).with_name("network_helper.py"))
_LISTEN = "0A"  # a state in /proc/PID/net/tcp
_HTTP_PROXY = re.compile(r"(http://)?([^/]*@)?([\w.-]*|\[.*\])(:\d{1,5})?/?")
_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"


class Network(NamedTuple):
    enter: tuple[str, ...] = ()  # goes in front of a command
    variables: tuple[tuple[str, str], ...] = ()


@contextmanager
def open_network(allowed: Sequence[Host], on_refusal: Callable[[str], None]) -> Iterator[Network]:
    """The proxy runs in this process, and listens on sockets that were made in the namespace."""
    from ralph_git.sandbox.proxy import Proxy  # asyncio is slow to import

    proxies = _own_proxies()
    # Clients use no proxy for loopback, so such a port is forwarded.
    local = {host.port: host for host in allowed if host.is_localhost and host.port}
    with ExitStack() as stack:
        net, user, *listeners = _create_namespace([*local, 0])
        for descriptor in (net, user):
            stack.callback(os.close, descriptor)
        *forwarded, listener = (stack.enter_context(socket.socket(fileno=fd)) for fd in listeners)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        proxy = Proxy(allowed, on_refusal, proxies)
        with proxy.serving(listener, dict(zip(forwarded, local.values(), strict=True))):
            yield Network(_nsenter(net, user), _proxy_variables(url))


def listens(process: psutil.Process) -> bool:
    """Return whether a process listens on a port. psutil sees only our own namespace's."""
    directory = Path(f"/proc/{process.pid}")
    with suppress(OSError):
        own = {str(link.readlink()) for link in (directory / "fd").iterdir()}
        tables = "".join(table.read_text() for table in directory.glob("net/tcp*"))
        rows = map(str.split, tables.splitlines())
        return any(row[3] == _LISTEN and f"socket:[{row[9]}]" in own for row in rows)
    return False


def _own_proxies() -> dict[str, str]:
    from urllib.request import getproxies_environment  # slow to import

    proxies = getproxies_environment()
    for scheme in ("http", "https"):
        if not _HTTP_PROXY.fullmatch(proxies.get(scheme, "")):
            raise RalphError(
                f"--allow-host cannot use the proxy in {scheme.upper()}_PROXY.",
                "Give it as http://HOST:PORT, or unset it.",
            )
    return proxies


def _create_namespace(ports: list[int]) -> list[int]:
    """Return descriptors: of the network and user namespaces, and a listening socket per port."""
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            bwrap = ("bwrap", "--dev-bind", "/", "/", "--unshare-net")
            helper = subprocess.run(
                [*bwrap, *_low_ports(ports), sys.executable, "-IS", _HELPER, *map(str, ports)],
                stdin=theirs.fileno(),
                capture_output=True,
            )
        if helper.returncode:
            cause = one_line(helper.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            raise RalphError(
                f"--allow-host cannot set up its network ({cause}).",
                "It needs a machine that allows network namespaces.",
            )
        descriptors = socket.recv_fds(ours, 1, len(ports) + 2)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def _low_ports(ports: list[int]) -> tuple[str, ...]:
    return ("--cap-add", "CAP_NET_BIND_SERVICE") if any(0 < port < 1024 for port in ports) else ()


def _nsenter(net: int, user: int) -> tuple[str, ...]:
    """Return the command that joins the namespaces. For root there is no new user namespace."""
    files = f"/proc/{os.getpid()}/fd"
    is_ours = os.path.samestat(os.fstat(user), Path("/proc/self/ns/user").stat())
    as_user = () if is_ours else (f"--user={files}/{user}", "--preserve-credentials")
    return ("nsenter", *as_user, f"--net={files}/{net}", "--")


def _proxy_variables(url: str) -> tuple[tuple[str, str], ...]:
    values = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": _LOOPBACK}
    upper = {name.upper(): value for name, value in values.items()}
    return (*values.items(), *upper.items(), ("NODE_USE_ENV_PROXY", "1"))
