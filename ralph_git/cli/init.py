"""`ralph init`: creating a project's goal, plan and config."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import click

from ralph_git.cli import common
from ralph_git.config.load import CONFIG_FILE, load_settings
from ralph_git.config.settings import AGENT_NAMES, BY_KEY
from ralph_git.errors import RalphError
from ralph_git.gate.found_checks import describe
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.cancel import Cancelled
from ralph_git.model.found import FoundChecks
from ralph_git.runner import inputs
from ralph_git.runner.doctor import try_checks
from ralph_git.runner.project import GOAL_FILES, Project, open_project

_KEYS_IN_NEW_CONFIG = (
    *("loop.maxRounds", "loop.stabilityThreshold", "loop.checkpointInterval"),
    *("memory.enableDecisionLog", "memory.maxArchiveSize", "memory.archiveCompress"),
    *("context.injectAt", "context.maxContextChunk"),
    *("execution.autoApply", "execution.verifyFiles", "execution.dangerousCommands"),
)


@click.command()
@click.option(
    "--project-dir",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    default=".",
    help="The project; this directory by default.",
)
@click.option(
    "--agent", type=click.Choice(AGENT_NAMES, case_sensitive=False), help="The agent CLI."
)
def init(project_dir: Path, agent: str | None) -> None:
    """Create PROMPT.md, PRD.md, and ralph.config.json with the checks that work here.

    It runs each check once. Nothing is overwritten.
    """
    project = open_project(project_dir)
    has_config = project.find(CONFIG_FILE)
    found = FoundChecks() if has_config else _try_checks(project)
    # Half of a gate would stay that way, while a run with none given looks again.
    is_whole = found.has_tests and not (found.untested or found.without_checks)
    checks = found.commands if is_whole else ()
    _create(project, (CONFIG_FILE,), _config(checks, agent))
    needs_goal = _create(project, GOAL_FILES, inputs.example("PROMPT.md"))
    _create(project, inputs.PLAN_FILES, inputs.example("PRD.md"))
    (project.repo.top / ".ralph").mkdir(exist_ok=True)
    _ignore(project.repo.top / ".gitignore")
    for line in describe(found):
        common.echo(line)
    if checks:
        names = "".join(f"\n  {each}" for each in checks)
        common.echo(f"The checks, which you can change under gate.verify in {CONFIG_FILE}:{names}")
    elif not has_config:
        common.echo(
            "Some tests are missing or cannot run here, so each run will look for the checks. "
            f"To name them, use gate.verify in {CONFIG_FILE}."
        )
    first = "write your goal into PROMPT.md, and " if needs_goal else ""
    common.echo(f"Next: {first}start with `ralph run`.")


def _try_checks(project: Project) -> FoundChecks:
    settings = replace(load_settings(project.directory), verify=(), no_verify=False)
    click.echo("trying the checks that the project has...", err=True)
    with cancel_on_signals() as cancel:
        try:
            _, found = try_checks(project, settings, cancel, common.echo)
        except Cancelled:
            sys.exit(128 + cancel.signal)
        except RalphError as error:
            common.echo(f"The checks could not be tried: {error.first_line}")
            return FoundChecks()
    return found or FoundChecks()


def _create(project: Project, names: tuple[str, ...], text: str) -> bool:
    if present := next(filter(None, map(project.find, names)), None):
        common.echo(f"kept     {present.name}")
        return False
    with (project.directory / names[0]).open("x", encoding="utf-8") as file:
        file.write(text)
    common.echo(f"created  {names[0]}")
    return True


def _config(checks: tuple[str, ...], agent: str | None) -> str:
    sections: dict[str, dict[str, object]] = {"gate": {"verify": list(checks)}}
    if agent:
        sections["agent"] = {"name": agent}
    for key in _KEYS_IN_NEW_CONFIG:
        section, name = key.split(".")
        sections.setdefault(section, {})[name] = BY_KEY[key].default
    return json.dumps(sections, indent=2) + "\n"


def _ignore(file: Path) -> None:
    present = file.read_bytes() if file.exists() else b""
    if not re.search(rb"(?m)^(\xef\xbb\xbf)?/?\.ralph/?\s*$", present):
        newline = b"\r\n" if b"\r\n" in present else b"\n"
        gap = newline if present and not present.endswith(b"\n") else b""
        with file.open("ab") as stream:
            stream.write(gap + b".ralph/" + newline)
        common.echo("added    .ralph/ to .gitignore")
