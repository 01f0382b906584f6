"""Finding in a command's output what the sandbox denied it, and naming the flag that allows it."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ralph_git.sandbox import mounts
from ralph_git.sandbox.credentials import Credentials, runtime_directory
from ralph_git.text import one_line

_MAX_MATCHES = 200
_SHARED_IN_HOME = ("", ".config", ".local", ".local/share", ".local/state")
_SHARED = tuple(map(Path, ("/etc", "/opt", "/run", "/usr", "/var", "/var/lib", "/var/log")))
# What a person should know before they follow the advice.
_HANDS_OVER = ", which gives the agent those credentials"
_LEAVES = ", which lets programs leave the sandbox"
_CHANGES = ", if the agent may change what is there"
_READ_ONLY = re.compile(r"""(?<!['"])read-only file system""", re.IGNORECASE)  # unless quoted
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
_MISSING = re.compile(
    r"no such|not (found|set|exist|defined)|(cannot|can.t|could not|failed to) (open|read|connect)"
    r"|ENOENT|missing|required|must|unbound|undefined|KeyError|\bset\b",
    re.IGNORECASE,
)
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


def unexplained_write(output: str) -> Iterator[str]:
    if _READ_ONLY.search(output):
        yield (
            "The sandbox refused a write. No flag opens git's files or the agent's settings; for "
            "any other file, give its directory to --writable."
        )


def missed_paths(output: str, top: Path) -> list[Path]:
    """Return the paths and programs that a command could not find, though this machine has them."""
    lines = _lines_that_miss_something(output)
    programs = {first or second for first, second in _MISSING_PROGRAM.findall(lines)}
    found = (mounts.real(Path(path)) for path in map(shutil.which, programs) if path)
    return list(filter(mounts.exists, (*_paths_in(lines, top), *found)))


def hidden_paths(missed: Sequence[Path], hidden: Sequence[Path]) -> Iterator[str]:
    on_path = [mounts.real(Path(entry)) for entry in os.get_exec_path()]  # these stay visible
    for path in (path for path in missed if path.parent not in on_path):
        if place := next(filter(path.is_relative_to, hidden), None):
            risk = _LEAVES if path.is_socket() else _HANDS_OVER
            yield allow_reading(path if place == runtime_directory() else place, risk)


def hidden_by_user(missed: Sequence[Path], hidden: Sequence[Path]) -> Iterator[str]:
    for place in hidden:
        if any(path.is_relative_to(place) for path in missed):
            yield f"The sandbox hides {_quoted(place)}. To allow it, drop that --hide."


def missing_credentials(
    output: str, hidden: Sequence[Credentials], passed: Sequence[str]
) -> Iterator[str]:
    lines = _lines_that_miss_something(output)
    for credentials in hidden:
        is_missed = re.search(credentials.errors, output)
        for name in credentials.set_variables():
            if name not in passed and (is_missed or re.search(rf"\b{name}\b", lines)):
                yield f"The sandbox withholds {name}. To allow it{_HANDS_OVER}: --pass-env {name}"
        if is_missed and (files := list(filter(mounts.exists, credentials.files()))):
            yield allow_reading(files[0], _HANDS_OVER)


def hidden_keyring(writable: Sequence[Path]) -> Iterator[str]:
    if mounts.exists(bus := runtime_directory() / "bus") and not mounts.is_below(bus, writable):
        yield (
            "The sandbox hides the system keyring. If the login is there, give a key in a "
            f"variable, or allow it{_LEAVES}: --writable {bus}"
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
    command = output.partition("\n")[0] if refused else ""
    if ports := set(map(int, _LOCAL_PORT.findall(f"{command}\n{refused}"))).difference(forwarded):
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


def _lines_that_miss_something(output: str) -> str:
    """The first line counts too: it is the command, or the agent's error."""
    first, *others = output.split("\n")
    return "\n".join([first, *filter(_MISSING.search, others)][:_MAX_MATCHES])


def _allow_writing(path: Path) -> str:
    place = _directory_to_open(path)
    home, on_path = mounts.real(Path.home()), map(Path, os.get_exec_path())
    is_settings = place.is_file() or not place.is_relative_to(home)
    is_risky = is_settings or any(entry.is_relative_to(place) for entry in on_path)
    how = ("" if mounts.exists(place) else " once you have created it") + _CHANGES * is_risky
    name = _quoted(place)
    return f"The sandbox keeps {name} read-only. To allow it{how}: --writable {name}"


def _directory_to_open(path: Path) -> Path:
    """Return the directory that has the path, unless many programs share that one."""
    home = mounts.real(Path.home())
    shared = {*home.parents, *(home / name for name in _SHARED_IN_HOME), *_SHARED}
    existing = next(filter(mounts.exists, path.parents), path)
    below = next((each for each in (*path.parents[::-1], path) if each not in shared), path)
    return below if existing in shared else existing


def allow_reading(path: Path, risk: str = "") -> str:
    return f"The sandbox hides {_quoted(path)}. To allow it{risk}: --writable {_quoted(path)}"


def _quoted(path: Path) -> str:
    return shlex.quote(one_line(str(path), 500))
