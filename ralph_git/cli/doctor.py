"""`ralph doctor`: checking that this machine and project are ready for a run."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from msgspec import Struct, field

from ralph_git.agents import registry
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.config.load import CONFIG_FILE, layer_from_environment, load_settings
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.gate.detect import detect_test_command
from ralph_git.git.repo import git_version
from ralph_git.runner import inputs
from ralph_git.runner.project import GOAL_FILES, find_project
from ralph_git.sandbox import bubblewrap
from ralph_git.sandbox.choose import choose_sandbox
from ralph_git.text import one_line


class Finding(Struct):
    subject: str
    state: str  # ok, note or fault
    text: str
    hint: str = field(default="", name="cure")


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check all that a run needs, and give the fix for each problem. Exits 2 if there is one.

    Logins are not tried, since that would cost tokens.
    """
    checks = {
        "git": _git, "repository": _repository, "config": _config,
        "goal": _goal, "agent": _agents, "sandbox": _sandbox,
    }  # fmt: skip
    findings: list[Finding] = []
    for subject, check in checks.items():
        seen = {finding.text for finding in findings}
        findings += [
            finding for finding in _findings_of(subject, check) if finding.text not in seen
        ]
    if as_json:
        echo_json(findings)
    else:
        echo(map(_format_finding, findings))
    sys.exit(RalphError.exit_code if any(finding.state == "fault" for finding in findings) else 0)


def _format_finding(finding: Finding) -> str:
    line = f"{finding.state:<5}  {finding.subject}: {finding.text}"
    return f"{line}\n       {finding.hint}" if finding.hint else line


def _findings_of(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except RalphError as error:
        cause, _, hint = str(error).partition("\n")
        yield Finding(subject, "fault", cause, hint)


def _git() -> Iterator[Finding]:
    version = git_version()
    if [int(part) for part in re.findall(r"\d+", version)[:2]] < [2, 34]:
        raise RalphError(f"{version} is too old.", "Install git 2.34 or newer.")
    yield Finding("git", "ok", version)


def _repository() -> Iterator[Finding]:
    repo = find_project(Path.cwd()).repo
    repo.refuse_if_mid_operation()
    yield Finding("repository", "ok", f"{repo.top}, on {repo.branch or 'a detached HEAD'}")
    for hook in repo.commit_hooks():
        hint = f"To make it a check: --verify {hook}"
        yield Finding("repository", "note", f"the rounds' commits skip the hook {hook.name}", hint)


def _settings() -> Settings:
    """Return the settings, or the defaults if the config is broken, which `_config` reports."""
    try:
        return load_settings(find_project(Path.cwd()).directory, layer_from_environment())
    except RalphError:
        return Settings()


def _config() -> Iterator[Finding]:
    project = find_project(Path.cwd())
    settings = load_settings(project.directory, layer_from_environment())
    yield Finding("config", "ok", "valid" if project.find(CONFIG_FILE) else "the defaults")
    check = "; ".join(settings.verify) or detect_test_command(project.directory, project.repo.top)
    if check:
        yield Finding("check", "ok", check)
    else:
        yield Finding("check", "note", "none, so runs are unverified", "Give one: --verify CMD")


def _goal() -> Iterator[Finding]:
    project, settings = find_project(Path.cwd()), _settings()
    if settings.prompt_file or any(map(project.find, GOAL_FILES)):
        run_inputs = inputs.read_inputs(project, settings, None)
        files = (source.file for source in (run_inputs.goal, run_inputs.plan))
        yield Finding("goal", "ok", ", ".join(file.name for file in files if file))


def _agents() -> Iterator[Finding]:
    for name, adapter in registry.ADAPTERS.items():
        if not shutil.which(name):
            yield Finding(
                name, "note", f"{name} is not installed", f"npm install -g {adapter.package}"
            )
        elif version := _version(name):
            yield Finding(name, "ok", version)
        else:
            hint = f"Install it again: npm install -g {adapter.package}"
            yield Finding(name, "fault", f"`{name} --version` fails", hint)
    settings = registry.choose_agent(_settings(), Path.cwd())
    yield Finding("agent", "ok", f"runs will use {settings.agent_cmd or settings.agent}")


def _version(program: str) -> str:
    try:
        output = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=60
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return one_line(output.decode(errors="replace"), 80)


def _sandbox() -> Iterator[Finding]:
    sandbox = choose_sandbox(_settings(), Path.cwd())
    if sandbox.kind == "agents-own":
        yield Finding(
            "sandbox", "note", f"none, since {sandbox.unavailable_reason}", bubblewrap.INSTALL_HINT
        )
    else:
        texts = {"bwrap": "bubblewrap works", "none": "switched off", "command": "your own wrapper"}
        yield Finding("sandbox", "note" if sandbox.kind == "none" else "ok", texts[sandbox.kind])
