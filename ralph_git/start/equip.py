"""The agent's runner, inside its sandbox, and what the user should know about both."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ralph_git.agents import bubblewrap, prices, reaper, registry
from ralph_git.agents.base import Agent
from ralph_git.agents.process import Shell
from ralph_git.agents.sandbox import Sandbox
from ralph_git.agents.session import Kept, Runner, scratch_directory
from ralph_git.config import CONFIG_FILE
from ralph_git.events import Alert, Event, Notice, Tell
from ralph_git.settings import Settings
from ralph_git.start.request import Project

# Set inside an agent's own shell. With them, a new session would take itself for a nested one.
_OUTER_SESSION = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "CODEX_SANDBOX")


def sandbox(project: Project, settings: Settings) -> Sandbox:
    repo = project.repo
    guarded = (
        *(repo.top / ".git", repo.common_dir, repo.hooks_dir, repo.top / ".husky"),
        *(repo.top / ".ralph", repo.home / ".ralph", project.directory / CONFIG_FILE),
    )
    return bubblewrap.choose(settings, repo.top, guarded, registry.every_home())


@contextmanager
def runner(
    project: Project, kind: type[Agent], settings: Settings, box: Sandbox, stamp: Path, tell: Tell
) -> Iterator[Runner]:
    environment = {name: value for name, value in os.environ.items() if name not in _OUTER_SESSION}
    places = {project.repo.top, project.directory}
    absent = [p / name for p in places for name in settings_files(kind, settings)]
    absent = [path for path in absent if not path.exists()]
    try:
        with scratch_directory() as scratch, reaper.watched(stamp) as mark:
            shell = Shell(project.directory, box, mark, environment)
            kept = Kept(Path(scratch)) if settings.session == "keep" else None
            yield Runner(kind, settings, shell, tell, kept)
    finally:
        for path in absent:  # the sandbox makes empty ones, to keep the agent out of them
            with suppress(OSError):
                path.unlink() if path.name == ".gitignore" else path.rmdir()


def settings_files(kind: type[Agent], settings: Settings) -> list[str]:
    return [name for home in registry.homes(kind, settings.agent_cmd) for name in home.project]


def remarks(kind: type[Agent], settings: Settings, box: Sandbox) -> Iterator[Event]:
    if box.kind == "agents-own":
        own = f"{kind.name}'s own sandbox confines {kind.confines}; the checks are not confined"
        loose = "the agent and the checks are not confined: they can do all that you can"
        yield Alert(f"no sandbox, since {box.why_not}. So {own if kind.confines else loose}.")
    else:
        names = {"bwrap": "bubblewrap", "command": settings.sandbox_cmd, "none": "none"}
        yield Notice(f"sandbox: {names[box.kind]}")
    if settings.inject_at == "system" and not kind.max_system_bytes:
        yield Alert("this agent takes no system prompt, so the memory stands before the goal")
    if doubt := price_doubt(kind, settings):
        yield Alert(doubt)


def price_doubt(kind: type[Agent], settings: Settings) -> str:
    if not settings.max_cost or kind.reports_cost:
        return ""
    if not kind.hosted or (settings.model and not prices.is_known(settings.model)):
        return "the price is unknown, so --max-cost cannot stop this; --max-tokens can"
    return "" if settings.model else "with no --model the price is unknown, and --max-cost needs it"
