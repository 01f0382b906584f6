"""What a sandboxed process may access, and the interface of a sandbox."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from ralph_git.hosts import Host

Cloud = Literal["aws", "gcloud", "azure"]


class AgentPaths(NamedTuple):
    """Where an agent CLI keeps its files. A name that ends in / is a directory."""

    state: tuple[Path, ...] = ()  # writable; its login is there
    settings: tuple[str, ...] = ()  # inside the first state directory, and read-only
    private: tuple[str, ...] = ()  # inside the first state directory, and empty for each session
    project: tuple[str, ...] = ()  # its settings inside a project


def env_directory(variable: str, default: str | Path) -> Path:
    """Return the directory in a variable, or else the default, which may be relative to HOME."""
    return Path(os.environ.get(variable) or Path.home() / default)


class Policy(NamedTuple):
    """What one process may access, beyond what the sandbox gives to all."""

    network: bool = True
    read_only: bool = False
    agent_paths: tuple[AgentPaths, ...] = ()
    clouds: tuple[Cloud, ...] = ()  # whose credentials an agent needs for its model
    may_use_keyring: bool = False  # for its login
    scratch: Path | None = None
    installs_hooks: bool = False  # git hooks, which it may write to a directory that is thrown away


class TreeMount(NamedTuple):
    """A private work tree, for a sandbox that can show it at the checkout's path."""

    source: Path
    git_dir: Path
    git_file: Path  # outside of the tree, for the sandbox to write
    submodules: tuple[str, ...] = ()
    writable: tuple[Path, ...] = ()  # its caches outside of the tree
    enter: tuple[str, ...] = ()  # joins the namespace that has its overlays
    writes_caches: bool = True  # those that all sandboxes share


@dataclass(frozen=True)
class Sandbox:
    """Rewrites a command line to confine it. This base class only prepends the user's wrapper."""

    # "agents-own": bubblewrap is unavailable, so only an agent's built-in sandbox applies.
    kind: Literal["none", "agents-own", "command", "bwrap"] = "none"
    prefix: tuple[str, ...] = ()
    unavailable_reason: str = ""
    top: Path = Path()  # of the work tree, as its processes see it
    writable: tuple[Path, ...] = ()  # what the user has added
    hidden: tuple[Path, ...] = ()  # by the user
    allowed_hosts: tuple[Host, ...] = ()  # with none, the network is open

    def opened(self, on_refusal: Callable[[str], None]) -> AbstractContextManager["Sandbox"]:
        """Yield the sandbox with its proxy, if any, running. `on_refusal` is called in a thread."""
        return nullcontext(self)

    def wrap(self, argv: Sequence[str], directory: Path, policy: Policy) -> list[str]:
        return [*self.prefix, *argv]

    def explain(self, output: str, policy: Policy, is_login: bool = False) -> list[str]:
        """Return what this sandbox denied, going by a failed command's output, with the fixes."""
        return []

    def explain_writes(self, output: str, policy: Policy) -> list[str]:
        """Like `explain`, for failed writes only, which any output shows beyond doubt."""
        return []

    def withheld_variables(self, policy: Policy) -> list[str]:
        return []

    def protects(self, path: Path, directory: Path) -> bool:
        """Return whether a file in the work tree is read-only or hidden in this sandbox."""
        return False

    @property
    def enter_network(self) -> tuple[str, ...]:
        """What goes in front of a command for it to join this sandbox's network."""
        return ()

    def for_work_tree(self, tree: TreeMount) -> "Sandbox":
        """Return a sandbox for the processes of a private work tree."""
        return replace(self, top=tree.source)
