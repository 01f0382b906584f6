"""ralph doctor."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import click

from ralph_git import config
from ralph_git.agents import bubblewrap, registry
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.errors import Refusal
from ralph_git.history import repo
from ralph_git.settings import Settings
from ralph_git.start import detect, inputs
from ralph_git.start.request import GOAL_FILES, locate
from ralph_git.text import one_line


class Finding(NamedTuple):
    subject: str
    state: str  # ok, note or fault
    text: str
    cure: str = ""


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check all that a run needs, and give the cure for each fault. Exits 2 if there is one.

    Logins are not tried, since that would cost tokens.
    """
    examinations = {
        "git": _git, "repository": _repository, "config": _config,
        "goal": _goal, "agent": _agents, "sandbox": _sandbox,
    }  # fmt: skip
    findings: list[Finding] = []
    for subject, examine in examinations.items():
        said = {finding.text for finding in findings}
        findings += [finding for finding in _examine(subject, examine) if finding.text not in said]
    if as_json:
        echo_json([finding._asdict() for finding in findings])
    for subject, state, text, cure in () if as_json else findings:
        echo([f"{state:<5}  {subject}: {text}", *([f"       {cure}"] if cure else [])])
    sys.exit(Refusal.exit_code if any(finding.state == "fault" for finding in findings) else 0)


def _examine(subject: str, examine: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from examine()
    except Refusal as refusal:
        cause, _, cure = str(refusal).partition("\n")
        yield Finding(subject, "fault", cause, cure)


def _git() -> Iterator[Finding]:
    version = repo.git_version()
    if [int(part) for part in re.findall(r"\d+", version)[:2]] < [2, 34]:
        raise Refusal(f"{version} is too old.", "Install git 2.34 or newer.")
    yield Finding("git", "ok", version)


def _repository() -> Iterator[Finding]:
    found = locate(Path.cwd()).repo
    found.refuse_if_mid_operation()
    yield Finding("repository", "ok", f"{found.top}, on {found.branch or 'a detached HEAD'}")
    for hook in found.commit_hooks():
        cure = f"To make it a check: --verify {hook}"
        yield Finding("repository", "note", f"the rounds' commits skip the hook {hook.name}", cure)


def _settings() -> Settings:
    """The defaults, where the config's own examination has found a fault."""
    try:
        return config.load(locate(Path.cwd()).directory, config.from_environment())
    except Refusal:
        return Settings()


def _config() -> Iterator[Finding]:
    project = locate(Path.cwd())
    settings = config.load(project.directory, config.from_environment())
    yield Finding("config", "ok", "valid" if project.find(config.CONFIG_FILE) else "the defaults")
    if check := "; ".join(settings.verify) or detect.test_command(
        project.directory, project.repo.top
    ):
        yield Finding("check", "ok", check)
    else:
        yield Finding("check", "note", "none, so runs are unverified", "Give one: --verify CMD")


def _goal() -> Iterator[Finding]:
    project, settings = locate(Path.cwd()), _settings()
    if settings.prompt_file or any(map(project.find, GOAL_FILES)):
        written = inputs.read(project, settings, None)
        files = (source.file for source in (written.goal, written.plan))
        yield Finding("goal", "ok", ", ".join(file.name for file in files if file))


def _agents() -> Iterator[Finding]:
    for name, agent in registry.AGENTS.items():
        if not shutil.which(name):
            yield Finding(
                name, "note", f"{name} is not installed", f"npm install -g {agent.package}"
            )
        elif version := _version(name):
            yield Finding(name, "ok", version)
        else:
            cure = f"Install it again: npm install -g {agent.package}"
            yield Finding(name, "fault", f"`{name} --version` fails", cure)
    settings = _settings()
    chosen = registry.choose(settings, Path.cwd())
    yield Finding("agent", "ok", f"runs will use {settings.agent_cmd or chosen.name}")


def _version(program: str) -> str:
    try:
        output = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=60
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return one_line(output.decode(errors="replace"), 80)


def _sandbox() -> Iterator[Finding]:
    box = bubblewrap.choose(_settings(), Path.cwd(), (), ())
    if box.kind == "agents-own":
        yield Finding("sandbox", "note", f"none, since {box.why_not}", bubblewrap.CURE)
    else:
        texts = {"bwrap": "bubblewrap works", "none": "switched off", "command": "your own wrapper"}
        yield Finding("sandbox", "note" if box.kind == "none" else "ok", texts[box.kind])
