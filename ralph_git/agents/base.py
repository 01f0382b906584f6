"""What the loop needs of an agent CLI. An instance stands for one session and reads its output."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ralph_git.agents.sandbox import Home
from ralph_git.rounds import Fault, Usage
from ralph_git.text import one_line

Json = dict[str, Any]


@dataclass(frozen=True)
class Launch:
    scratch: Path  # this session's own directory
    model: str = ""
    arguments: tuple[str, ...] = ()
    command: str = ""  # --agent-cmd
    system: Path | None = None  # holds text for the system prompt
    guard: tuple[str, ...] = ()  # a program that refuses dangerous commands
    own_sandbox: bool = False
    dollars_left: float | None = None
    keep: bool = False  # a later round will resume this session, with the same scratch directory
    earlier: "Agent | None" = None  # the session that this one resumes


class Agent:
    name: ClassVar[str]
    package: ClassVar[str] = ""  # on npm
    login: ClassVar[str] = ""  # the cure for a failed one
    reports_cost: ClassVar[bool] = False
    hosted: ClassVar[bool] = True  # needs the network for its model
    max_system_bytes: ClassVar[int] = 0
    confines: ClassVar[str] = ""  # what its own sandbox covers

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.model = launch.model
        self.resumes = launch.earlier.session_id if launch.earlier else ""
        self.session_id: str = self.resumes
        self.on_disk: Growing = launch.earlier.on_disk if launch.earlier else Growing()
        self.total: Usage = launch.earlier.total if launch.earlier else Usage()
        self.message = ""
        self.usage: Usage | None = None
        self.fault: Fault | None = None
        self.stuck_on: Fault | None = None  # what it last said that it is retrying after
        self.finished = False  # it has said all that it will, even if it does not exit
        self.calls = 0
        self.commands: list[str] = []  # shell commands not yet looked at
        self.denials: list[str] = []

    @staticmethod
    def home() -> Home:
        return Home()

    def argv(self) -> list[str]:
        raise NotImplementedError

    def prepare(self) -> dict[str, str]:
        """Write what it needs into the scratch directory, and return its variables."""
        return {}

    def read(self, lines: bytes) -> Iterable[str]:
        """Take in standard output, and return what to show of it."""
        return [activity for event in json_lines(lines) for activity in self.on_event(event)]

    def on_event(self, event: Json) -> Iterable[str]:
        """Match on shapes and ignore the rest: these CLIs change weekly."""
        raise NotImplementedError

    def read_errors(self, lines: str) -> None:
        pass

    def poll(self) -> None:
        """Look for usage that the CLI writes to disk alone."""

    def fault_at_exit(self, status: int, last_words: str) -> Fault | None:
        """What went wrong, where no event said so."""
        if self.finished:
            return None
        return classify(last_words or f"{self.name} exited with status {status} and no result")

    def set_total(self, total: Usage) -> None:
        """For a CLI that, once resumed, reports the sum of all its rounds."""
        before, self.total = self.total, total
        fields = ("input", "cache_write", "output", "cache_read", "cost")
        since = {name: getattr(total, name) - getattr(before, name) for name in fields}
        self.usage = total if min(since.values()) < 0 else Usage(**since, price=total.price)

    def called(self, tool: object, arguments: object) -> str:
        self.calls += 1
        match arguments:
            case {"command": str(command)}:
                self.commands.append(command)
                return f"$ {command}"
            case {"file_path": str(what)} | {"filePath": str(what)} | {"pattern": str(what)}:
                return f"{tool} {what}"
        return str(tool)

    def option(self, flag: str, value: object) -> list[str]:
        return [flag, str(value)] if value else []

    def hooks(self, event: str, tool: str) -> Json:
        hook = {"type": "command", "command": shlex.join(self.launch.guard)}
        return {"hooks": {event: [{"matcher": tool, "hooks": [hook]}]}} if self.launch.guard else {}


def json_lines(lines: bytes) -> Iterator[Json]:
    for line in lines.split(b"\n"):
        try:
            if line.startswith(b"{"):
                yield json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue


class Growing:
    """A JSON Lines file that another program is writing."""

    def __init__(self) -> None:
        self._read: dict[Path, int] = {}

    def news(self, paths: Iterable[Path]) -> Iterator[Json]:
        for path in paths:
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                while (line := file.readline()).endswith(b"\n"):
                    self._read[path] = file.tell()
                    yield from json_lines(line)


def count(values: object, *path: str) -> int:
    return int(amount(values, *path))


def amount(values: object, *path: str) -> float:
    for key in path:
        values = values.get(key) if isinstance(values, dict) else None
    return values if isinstance(values, int | float) and 0 <= values < 1e15 else 0


def directory(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default)


_LOGIN = re.compile(
    r"\b401\b|unauthori[sz]ed|not logged in|please (run /|log ?in)|authenticat|auth method"
    r"|api[ _]key|environment variable|credit balance",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"\b429\b|too many requests|hit your .{0,30}limit|usage limit|rate.?limit|quota", re.IGNORECASE
)
_TRANSIENT = re.compile(
    r"\b5(0[0234]|29)\b|overloaded|high demand|disconnected|connection|ECONN|fetch failed"
    r"|timed out",
    re.IGNORECASE,
)


def classify(words: str, status: int = 0, until: float | None = None) -> Fault:
    """Only for what a CLI says of its own failure, never for the agent's work or its message."""
    words = one_line(words, 400)
    if re.search(r"(?i)disk quota|insufficient_quota|quota exceeded\. check your plan", words):
        return Fault("failed", words)  # waiting does not help
    if status == 429 or (not status and _LIMIT.search(words)):
        return Fault("limit", words, until)
    if status in (401, 403) or _LOGIN.search(words):
        return Fault("login", words)
    return Fault("transient" if status >= 500 or _TRANSIENT.search(words) else "failed", words)
