"""The base of all adapters, and helpers for the CLIs that print JSON lines."""

import json
import os
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ralph_git.agents.failures import classify
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import AgentPaths

Json = dict[str, Any]


@dataclass(frozen=True)
class SessionOptions:
    scratch: Path  # this session's own directory
    model: str = ""
    arguments: tuple[str, ...] = ()
    command: str = ""  # --agent-cmd
    system_prompt: Path | None = None
    guard: tuple[str, ...] = ()  # a program that refuses dangerous commands
    own_sandbox: bool = False
    dollars_left: float | None = None
    keep: bool = False  # a later round will resume this session, with the same scratch directory
    resumed: "Adapter | None" = None  # the session that this one resumes


class Adapter:
    """Builds the command line for one session of an agent CLI, and parses its output."""

    name: ClassVar[str]
    package: ClassVar[str] = ""  # on npm
    login_hint: ClassVar[str] = ""  # the fix for a failed login
    reports_cost: ClassVar[bool] = False
    needs_network: ClassVar[bool] = True
    max_system_bytes: ClassVar[int] = 0
    own_sandbox_covers: ClassVar[str] = ""  # what its built-in sandbox confines, if it has one

    def __init__(self, options: SessionOptions) -> None:
        self.options = options
        self.model = options.model
        resumed = options.resumed
        self.resume_id = resumed.session_id if resumed else ""
        self.session_id: str = self.resume_id
        self.session_file: JsonlReader = resumed.session_file if resumed else JsonlReader()
        self.total: Usage = resumed.total if resumed else Usage()
        self.message = ""
        self.usage: Usage | None = None
        self.failure: Failure | None = None
        self.retry_cause: Failure | None = None  # set while the CLI retries by itself
        self.finished = False  # it has given its result, even if it has not exited
        self.tool_calls = 0
        self.pending_commands: list[str] = []  # shell commands that are still to be checked
        self.denials: list[str] = []

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths()

    def argv(self) -> list[str]:
        raise NotImplementedError

    def prepare(self) -> dict[str, str]:
        """Write any files that the session needs, and return its environment variables."""
        return {}

    def read(self, lines: bytes) -> Iterable[str]:
        """Parse some standard output, and return the lines to show."""
        return [activity for event in json_lines(lines) for activity in self.on_event(event)]

    def on_event(self, event: Json) -> Iterable[str]:
        """Handle one event, and return the lines to show. Unknown events must be ignored."""
        raise NotImplementedError

    def read_stderr(self, lines: str) -> None:
        pass

    def poll(self) -> None:
        """Read usage that the CLI writes only to disk."""

    def failure_at_exit(self, status: int, last_error_line: str) -> Failure | None:
        """Return the failure that the exit shows, if no event has reported one."""
        if self.finished:
            return None
        return classify(last_error_line or f"{self.name} exited with status {status} and no result")

    def set_total(self, total: Usage) -> None:
        """Set the usage from a total that, in a resumed session, includes earlier rounds."""
        previous, self.total = self.total, total
        fields = ("input", "cache_write", "output", "cache_read", "cost")
        since = {name: getattr(total, name) - getattr(previous, name) for name in fields}
        self.usage = total if min(since.values()) < 0 else Usage(**since, price=total.price)

    def record_call(self, tool: object, arguments: object) -> str:
        self.tool_calls += 1
        match arguments:
            case {"command": str(command)}:
                self.pending_commands.append(command)
                return f"$ {command}"
            case {"file_path": str(what)} | {"filePath": str(what)} | {"pattern": str(what)}:
                return f"{tool} {what}"
        return str(tool)

    def option_if_set(self, name: str, value: object) -> list[str]:
        return [name, str(value)] if value else []

    def guard_hook_settings(self, event: str, tool: str) -> Json:
        if not self.options.guard:
            return {}
        hook = {"type": "command", "command": shlex.join(self.options.guard)}
        return {"hooks": {event: [{"matcher": tool, "hooks": [hook]}]}}


def json_lines(lines: bytes) -> Iterator[Json]:
    for line in lines.split(b"\n"):
        try:
            if line.startswith(b"{"):
                yield json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue


class JsonlReader:
    """Reads the new lines of JSON Lines files that another program is appending to."""

    def __init__(self) -> None:
        self._offsets: dict[Path, int] = {}

    def read_new(self, paths: Iterable[Path]) -> Iterator[Json]:
        for path in paths:
            with path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                while (line := file.readline()).endswith(b"\n"):
                    self._offsets[path] = file.tell()
                    yield from json_lines(line)


def int_at(values: object, *path: str) -> int:
    return int(number_at(values, *path))


def number_at(values: object, *path: str) -> float:
    """Return the number at a path in nested objects, or 0 if there is no plausible one."""
    for key in path:
        values = values.get(key) if isinstance(values, dict) else None
    return values if isinstance(values, int | float) and 0 <= values < 1e15 else 0


def env_directory(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)
