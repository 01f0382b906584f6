"""Refusing a --holdout that the agent could read, or that no check could run."""

from dataclasses import replace
from pathlib import Path

from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import tests_in
from ralph_git.git import excludes, trees
from ralph_git.runner.project import Project
from ralph_git.sandbox.bubblewrap import INSTALL_HINT
from ralph_git.sandbox.policy import Sandbox
from ralph_git.text import one_line
from ralph_git.workspace import holdout_files


def with_holdout(project: Project, settings: Settings) -> Settings:
    """Return the settings with the directory's full path, once it is seen to be fit."""
    if not settings.holdout:
        return settings
    home = project.at_home
    directory = (home.directory / Path(settings.holdout).expanduser()).resolve()
    if settings.no_verify:
        raise RalphError("with --no-verify, no check runs the --holdout tests.", "Drop one.")
    if home.directory.is_relative_to(directory):
        raise RalphError(
            f"--holdout: {directory} has the project in it.", "Name a directory beside the project."
        )
    if not (files := holdout_files.read(directory, project.prefix)):
        raise RalphError(
            f"--holdout: {directory} is no directory, or has no files.",
            "Put the tests there, at the paths that they would have in the project.",
        )
    if (inside := home.repo_path(directory)) and not excludes.is_ignored(home.repo.top, inside):
        raise RalphError(
            f"--holdout: git does not ignore {inside}, so the agent would get it.",
            "Move it out of the repository, or add it to .gitignore before any commit has it.",
        )
    _refuse_if_in_git(home, files)
    return replace(settings, holdout=str(directory))


def refuse_if_not_hidden(settings: Settings, sandbox: Sandbox) -> None:
    if settings.holdout and sandbox.kind == "agents-own":
        raise RalphError(
            f"nothing would hide --holdout from the agent, since {sandbox.unavailable_reason}.",
            f"{INSTALL_HINT} To go on although it can be read: --sandbox none",
        )


def _refuse_if_in_git(home: Project, files: holdout_files.Files) -> None:
    """A copy of a test that the project has is no secret."""
    repo, tree = home.repo, home.repo.tree_of(home.repo.head)
    for path, data in files.items():
        is_test = any(tests_in(SourceFile(path, data)))
        if is_test and trees.is_only_in_history(repo, tree, data):
            raise RalphError(
                f"--holdout: git has a copy of {one_line(path)}, which the agent could read.",
                "Take it out of the holdout, or use tests that were never committed or staged.",
            )
