"""The agent CLIs that ralph knows, and which of them a run uses."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from ralph_git.agents.adapter import Adapter
from ralph_git.agents.claude import Claude
from ralph_git.agents.cli_settings import AgentConfig
from ralph_git.agents.codex import Codex
from ralph_git.agents.command import CommandAdapter
from ralph_git.agents.gemini import Gemini
from ralph_git.agents.opencode import Opencode
from ralph_git.agents.providers import Provider, combined
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.sandbox.policy import AgentPaths

ADAPTERS: dict[str, type[Adapter]] = {
    adapter.name: adapter for adapter in (Claude, Codex, Gemini, Opencode)
}
_SHELL_WORDS = re.compile(
    r"cd|if|for|while|until|case|set|export|exec|eval|exit|trap|read|umask|ulimit|unset|command|\."
)


def choose_agent(settings: Settings, directory: Path) -> Settings:
    """Return the settings with an installed agent named in them, or refuse."""
    settings = _choose_first(settings, directory)
    for fallback in with_fallback(settings)[1:]:
        if not shutil.which(fallback.agent):
            raise RalphError(
                f"--fallback-agent: {fallback.agent} is not on PATH.",
                f"Install it: npm install -g {adapter_for(fallback).package}",
            )
        if label(fallback) == label(settings):
            raise RalphError(
                f"--fallback-agent {settings.fallback_agent} is the first agent again.",
                "Name another CLI, or another model as NAME:MODEL.",
            )
    return settings


def with_fallback(settings: Settings) -> list[Settings]:
    """Return the settings for each agent of a run. Arguments only go to the CLI they are for."""
    if not settings.fallback_agent:
        return [settings]
    name, _, model = settings.fallback_agent.partition(":")
    arguments = settings.agent_args if name == settings.agent else ()
    fallback = replace(settings, agent=name, agent_cmd="", agent_args=arguments, model=model)
    return [settings, replace(fallback, fallback_agent="", plan_model="", review_model="")]


def label(settings: Settings) -> str:
    return ":".join(filter(None, (adapter_for(settings).name, settings.model)))


def _choose_first(settings: Settings, directory: Path) -> Settings:
    if settings.agent_cmd:
        _refuse_missing_program(settings.agent_cmd, directory)
        return settings
    wanted = [ADAPTERS[settings.agent]] if settings.agent else list(ADAPTERS.values())
    if found := next((adapter for adapter in wanted if shutil.which(adapter.name)), None):
        return replace(settings, agent=found.name)
    raise RalphError(
        f"{settings.agent} is not on PATH." if settings.agent else "no agent CLI is on PATH.",
        f"Install one ({'; '.join(f'npm install -g {each.package}' for each in wanted)}), "
        "or give any command with --agent-cmd. `ralph demo` needs none.",
    )


def adapter_for(settings: Settings) -> type[Adapter]:
    return CommandAdapter if settings.agent_cmd else ADAPTERS[settings.agent]


def max_system_bytes(settings: Settings) -> int:
    """Return how long a system prompt may be, so that each agent of the run gets it."""
    return min(
        adapter.max_system_bytes * (adapter.renews_system_prompt or settings.session == "fresh")
        for adapter in map(adapter_for, with_fallback(settings))
    )


def provider(settings: Settings, *directories: Path) -> Provider:
    """Return where the first agent's model is, with the settings in these directories."""
    models = (settings.model, settings.plan_model, settings.review_model)
    config = AgentConfig(models, settings.agent_args, os.environ, directories)
    return combined([adapter.provider(config) for adapter in _adapters_in_use(settings)])


def all_agent_paths() -> tuple[AgentPaths, ...]:
    return tuple(adapter.paths() for adapter in ADAPTERS.values())


def agent_paths(settings: Settings) -> tuple[AgentPaths, ...]:
    adapters = (each for each in _adapters_in_use(settings) if each is not CommandAdapter)
    return tuple(adapter.paths() for adapter in adapters)


def project_settings_files(settings: Settings) -> list[str]:
    paths = (paths for agent in with_fallback(settings) for paths in agent_paths(agent))
    return list(dict.fromkeys(name for each in paths for name in each.project))


def first_program(command: str) -> str:
    """Return the program that a shell command starts with, if it plainly starts with one."""
    match = re.match(r"\s*([\w./+-]+)(\s+(?!\()|$)", command)
    return match[1] if match and not _SHELL_WORDS.fullmatch(match[1]) else ""


def _adapters_in_use(settings: Settings) -> list[type[Adapter]]:
    """Return the first agent's adapter, and that of each CLI that --agent-cmd mentions."""
    words = re.findall(r"\w+", settings.agent_cmd)
    return [adapter_for(settings), *(each for name, each in ADAPTERS.items() if name in words)]


def _refuse_missing_program(command: str, directory: Path) -> None:
    program = first_program(command)
    if program and not shutil.which(directory / program if "/" in program else program):
        raise RalphError(
            f"--agent-cmd: {program} was not found, or is not executable.",
            "Install it, or give its full path.",
        )
