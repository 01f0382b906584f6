"""What the loop needs of an agent."""

from pathlib import Path
from typing import NamedTuple, Protocol

from ralph_git.model.session import Failure, Role, Usage
from ralph_git.workspace.workspace import Workspace


class SessionRequest(NamedTuple):
    prompt: Path
    log: Path  # receives the agent's raw output
    variables: dict[str, str]
    model: str
    system_prompt: Path | None = None
    role: Role = "round"
    dollars_left: float | None = None

    @property
    def is_read_only(self) -> bool:
        return self.role in ("plan", "checks")


class SessionResult(NamedTuple):
    message: str = ""  # the agent's final message
    usage: Usage = Usage()
    failure: Failure | None = None
    dangerous: tuple[str, ...] = ()  # commands that matched dangerousCommands, with their outcome
    denied: tuple[str, ...] = ()  # tool calls that the agent's permissions denied
    agents: tuple[str, ...] = ()  # who worked; the last one gave the message
    fallback_error: str = ""  # why the fallback agent could not take over, with the fix


class StopCondition(Protocol):
    def __call__(self, used: Usage, waiting: bool = False) -> Failure | None:
        """Return why the session must end now, if it must. `waiting` is set between retries."""


class Agent(Protocol):
    @property
    def max_system_bytes(self) -> int:
        """How long its system prompt may be; 0 if it takes none."""

    def run(
        self, request: SessionRequest, workspace: Workspace, should_stop: StopCondition
    ) -> SessionResult:
        """Run one session in the workspace."""
