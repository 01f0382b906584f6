"""The base of all adapters: one session's command line, and the state that its output shows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from ralph_git.agents.cli_settings import AgentConfig
from ralph_git.agents.failures import classify
from ralph_git.agents.providers import Provider
from ralph_git.agents.stream import Json, JsonlReader, json_lines
from ralph_git.agents.tokens import TokenCount
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.policy import AgentPaths
from ralph_git.sandbox.suspend import clock

_REPORT_TAG = re.compile(r"</(promise|blocked|summary|reflection|decision|plan|veto)>")


@dataclass(frozen=True)
class SessionOptions:
    scratch: Path  # this session's own directory
    directory: Path = Path()  # where it runs
    model: str = ""
    arguments: tuple[str, ...] = ()
    command: str = ""  # --agent-cmd
    system_prompt: Path | None = None
    guard: str = ""  # a shell command that refuses dangerous commands
    dangerous_commands: tuple[str, ...] = ()
    sandbox: Literal["ours", "own", "none"] = "none"  # "ours" is bubblewrap
    top: Path = Path()  # of the work tree
    writable: tuple[Path, ...] = ()  # each --writable
    read_only: bool = False
    dollars_left: float | None = None
    keep: bool = False  # a later round will resume this session, with the same scratch directory
    resumed: "Adapter | None" = None  # the session that this one resumes


class Retrying(NamedTuple):
    """The CLI is repeating a request by itself."""

    cause: Failure
    since: float
    seconds: float  # from its first try until the next one, as of its latest notice


class Adapter:
    """Builds the command line for one session of an agent CLI, and parses its output."""

    name: ClassVar[str]
    package: ClassVar[str] = ""  # on npm
    login_hint: ClassVar[str] = ""  # the fix for a failed login
    key_variables: ClassVar[tuple[str, ...]] = ()  # each takes the place of a login
    may_use_keyring: ClassVar[bool] = False
    reports_cost: ClassVar[bool] = False
    reports_on_interrupt: ClassVar[bool] = False  # SIGINT makes it print its totals
    needs_network: ClassVar[bool] = True
    max_system_bytes: ClassVar[int] = 0
    renews_system_prompt: ClassVar[bool] = True  # when it resumes a session
    own_sandbox_covers: ClassVar[str] = ""  # what its built-in sandbox confines, if it has one
    own_sandbox_probe: ClassVar[tuple[str, ...]] = ()  # a command that fails if that cannot work

    def __init__(self, options: SessionOptions) -> None:
        self.options = options
        self.model = options.model
        resumed = options.resumed
        self.resume_id = resumed.session_id if resumed else ""
        self.session_id: str = self.resume_id
        self.session_file: JsonlReader = resumed.session_file if resumed else JsonlReader()
        self.tokens: TokenCount = resumed.tokens.resumed() if resumed else TokenCount()
        self.message = ""
        self.failure: Failure | None = None
        self.retrying: Retrying | None = None
        self.has_events = False
        self.finished = False  # it has given a result, and has not begun another turn
        self.background: set[Literal["command", "agent"]] = set()  # what may begin another
        self.tool_calls = 0
        self.pending_commands: list[str] = []  # shell commands that are still to be checked
        self.denials: list[str] = []

    @staticmethod
    def paths() -> AgentPaths:
        return AgentPaths()

    @staticmethod
    def provider(config: AgentConfig) -> Provider:
        """Return where the model is, going by the CLI's variables, settings and arguments."""
        raise NotImplementedError

    def argv(self) -> list[str]:
        raise NotImplementedError

    def prepare(self) -> dict[str, str]:
        """Write any files that the session needs, and return its environment variables."""
        return {}

    def clean_up(self) -> None:
        """Remove what the session left outside its scratch directory."""

    def read(self, lines: bytes) -> Iterable[str]:
        """Parse some standard output, and return the lines to show."""
        events = list(json_lines(lines))
        self.has_events |= bool(events)
        return [activity for event in events for activity in self.on_event(event)]

    def on_event(self, event: Json) -> Iterable[str]:
        """Handle one event, and return the lines to show. Unknown events must be ignored."""
        raise NotImplementedError

    def read_stderr(self, lines: str) -> None:
        pass

    def poll(self) -> None:
        """Read what the CLI writes only to disk, such as its subagents' tokens."""

    @property
    def transcript_directory(self) -> Path:
        """Where its session files are. Bubblewrap redirects them to the scratch directory."""
        return self.options.scratch if self.options.sandbox == "ours" else self.paths().state[0]

    @property
    def misses_tokens(self) -> bool:
        """Whether the session may have used tokens that it never reported."""
        return not self.finished or "agent" in self.background

    def failure_at_exit(self, status: int, stderr: str) -> Failure | None:
        """Return the failure that the exit shows, if no event has reported one."""
        if self.finished:
            return None
        lines = list(filter(str.strip, stderr.splitlines()))
        if not self.has_events and (cause := _failure_to_start(lines)):
            return cause
        silence = f"{self.name} exited with status {status} and no result"
        return classify(lines[-1] if lines else silence)

    def record_retry(self, cause: Failure) -> None:
        since = self.retrying.since if self.retrying else clock()
        self.retrying = Retrying(cause, since, clock() - since + cause.seconds_left)

    def forget_session(self) -> None:
        """Make the next round begin a new session, in the same scratch directory."""
        self.session_id = ""
        self.tokens.set_running_total(Usage())

    def record_call(self, tool: object, arguments: object) -> str:
        self.tool_calls += 1
        match arguments:
            case {"command": str(command)}:
                self.pending_commands.append(command)
        return describe_call(tool, arguments)


def option_if_set(name: str, value: object) -> list[str]:
    return [name, str(value)] if value else []


def _failure_to_start(stderr: list[str]) -> Failure | None:
    """Find a wrong flag or setting, which a usage text or a stack trace may follow."""
    if cause := next((each for each in map(classify, stderr) if each.kind == "config"), None):
        return cause
    is_usage = "Options:" in stderr
    return Failure("config", "it printed its usage, as for an unknown flag") if is_usage else None


def describe_call(tool: object, arguments: object) -> str:
    match arguments:
        case {"command": str(command)}:
            return f"$ {command}"
        case {"file_path": str(what)} | {"filePath": str(what)} | {"pattern": str(what)}:
            return f"{tool} {what}"
    return str(tool)


def command_hook(matcher: str, command: str) -> Json:
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}


def is_report(message: str) -> bool:
    """Return whether a message has one of the tags that a session is asked to end with."""
    return bool(_REPORT_TAG.search(message))
