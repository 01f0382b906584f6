"""Telling what the sandbox denied a command, and naming the flag that allows it."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ralph_git.hosts import Host
from ralph_git.sandbox import error_output, mounts
from ralph_git.sandbox.credentials import Credentials, runtime_directory
from ralph_git.text import one_line

_SHARED_IN_HOME = ("", ".config", ".local", ".local/share", ".local/state")
_SHARED = tuple(map(Path, ("/etc", "/opt", "/run", "/usr", "/var", "/var/lib", "/var/log")))
# What a person should know before they follow the advice.
_HANDS_OVER = ", which gives the agent those credentials"
_LEAVES = ", which lets programs leave the sandbox"
_CHANGES = ", if the agent may change what is there"
_UNEXPLAINED_WRITE = (
    "The sandbox refused a write. No flag opens git's files or the agent's settings; for any other "
    "file, give its directory to --writable."
)


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """What one command could access. All paths are real ones."""

    top: Path
    open_paths: Sequence[Path]  # what is read-only below these is so on purpose
    secrets: Sequence[Path]
    hidden_by_user: Sequence[Path]
    temporary: Sequence[Path]  # empty, but for `shown_temporary`
    shown_temporary: Sequence[Path]
    credentials: Sequence[Credentials]  # withheld, but for `passed_variables`
    passed_variables: Sequence[str]
    is_agent_cli: bool  # which fails to write its own settings even when all is well
    has_network: bool
    allowed_hosts: Sequence[Host]

    def causes(self, output: str) -> list[str]:
        causes = [
            *self.failed_writes(output),
            *filter(None, map(self._why_missing, error_output.paths_not_found(output, self.top))),
            *self._missing_credentials(output),
            *self._failed_connections(output),
        ]
        is_write = not (causes or self.is_agent_cli) and error_output.READ_ONLY.search(output)
        return [_UNEXPLAINED_WRITE] if is_write else causes

    def failed_writes(self, output: str) -> Iterator[str]:
        for path, needs_directory in error_output.failed_writes(output, self.top):
            if needs_directory and mounts.exists(path.parent):
                if not mounts.is_below(path.parent, self.open_paths):
                    yield _allow_writing(path.parent)
            elif not mounts.is_below(path, self.open_paths):
                yield _allow_writing(_directory_to_open(path))

    def hidden_keyring(self) -> Iterator[str]:
        bus = runtime_directory() / "bus"
        if mounts.exists(bus) and not mounts.is_below(bus, self.open_paths):
            yield (
                "The sandbox hides the system keyring. If the login is there, give a key in a "
                f"variable, or allow it{_LEAVES}: --writable {bus}"
            )

    def _why_missing(self, path: Path) -> str:
        if place := next(filter(path.is_relative_to, self.hidden_by_user), None):
            return f"The sandbox hides {_quoted(place)}. To allow it, drop that --hide."
        secret = next(filter(path.is_relative_to, self.secrets), None)
        # Opening a directory above a secret does not show the secret.
        shown = (each for each in self.open_paths if not secret or each.is_relative_to(secret))
        if mounts.is_below(path, shown) or path.parent in _program_directories():
            return ""
        if secret:
            risk = _LEAVES if path.is_socket() else _HANDS_OVER
            return _allow_reading(path if secret == runtime_directory() else secret, risk)
        is_ours = any(part.startswith("ralph-") for part in path.parts)
        is_shown = is_ours or mounts.is_below(path, self.shown_temporary)
        is_temporary = mounts.is_below(path.parent, self.temporary)
        return _allow_reading(path) if is_temporary and not is_shown else ""

    def _missing_credentials(self, output: str) -> Iterator[str]:
        lines = error_output.not_found_lines(output)
        for credentials in self.credentials:
            is_missed = re.search(credentials.errors, output)
            for name in set(credentials.set_variables()).difference(self.passed_variables):
                if is_missed or re.search(rf"\b{name}\b", lines):
                    fix = f"To allow it{_HANDS_OVER}: --pass-env {name}"
                    yield f"The sandbox withholds {name}. {fix}"
            if is_missed and (files := list(filter(mounts.exists, credentials.files()))):
                yield _allow_reading(files[0], _HANDS_OVER)

    def _failed_connections(self, output: str) -> Iterator[str]:
        """Explain connections that never came to the proxy."""
        is_unreachable = error_output.NO_NETWORK.search(output)
        if not self.has_network:
            if is_unreachable:
                yield "A command needed the network. To allow that, drop --no-network."
        elif self.allowed_hosts:
            if is_unreachable:
                yield (
                    "The sandbox refused a direct connection. With --allow-host, a program has to "
                    "use the proxy in HTTPS_PROXY."
                )
            forwarded = {host.port for host in self.allowed_hosts if host.is_localhost}
            ports = error_output.refused_local_ports(output) - forwarded
            yield from (allow_host(Host("localhost", port)) for port in _listened_on(ports))


def allow_host(host: Host, reason: str = "") -> str:
    return f"The sandbox refused the host {host}{reason}. To allow it: --allow-host {host}"


def _listened_on(ports: set[int]) -> list[int]:
    with suppress(psutil.Error):
        sockets = psutil.net_connections("tcp") if ports else []
        return sorted(ports & {s.laddr[1] for s in sockets if s.laddr and s.status == "LISTEN"})
    return []


def _program_directories() -> list[Path]:
    return [mounts.real(Path(entry)) for entry in os.get_exec_path()]


def _allow_writing(place: Path) -> str:
    how = ("" if mounts.exists(place) else " once you have created it") + _risk_of_writing(place)
    name = _quoted(place)
    return f"The sandbox keeps {name} read-only. To allow it{how}: --writable {name}"


def _risk_of_writing(place: Path) -> str:
    if place in _shared_directories():
        return _LEAVES  # by a shell's start-up file, for example
    is_settings = place.is_file() or not place.is_relative_to(mounts.real(Path.home()))
    has_programs = any(each.is_relative_to(place) for each in _program_directories())
    return _CHANGES if is_settings or has_programs else ""


def _shared_directories() -> set[Path]:
    home = mounts.real(Path.home())
    return {*home.parents, *(home / name for name in _SHARED_IN_HOME), *_SHARED}


def _directory_to_open(path: Path) -> Path:
    """Return the directory that has the path, unless many programs share that one."""
    shared = _shared_directories()
    existing = next(filter(mounts.exists, path.parents), path)
    below = next((each for each in (*path.parents[::-1], path) if each not in shared), path)
    return below if existing in shared else existing


def _allow_reading(path: Path, risk: str = "") -> str:
    return f"The sandbox hides {_quoted(path)}. To allow it{risk}: --writable {_quoted(path)}"


def _quoted(path: Path) -> str:
    return shlex.quote(one_line(str(path), 500))
