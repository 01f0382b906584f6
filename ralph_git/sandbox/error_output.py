"""Finding in a command's output the paths and ports that it could not use."""

import re
import shutil
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ralph_git.sandbox import mounts

_MAX_MATCHES = 200
READ_ONLY = re.compile(r"""(?<!['"])read-only file system""", re.IGNORECASE)  # unless quoted
NO_NETWORK = re.compile(
    r"network is unreachable|ENETUNREACH|EAI_AGAIN|could not resolve host|UnknownHostException"
    r"|failure in name resolution",
    re.IGNORECASE,
)
_HOME = r"~|\$HOME|\$\{HOME\}"
_START = rf"(?:{_HOME}|\.\.)?/"
_PATH = re.compile(
    rf"""['"`‘]({_START}[^'"`’\n\0]{{1,500}})['"`’]"""
    rf"""|(?:(?<![\w.:/~}}])|(?<=unix://))({_START}[^\s:'"`’,;()\0]{{1,500}})"""
)
_MISSING = re.compile(
    r"no such|not (found|set|exist|defined)|(cannot|can.t|could not|failed to) (open|read|connect)"
    r"|ENOENT|missing|required|must|unbound|undefined|KeyError|\bset\b",
    re.IGNORECASE,
)
_MISSING_PROGRAM = re.compile(
    r"execvp ([\w.+-]+):|\b([\w.+-]{1,80})['’]?: (?:(?:command )?not found|No such)"
)
_TEMPORARY_OR_LOCK = re.compile(r"\b(temporary|lock)\b|/\.?tmp[\w.]{6,}|\.tmp\b", re.IGNORECASE)
_REFUSED = re.compile("refused|connect", re.IGNORECASE)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)[^\d\n]{1,20}(\d{2,5})\b")


class FailedWrite(NamedTuple):
    path: Path
    needs_directory: bool  # for a temporary or lock file, which cannot be allowed by its name


def failed_writes(output: str, top: Path) -> Iterator[FailedWrite]:
    output = output.replace("\\n", "\n").replace('\\"', '"')  # an agent's output is JSON
    for error in islice(READ_ONLY.finditer(output), _MAX_MATCHES):
        before = output[max(error.start() - 1000, 0) : error.start()].split("\n")
        after = output[error.end() : error.end() + 600].partition("\n")[0]
        earlier = before[-4:-1] if "Caused by" in "".join(before[-2:]) else []  # as cargo writes it
        for line in (f"{before[-1]} {after}", *reversed(earlier)):
            if paths := _paths_in(line, top):
                yield FailedWrite(paths[-1], _is_temporary_or_lock(paths[-1], line))
                break


def not_found_lines(output: str) -> str:
    """Return the command, which is the first line, and the lines that report something missing."""
    first, *others = output.split("\n")
    return "\n".join([first, *filter(_MISSING.search, others)][:_MAX_MATCHES])


def paths_not_found(output: str, top: Path) -> list[Path]:
    """Return the paths and programs that a command could not find, though this machine has them."""
    lines = not_found_lines(output)
    programs = {first or second for first, second in _MISSING_PROGRAM.findall(lines)}
    found = (mounts.real(Path(path)) for path in map(shutil.which, programs) if path)
    return list(filter(mounts.exists, (*_paths_in(lines, top), *found)))


def refused_local_ports(output: str) -> set[int]:
    command, *others = output.split("\n")
    refusals = list(filter(_REFUSED.search, others))
    lines = [command, *refusals] if refusals else []
    return set(map(int, _LOCAL_PORT.findall("\n".join(lines))))


def _is_temporary_or_lock(path: Path, error: str) -> bool:
    """Go by the error's words and the file's name, not by the names of its directories."""
    return bool(_TEMPORARY_OR_LOCK.search(error.replace(str(path.parent), "")))


def _paths_in(text: str, top: Path) -> list[Path]:
    names = dict.fromkeys(quoted or bare for quoted, bare in _PATH.findall(text))
    expanded = (re.sub(f"^({_HOME})", lambda _: str(Path.home()), name) for name in names)
    return [mounts.real(top / name) for name in expanded]
