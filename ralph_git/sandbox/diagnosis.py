"""Finding in a command's output what the sandbox denied it, and naming the flag that allows it."""

import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ralph_git.sandbox import mounts
from ralph_git.sandbox.credentials import Credentials, runtime_directory
from ralph_git.text import one_line

_MAX_MATCHES = 200
_READ_ONLY = re.compile(r"read-only file system", re.IGNORECASE)
_START = r"(?:~|\$HOME|\$\{HOME\}|\.\.)?/"
_PATH = re.compile(
    rf"""['"`‘]({_START}[^'"`’\n\0]{{1,500}})['"`’]"""
    rf"""|(?:(?<![\w.:/~}}])|(?<=unix://)|(?<=path=))({_START}[^\s:'"`’,;()\0]{{1,500}})"""
)
_NO_NETWORK = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|could not resolve host|UnknownHostException"
    r"|failure in name resolution",
    re.IGNORECASE,
)
_NOT_FOUND = re.compile(r"no such file|not found|cannot open|ENOENT", re.IGNORECASE)
_MISSING_PROGRAM = re.compile(
    r"execvp ([\w.+-]+):|\b([\w.+-]{1,80})['’]?: (?:(?:command )?not found|No such)"
)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)[^\d\n]{1,20}(\d{2,5})\b")


def failed_writes(output: str, denied_anyway: Sequence[Path], top: Path) -> Iterator[str]:
    output = output.replace("\\n", "\n").replace('\\"', '"')  # an agent's output is JSON
    for _, error in zip(range(_MAX_MATCHES), _READ_ONLY.finditer(output), strict=False):
        before = output[max(error.start() - 1000, 0) : error.start()].split("\n")
        after = output[error.end() : error.end() + 600].partition("\n")[0]
        lines = (f"{before[-1]} {after}", *reversed(before[-4:-1]))  # cargo names it earlier
        path = next((paths[-1] for line in lines if (paths := _paths_in(line, top))), None)
        if path and not mounts.is_below(path, denied_anyway):
            yield _allow_writing(path)


def with_missing_programs(output: str) -> str:
    """Add where the programs that were not found are, if this machine has them."""
    names = {first or second for first, second in _MISSING_PROGRAM.findall(output)}
    return output + "".join(f"\n'{path}': not found" for path in map(shutil.which, names) if path)


def hidden_temporary_files(
    output: str, is_hidden: Callable[[Path], bool], top: Path
) -> Iterator[str]:
    missing = "\n".join(filter(_NOT_FOUND.search, output.split("\n")))
    for path in filter(mounts.exists, filter(is_hidden, _paths_in(missing, top))):
        yield _allow_reading(path)


def hidden_paths(output: str, hidden: Sequence[Path], top: Path) -> Iterator[str]:
    for path in _paths_in(output, top):
        place = next(filter(path.is_relative_to, hidden), None)
        if place and mounts.exists(path):
            yield _allow_reading(path if place == runtime_directory() else place)


def hidden_by_user(output: str, hidden: Sequence[Path], top: Path) -> Iterator[str]:
    paths = [path for path in _paths_in(output, top) if mounts.exists(path)]
    for place in hidden:
        if any(path.is_relative_to(place) for path in paths):
            yield f"The sandbox hides {_quoted(place)}. To allow it, drop that --hide."


def missing_credentials(
    output: str, hidden: Sequence[Credentials], passed: Sequence[str]
) -> Iterator[str]:
    for credentials in hidden:
        is_missed = re.search(credentials.errors, output)
        for name in credentials.set_variables():
            if name not in passed and (is_missed or re.search(rf"\b{name}\b", output)):
                yield f"The sandbox withholds {name}. To allow it: --pass-env {name}"
        if is_missed and (files := list(filter(mounts.exists, credentials.files()))):
            yield _allow_reading(files[0])


def hidden_keyring(writable: Sequence[Path]) -> Iterator[str]:
    if mounts.exists(bus := runtime_directory() / "bus") and not mounts.is_below(bus, writable):
        yield (
            "The sandbox hides the system keyring. If the login is there, give a key in a "
            f"variable, or allow it: --writable {bus}, which lets programs leave the sandbox."
        )


def no_network(output: str) -> Iterator[str]:
    if _NO_NETWORK.search(output):
        yield "A command needed the network. To allow that, drop --no-network."


def direct_connections(output: str, forwarded: Sequence[int]) -> Iterator[str]:
    """Explain connections that never came to the proxy."""
    if _NO_NETWORK.search(output):
        yield (
            "The sandbox refused a direct connection. With --allow-host, a program has to use the "
            "proxy in HTTPS_PROXY."
        )
    refused = "\n".join(line for line in output.split("\n") if re.search("(?i)refused|conne", line))
    if ports := set(map(int, _LOCAL_PORT.findall(refused))).difference(forwarded):
        for port in sorted(ports & _listening_ports()):
            host = f"localhost:{port}"
            yield f"The sandbox refused the host {host}. To allow it: --allow-host {host}"


def _listening_ports() -> set[int]:
    with suppress(psutil.Error):
        sockets = psutil.net_connections("tcp")
        return {each.laddr[1] for each in sockets if each.laddr and each.status == "LISTEN"}
    return set()


def _paths_in(text: str, top: Path) -> list[Path]:
    names = dict.fromkeys(quoted or bare for quoted, bare in _PATH.findall(text))
    home = str(Path.home())
    expanded = (re.sub(r"^(~|\$HOME|\$\{HOME\})", lambda _: home, name) for name in names)
    return [mounts.real(top / name) for name in expanded]


def _allow_writing(path: Path) -> str:
    """Name the directory that has the path, unless that one has much else."""
    home = mounts.real(Path.home())
    shared = (*home.parents, home, home / ".config", *(home / ".local/share/_").parents)
    is_shared = (*shared, home / ".local/state").__contains__
    outermost = next((each for each in (*path.parents[::-1], path) if not is_shared(each)), path)
    existing = next(filter(mounts.exists, path.parents), path)
    place = outermost if is_shared(existing) else existing
    create = "" if mounts.exists(place) else ", create it, and give"
    flag = f"--writable {_quoted(place)}"
    return f"The sandbox keeps {_quoted(place)} read-only. To allow it{create}: {flag}"


def _allow_reading(path: Path) -> str:
    return f"The sandbox hides {_quoted(path)}. To allow it: --writable {_quoted(path)}"


def _quoted(path: Path) -> str:
    return shlex.quote(one_line(str(path), 500))
