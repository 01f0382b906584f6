"""Choosing the sandbox that the settings ask for and this machine can provide."""

import shlex
import shutil
from pathlib import Path

from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.sandbox import bubblewrap
from ralph_git.sandbox.policy import AgentPaths, Sandbox


def choose_sandbox(
    settings: Settings,
    top: Path,
    protected: tuple[Path, ...] = (),
    all_agent_paths: tuple[AgentPaths, ...] = (),
) -> Sandbox:
    writable = tuple(map(_writable_path, settings.writable))
    if settings.sandbox_cmd:
        sandbox = _from_command(settings.sandbox_cmd)
    elif settings.sandbox == "none":
        sandbox = Sandbox()
    elif not (reason := bubblewrap.unavailable_reason()):
        hidden = tuple(Path(name).expanduser().resolve() for name in settings.hide)
        return bubblewrap.Bubblewrap(
            top=top,
            protected=protected,
            writable=writable,
            hidden=hidden,
            all_agent_paths=all_agent_paths,
        )
    elif settings.sandbox == "bwrap":
        raise RalphError(f"--sandbox bwrap is not available: {reason}.", bubblewrap.INSTALL_HINT)
    else:
        sandbox = Sandbox("agents-own", unavailable_reason=reason)
    if flag := "--no-network" if settings.no_network else "--hide" if settings.hide else "":
        raise RalphError(
            f"{flag} needs the bubblewrap sandbox, which this run would not have.",
            f"Drop {flag}, or use --sandbox bwrap.",
        )
    return sandbox


def _from_command(command: str) -> Sandbox:
    try:
        argv = tuple(shlex.split(command))
    except ValueError as error:
        raise RalphError(f"--sandbox-cmd cannot be read: {error}.", "Check its quotes.") from None
    if not shutil.which(argv[0]):
        raise RalphError(f"--sandbox-cmd: {argv[0]} was not found.", "Install it, or fix the name.")
    return Sandbox("command", argv)


def _writable_path(name: str) -> Path:
    if not (path := Path(name).expanduser().resolve()).exists():
        raise RalphError(f"--writable: {path} does not exist.", "Create it first.")
    return path
