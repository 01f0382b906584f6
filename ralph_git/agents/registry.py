"""The agent CLIs that ralph knows, and which of them a run uses."""

import re
import shutil
from pathlib import Path

from ralph_git.agents.base import Agent
from ralph_git.agents.claude import Claude
from ralph_git.agents.codex import Codex
from ralph_git.agents.command import Command
from ralph_git.agents.gemini import Gemini
from ralph_git.agents.opencode import Opencode
from ralph_git.agents.sandbox import Home
from ralph_git.errors import Refusal
from ralph_git.settings import Settings

AGENTS: dict[str, type[Agent]] = {agent.name: agent for agent in (Claude, Codex, Gemini, Opencode)}
_SHELL_WORDS = re.compile(
    r"cd|if|for|while|until|case|set|export|exec|eval|exit|trap|read|umask|ulimit|unset|command|\."
)


def choose(settings: Settings, directory: Path) -> type[Agent]:
    if settings.agent_cmd:
        _refuse_missing_program(settings.agent_cmd, directory)
        return Command
    wanted = [AGENTS[settings.agent]] if settings.agent else list(AGENTS.values())
    if found := next((agent for agent in wanted if shutil.which(agent.name)), None):
        return found
    raise Refusal(
        f"{settings.agent} is not on PATH." if settings.agent else "no agent CLI is on PATH.",
        f"Install one ({'; '.join(f'npm install -g {agent.package}' for agent in wanted)}), "
        "or give any command with --agent-cmd. `ralph demo` needs none.",
    )


def every_home() -> list[Home]:
    return [agent.home() for agent in AGENTS.values()]


def homes(agent: type[Agent], command: str) -> tuple[Home, ...]:
    """A command that runs a known CLI needs that one's state and login."""
    named = {agent.name, *re.findall(r"\w+", command)}
    return tuple(known.home() for name, known in AGENTS.items() if name in named)


def _refuse_missing_program(command: str, directory: Path) -> None:
    """Where the command plainly begins with one."""
    match = re.match(r"\s*([\w./+-]+)(\s+(?!\()|$)", command)
    if not match or _SHELL_WORDS.fullmatch(program := match[1]):
        return
    if not shutil.which(directory / program if "/" in program else program):
        raise Refusal(
            f"--agent-cmd: {program} was not found, or is not executable.",
            "Install it, or give its full path.",
        )
