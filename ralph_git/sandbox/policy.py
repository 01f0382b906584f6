"""What a sandboxed process may access, and the interface of a sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple


class AgentPaths(NamedTuple):
    """Where an agent CLI keeps its files. A name that ends in / is a directory."""

    state: tuple[Path, ...] = ()  # writable; its login is there
    settings: tuple[str, ...] = ()  # inside the first state directory, and read-only
    private: tuple[str, ...] = ()  # inside the first state directory, and empty for each session
    project: tuple[str, ...] = ()  # its settings inside a project


class Policy(NamedTuple):
    """What one process may access, beyond what the sandbox gives to all."""

    is_agent: bool = False
    network: bool = True
    read_only: bool = False
    agent_paths: tuple[AgentPaths, ...] = ()
    scratch: Path | None = None


@dataclass(frozen=True)
class Sandbox:
    """Rewrites a command line to confine it. This base class only prepends the user's wrapper."""

    # "agents-own": bubblewrap is unavailable, so only an agent's built-in sandbox applies.
    kind: Literal["none", "agents-own", "command", "bwrap"] = "none"
    prefix: tuple[str, ...] = ()
    unavailable_reason: str = ""

    def wrap(self, argv: Sequence[str], directory: Path, policy: Policy) -> list[str]:
        return [*self.prefix, *argv]

    def protects(self, path: Path, directory: Path) -> bool:
        """Return whether a file in the work tree is read-only or hidden in this sandbox."""
        return False

    def for_work_tree(self, top: Path) -> "Sandbox":
        """Return a sandbox that confines a process to another work tree."""
        return self
