"""`ralph init`: creating a project's goal, plan and config."""

import json
import re
import shutil
from pathlib import Path

import click

from ralph_git.cli import common
from ralph_git.config.load import CONFIG_FILE
from ralph_git.config.settings import AGENT_NAMES, BY_KEY
from ralph_git.gate.detect import detect_test_command
from ralph_git.git.repo import open_repo
from ralph_git.runner import inputs
from ralph_git.runner.project import GOAL_FILES, Project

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
    """Create .ralph/, ralph.config.json, PROMPT.md and PRD.md. Nothing is overwritten."""
    project = Project(open_repo(project_dir), project_dir)
    check = detect_test_command(project_dir, project.repo.top)
    wrote_config = _create(project, (CONFIG_FILE,), _config(check, agent))
    _create(project, GOAL_FILES, inputs.example("PROMPT.md"))
    _create(project, inputs.PLAN_FILES, inputs.example("PRD.md"))
    (project.repo.top / ".ralph").mkdir(exist_ok=True)
    _ignore(project.repo.top / ".gitignore")
    if wrote_config and check:
        common.echo(f"The check is `{check}`. Change it under gate.verify in {CONFIG_FILE}.")
    elif wrote_config:
        common.echo(f"No test command was found. Put one under gate.verify in {CONFIG_FILE}.")
    common.echo("Next: write your goal into PROMPT.md, and start with `ralph run`.")


def _create(project: Project, names: tuple[str, ...], text: str) -> bool:
    if present := next(filter(None, map(project.find, names)), None):
        common.echo(f"kept     {present.name}")
        return False
    with (project.directory / names[0]).open("x", encoding="utf-8") as file:
        file.write(text)
    common.echo(f"created  {names[0]}")
    return True


def _config(check: str, agent: str | None) -> str:
    sections: dict[str, dict[str, object]] = {"gate": {"verify": [check] if check else []}}
    if agent or any(map(shutil.which, AGENT_NAMES)):
        sections["agent"] = {"name": agent, "review": True} if agent else {"review": True}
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
