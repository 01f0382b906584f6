"""`ralph doctor`: checking that this machine and project are ready for a run."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from ralph_git.agents import registry
from ralph_git.cli import options
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.config.load import CONFIG_FILE, layer_from_flags, load_settings
from ralph_git.config.settings import SANDBOX_SETTINGS, Settings, from_layer
from ralph_git.errors import RalphError
from ralph_git.gate.found_checks import describe
from ralph_git.git.repo import git_version
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.cancel import Cancelled
from ralph_git.runner import inputs
from ralph_git.runner.agent_preflight import ineffective_sandbox_settings
from ralph_git.runner.doctor import Trial, try_agents, try_checks
from ralph_git.runner.project import GOAL_FILES, Project, find_project
from ralph_git.sandbox import bubblewrap
from ralph_git.sandbox.choose import choose_sandbox
from ralph_git.sandbox.policy import Policy
from ralph_git.text import join_names, one_line
from ralph_git.workspace.workspace import is_in_use

Flags = dict[str, Any]


class Finding(Struct):
    subject: str
    state: str  # ok, note or fault
    text: str
    hint: str = ""


_NO_CHECK = Finding("check", "note", "none, so runs are unverified", "Give one: --verify CMD")
_RUN_IS_WORKING = Finding(
    "sandbox", "note", "agent and checks are not tried while a run works here", "See: ralph status"
)
_CANNOT_RUN = "Install what it needs, or correct it. If it only needs longer: --verify-timeout"


class DoctorCommand(options.SettingsCommand):
    settings_offered = (
        *("agent", "agent_cmd", "agent_args", "model", "fallback_agent", "verify", "no_verify"),
        *("verify_timeout", "service", *SANDBOX_SETTINGS),
    )
    listed_first = ()


@click.command(cls=DoctorCommand)
@json_option
def doctor(as_json: bool, **flags: Any) -> None:
    """Check all that a run needs, and give the fix for each problem. Exits 2 if there is one.

    It starts the agent and runs the checks, in the sandbox that a run would use. Logins are not
    tried, since that would cost tokens.
    """
    layer_from_flags(flags)  # a bad flag is no finding
    checks = {
        "git": _git, "repository": _repository, "config": _config, "goal": _goal,
        "agent": _agents, "check": _checks, "sandbox": _sandbox,
    }  # fmt: skip
    findings: dict[str, Finding] = {}
    for subject, check in checks.items():
        for finding in _findings_of(subject, partial(check, flags)):
            if findings.setdefault(finding.text, finding) is finding and not as_json:
                echo(_format_finding(finding))
    if as_json:
        echo_json([*findings.values()])
    has_fault = any(finding.state == "fault" for finding in findings.values())
    sys.exit(RalphError.exit_code if has_fault else 0)


def _format_finding(finding: Finding) -> str:
    line = f"{finding.state:<5}  {finding.subject}: {finding.text}"
    return "\n       ".join([line, *finding.hint.splitlines()])


def _findings_of(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    try:
        yield from check()
    except RalphError as error:
        cause, _, hint = str(error).partition("\n")
        yield Finding(subject, "fault", cause, hint)


def _git(_flags: Flags) -> Iterator[Finding]:
    version = git_version()
    if [int(part) for part in re.findall(r"\d+", version)[:2]] < [2, 34]:
        raise RalphError(f"{version} is too old.", "Install git 2.34 or newer.")
    yield Finding("git", "ok", version)


def _repository(_flags: Flags) -> Iterator[Finding]:
    repo = find_project(Path.cwd()).repo
    repo.refuse_if_mid_operation()
    yield Finding("repository", "ok", f"{repo.top}, on {repo.branch or 'a detached HEAD'}")
    for hook in repo.commit_hooks():
        hint = f"To make it a check: --verify {hook}"
        yield Finding("repository", "note", f"the rounds' commits skip the hook {hook.name}", hint)


def _settings(flags: Flags) -> Settings:
    """Return the settings, without the config if that is broken, which `_config` reports."""
    with suppress(RalphError):
        project, overrides = options.project_and_overrides(flags)
        return load_settings(project.directory, overrides)
    return from_layer(layer_from_flags(flags))


def _config(flags: Flags) -> Iterator[Finding]:
    project, overrides = options.project_and_overrides(flags)
    load_settings(project.directory, overrides)
    yield Finding("config", "ok", "valid" if project.find(CONFIG_FILE) else "the defaults")


def _goal(flags: Flags) -> Iterator[Finding]:
    project, settings = find_project(Path.cwd()), _settings(flags)
    if settings.prompt_file or any(map(project.find, GOAL_FILES)):
        run_inputs = inputs.read_inputs(project, settings, None)
        files = (source.file for source in (run_inputs.goal, run_inputs.plan))
        yield Finding("goal", "ok", ", ".join(file.name for file in files if file))


def _agents(flags: Flags) -> Iterator[Finding]:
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
    settings = registry.choose_agent(_settings(flags), Path.cwd())
    yield Finding("agent", "ok", f"runs will use {settings.agent_cmd or settings.agent}")
    if is_in_use((project := find_project(Path.cwd())).repo):
        yield _RUN_IS_WORKING
        return
    for trial in try_agents(project, settings):
        success = "starts" if trial.name in registry.ADAPTERS else "is found"
        yield _finding_of(trial, "agent", success)


def _checks(flags: Flags) -> Iterator[Finding]:
    project, settings = find_project(Path.cwd()), _settings(flags)
    if settings.no_verify and not settings.metric:
        yield _NO_CHECK
    elif is_in_use(project.repo):
        yield _RUN_IS_WORKING
    else:
        project.repo.refuse_if_mid_operation()
        with suppress(RalphError):  # the checks may reach the model's hosts too
            settings = registry.choose_agent(settings, project.directory)
        yield from _tried_checks(project, settings)


def _tried_checks(project: Project, settings: Settings) -> Iterator[Finding]:
    trials: list[Trial] = []
    warnings: list[str] = []
    commands = join_names(f"`{each}`" for each in (*settings.verify, settings.metric) if each)
    click.echo(f"running {commands or 'the checks that the project has'}...", err=True)
    found = None
    with cancel_on_signals() as cancel, suppress(Cancelled):
        trials, found = try_checks(project, settings, cancel, warnings.append)
    yield from (_finding_of(trial, "check", "passes") for trial in trials)
    if found:
        yield from [] if trials or found.untested else [_NO_CHECK]
        warnings += describe(found)
        if names := join_names(part.label for part in found.untested):
            hint = "Install what is lacking, or name another check: --verify CMD"
            yield Finding("check", "fault", f"no test can run here for {names}", hint)
    yield from (Finding("check", "note", warning) for warning in warnings)
    if cancel.signal:
        sys.exit(128 + cancel.signal)


def _finding_of(trial: Trial, subject: str, success: str) -> Finding:
    """Describe a trial. A check may fail, as that may be the work to do, unless it was denied."""
    sandbox = trial.sandbox
    where = " in the sandbox" if sandbox.kind in ("bwrap", "command") else ""
    name, fixes = f"`{one_line(trial.name)}`", "\n".join(trial.denials)
    if not trial.error:
        return Finding(subject, "note" if fixes else "ok", f"{name} {success}{where}", fixes)
    text = f"{name} fails{where} ({trial.error})"
    if fixes or not trial.could_run:
        return Finding(subject, "fault", text, fixes or _CANNOT_RUN)
    hint = "That is fine if it is the work to do."
    if where:
        flags = "--writable, --allow-host" if sandbox.allowed_hosts else "--writable"
        hint += f" If it passes for you, the sandbox is the cause: see {flags} and --pass-env."
    if withheld := join_names(sandbox.withheld_variables(Policy())):
        hint += f" It withholds {withheld}."
    return Finding(subject, "note", text, hint)


def _version(program: str) -> str:
    try:
        output = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=60
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return one_line(output.decode(errors="replace"), 80)


def _sandbox(flags: Flags) -> Iterator[Finding]:
    sandbox = choose_sandbox(settings := _settings(flags), Path.cwd())
    for warning in ineffective_sandbox_settings(settings, sandbox):
        yield Finding("sandbox", "note", warning)
    if sandbox.kind == "agents-own":
        yield Finding(
            "sandbox", "note", f"none, since {sandbox.unavailable_reason}", bubblewrap.INSTALL_HINT
        )
    else:
        texts = {"bwrap": "bubblewrap works", "none": "switched off", "command": "your own wrapper"}
        yield Finding("sandbox", "note" if sandbox.kind == "none" else "ok", texts[sandbox.kind])
