"""Choosing the sandbox that the settings ask for and this machine can provide."""

import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.hosts import Host, parse_host
from ralph_git.sandbox.bubblewrap import INSTALL_HINT, Bubblewrap, unavailable_reason
from ralph_git.sandbox.policy import AgentPaths, Sandbox


def choose_sandbox(
    settings: Settings,
    top: Path,
    protected: tuple[Path, ...] = (),
    all_agent_paths: tuple[AgentPaths, ...] = (),
    model_hosts: Iterable[str] = (),
    hides_by_not_lending: bool = False,
) -> Sandbox:
    sandbox = Sandbox(top=top, writable=tuple(map(_writable_path, settings.writable)))
    if settings.sandbox_cmd:
        sandbox = replace(sandbox, kind="command", prefix=_wrapper(settings.sandbox_cmd))
    elif settings.sandbox != "none":
        if not (reason := unavailable_reason()):
            return Bubblewrap(
                top=top,
                writable=sandbox.writable,
                protected=protected,
                hidden=tuple(Path(name).expanduser().resolve() for name in settings.hidden),
                all_agent_paths=all_agent_paths,
                passed_variables=settings.pass_env,
                given_flags=(
                    *(("--writable", str(path)) for path in sandbox.writable),
                    *(("--pass-env", name) for name in settings.pass_env),
                    *(("--allow-host", host) for host in settings.allow_host),
                ),
                allowed_hosts=_allowed_hosts(settings.allow_host, model_hosts),
            )
        if settings.sandbox == "bwrap":
            raise RalphError(f"--sandbox bwrap is not available: {reason}.", INSTALL_HINT)
        sandbox = replace(sandbox, kind="agents-own", unavailable_reason=reason)
    needs = replace(settings, hide=()) if hides_by_not_lending else settings
    _refuse_what_needs_bubblewrap(needs, sandbox.unavailable_reason)
    return sandbox


def _refuse_what_needs_bubblewrap(settings: Settings, reason: str) -> None:
    flags = {
        "--no-network": settings.no_network,
        "--allow-host": settings.allow_host,
        "--hide": settings.hide,
    }
    if flag := next(filter(flags.get, flags), ""):
        fix = f"Drop {flag}, or use --sandbox bwrap."
        raise RalphError(
            f"{flag} needs the bubblewrap sandbox, which this run would not have.",
            f"That is because {reason}. {INSTALL_HINT}" if reason else fix,
        )


def _allowed_hosts(given: tuple[str, ...], model_hosts: Iterable[str]) -> tuple[Host, ...]:
    if not given:
        return ()
    if not shutil.which("nsenter"):
        raise RalphError("--allow-host needs nsenter.", "Install it: apt install util-linux")
    hosts = list(map(parse_host, given))
    for text in model_hosts:
        with suppress(ValueError):  # a URL in the agent's settings may be a placeholder
            hosts.append(parse_host(text))
    return tuple(dict.fromkeys(hosts))


def _wrapper(command: str) -> tuple[str, ...]:
    try:
        argv = tuple(shlex.split(command))
    except ValueError as error:
        raise RalphError(f"--sandbox-cmd cannot be read: {error}.", "Check its quotes.") from None
    if not shutil.which(argv[0]):
        raise RalphError(f"--sandbox-cmd: {argv[0]} was not found.", "Install it, or fix the name.")
    return argv


def _writable_path(name: str) -> Path:
    if not (path := Path(name).expanduser().resolve()).exists():
        raise RalphError(f"--writable: {path} does not exist.", "Create it first.")
    return path
