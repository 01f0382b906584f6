"""The agent CLIs that ralph knows, and which of them a run uses."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

from ralph_git.agents.claude import Claude
from ralph_git.agents.codex import Codex
from ralph_git.agents.command import CommandAdapter
from ralph_git.agents.gemini import Gemini
from ralph_git.agents.opencode import Opencode
from ralph_git.agents.stream import Adapter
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


def all_agent_paths() -> tuple[AgentPaths, ...]:
    return tuple(adapter.paths() for adapter in ADAPTERS.values())


def agent_paths(settings: Settings) -> tuple[AgentPaths, ...]:
    """Return the paths of the chosen CLI, or of each CLI that --agent-cmd mentions."""
    names = {adapter_for(settings).name, *re.findall(r"\w+", settings.agent_cmd)}
    return tuple(adapter.paths() for name, adapter in ADAPTERS.items() if name in names)


def project_settings_files(settings: Settings) -> list[str]:
    return [name for paths in agent_paths(settings) for name in paths.project]


def _refuse_missing_program(command: str, directory: Path) -> None:
    """Refuse a command that starts with the name of a program that does not exist."""
    match = re.match(r"\s*([\w./+-]+)(\s+(?!\()|$)", command)
    if not match or _SHELL_WORDS.fullmatch(program := match[1]):
        return
    if not shutil.which(directory / program if "/" in program else program):
        raise RalphError(
            f"--agent-cmd: {program} was not found, or is not executable.",
            "Install it, or give its full path.",
        )
