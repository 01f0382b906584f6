"""What a sandbox is asked for, and the kind that only puts a wrapper in front."""

import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from ralph_git.errors import Refusal


class Home(NamedTuple):
    """Where an agent CLI keeps things. A name that ends in / is a directory."""

    state: tuple[Path, ...] = ()  # it writes there, and its login is there
    settings: tuple[str, ...] = ()  # inside the first of those, and read-only
    private: tuple[str, ...] = ()  # inside the first, and replaced by the session's own
    project: tuple[str, ...] = ()  # its settings in a project


class Access(NamedTuple):
    """What one process gets beyond the rest."""

    is_agent: bool = False
    network: bool = True
    read_only: bool = False
    homes: tuple[Home, ...] = ()
    scratch: Path | None = None


@dataclass(frozen=True)
class Sandbox:
    """No confinement by us; `prefix` is the user's own wrapper."""

    kind: Literal["none", "agents-own", "command", "bwrap"] = "none"
    prefix: tuple[str, ...] = ()
    why_not: str = ""

    def wrap(self, argv: Sequence[str], directory: Path, access: Access) -> list[str]:
        return [*self.prefix, *argv]


def from_command(command: str) -> Sandbox:
    try:
        words = tuple(shlex.split(command))
    except ValueError as error:
        raise Refusal(f"--sandbox-cmd cannot be read: {error}.", "Check its quotes.") from None
    if not shutil.which(words[0]):
        raise Refusal(f"--sandbox-cmd: {words[0]} was not found.", "Install it, or fix the name.")
    return Sandbox("command", words)
