"""What a run refuses, says and warns about its agents and its sandbox."""

import sys
from collections.abc import Iterator

from ralph_git.agents import prices, registry
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.environment import clean_environment
from ralph_git.sandbox import mounts, reaper
from ralph_git.sandbox.policy import Policy, Sandbox
from ralph_git.sandbox.probe import probe
from ralph_git.sandbox.process import Shell
from ralph_git.text import join_names, one_line


def refuse_broken_own_sandbox(settings: Settings, sandbox: Sandbox) -> None:
    """Refuse an agent whose own sandbox needs the namespaces that ours could not have."""
    if sandbox.kind != "agents-own":
        return
    shell = Shell(sandbox.top, sandbox, reaper.new_marker(), clean_environment())
    for adapter in map(registry.adapter_for, registry.with_fallback(settings)):
        if not adapter.own_sandbox_probe:
            continue
        status, output = probe(shell, adapter.own_sandbox_probe, Policy())
        if status and (causes := [line for line in output.splitlines() if "bwrap" in line]):
            raise RalphError(
                f"{adapter.name} could run no command: its sandbox fails ({one_line(causes[-1])}).",
                "Allow user namespaces; on Ubuntu: sudo sysctl -w "
                "kernel.apparmor_restrict_unprivileged_userns=0. "
                "If this machine is a container that confines it already: --sandbox none",
            )


def announce_agents(settings: Settings, sandbox: Sandbox, events: EventBus, client: str) -> None:
    if client:
        checks = "only the checks are" if sandbox.kind in ("bwrap", "command") else "nothing is"
        events.info(f"{checks} in ralph's sandbox, and the session's tokens are not counted")
        if settings.holdout:
            events.warn("this session has no sandbox, so it can read the files of --holdout")
        return
    if settings.fallback_agent:
        events.info(f"fallback agent: {settings.fallback_agent}")
    if settings.agent_cmd:
        events.info("tokens are estimated from prompt and output: a lower bound if it uses tools")
    if sandbox.kind != "agents-own":
        names = {"bwrap": "bubblewrap", "command": settings.sandbox_cmd, "none": "none"}
        events.info(f"sandbox: {names[sandbox.kind]}")
    if sandbox.allowed_hosts:
        events.info(f"allowed hosts: {join_names(map(str, sandbox.allowed_hosts), 30)}")
    for warning in warnings(settings, sandbox):
        events.warn(warning)


def warnings(settings: Settings, sandbox: Sandbox) -> Iterator[str]:
    agents = registry.with_fallback(settings)
    if sandbox.kind == "agents-own":
        yield f"no sandbox, since {sandbox.unavailable_reason}. So {_what_is_confined(agents)}."
    if sys.platform == "darwin":
        yield "on macOS, a server that the agent detaches from its shell may outlive the round"
    yield from ineffective_sandbox_settings(settings, sandbox)
    if settings.inject_at == "system" and not registry.max_system_bytes(settings):
        when = "" if settings.session == "fresh" else " in a resumed session"
        yield f"this agent takes no system prompt{when}, so the memory goes before the goal"
    yield from filter(None, dict.fromkeys(map(price_warning, agents)))


def ineffective_sandbox_settings(settings: Settings, sandbox: Sandbox) -> Iterator[str]:
    for host in sandbox.allowed_hosts:
        if host.is_localhost and not host.port:
            yield f"programs use no proxy for {host}, so give its port: --allow-host {host}:PORT"
    if settings.no_network and settings.allow_host:
        yield "with --no-network, checks and --agent-cmd do not reach the allowed hosts either"
    if settings.hide and sandbox.kind != "bwrap":
        yield "without bubblewrap, --hide only keeps files out of the work trees: yours can be read"
    if settings.holdout and sandbox.kind != "bwrap":
        yield "without bubblewrap, nothing keeps the agent from reading the files of --holdout"
    for path in sandbox.hidden:
        if not mounts.exists(path):
            yield f"--hide: {one_line(str(path), 500)} does not exist, so check its spelling"


def price_warning(settings: Settings) -> str:
    """Return why --max-cost may have no effect on the first agent, or an empty string."""
    if not settings.max_cost or registry.adapter_for(settings).reports_cost:
        return ""
    if settings.agent_cmd:
        return "the price is unknown, so --max-cost cannot stop this; --max-tokens can"
    if not settings.model:
        return f"the price is unknown until {settings.agent} names its model; --max-cost needs it"
    if not prices.is_known(settings.model):
        return f"for {settings.model} the price is unknown, so only --max-tokens can stop it"
    return ""


def _what_is_confined(agents: list[Settings]) -> str:
    adapters = dict.fromkeys(map(registry.adapter_for, agents))
    if not any(adapter.own_sandbox_covers for adapter in adapters):
        return "the agent and the checks are not confined: they can do all that you can"
    parts = (
        f"{each.name}'s own sandbox confines {each.own_sandbox_covers}"
        if each.own_sandbox_covers
        else f"{each.name} is not confined"
        for each in adapters
    )
    return f"{'; '.join(parts)}; the checks are not confined"
