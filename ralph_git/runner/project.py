"""The project: the directory that has the goal and the config, inside a repository."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ralph_git.config.load import CONFIG_FILE
from ralph_git.config.settings import Layer
from ralph_git.errors import RalphError
from ralph_git.git.repo import Repo, create_repo, open_repo

GOAL_FILES = ("PROMPT.md", "PROMPT.md.j2")
GOAL_KEYS = ("goal.promptFile", "goal.prd", "goal.template")
_BEFORE_A_PROJECT = (".DS_Store", *GOAL_FILES)
_PATH_KEYS = (*GOAL_KEYS, "memory.lessons")


@dataclass(frozen=True)
class Project:
    repo: Repo
    directory: Path

    @property
    def prefix(self) -> str:
        return self.repo_path(self.directory).removesuffix(".")

    @property
    def at_home(self) -> "Project":
        """The same project in the person's checkout, if this is in a private work tree."""
        if not self.repo.is_added_by_ralph:
            return self
        return Project(open_repo(self.repo.home), self.repo.home / self.prefix)

    def repo_path(self, path: Path) -> str:
        """Return a path as git names it, or an empty string if it is outside the repository."""
        real = (self.directory / path).resolve()
        inside = real.is_relative_to(self.repo.top)
        return real.relative_to(self.repo.top).as_posix() if inside else ""

    def find(self, name: str) -> Path | None:
        """Find a file in the project's directory, in any letter case."""
        matches = (p for p in self.directory.iterdir() if p.name.lower() == name.lower())
        return min(filter(Path.is_file, matches), key=lambda p: p.name != name, default=None)

    def resolve_paths(self, overrides: Layer, cwd: Path) -> Layer:
        """Make the paths in settings that were typed in `cwd` relative to the project."""

        def resolve(value: str) -> str:
            path = cwd / Path(value).expanduser()
            return os.path.relpath(path, self.directory) if self.repo_path(path) else str(path)

        resolved: Layer = {key: resolve(overrides[key]) for key in _PATH_KEYS if key in overrides}
        for key in overrides.keys() & {"sandbox.writable", "sandbox.hide"}:
            resolved[key] = [str(cwd / Path(path).expanduser()) for path in overrides[key]]
        if holdout := overrides.get("gate.holdout"):
            resolved["gate.holdout"] = str(cwd / Path(holdout).expanduser())
        return overrides | resolved


def open_project(directory: Path) -> Project:
    if not directory.is_dir():
        raise RalphError(f"there is no directory {directory}.", "Name the project's directory.")
    return Project(open_repo(directory), directory.resolve())


def create_repo_if_empty(directory: Path, say: Callable[[str], None]) -> None:
    """A directory with files is left alone, since they would all go into the first commit."""
    if any(each.name not in _BEFORE_A_PROJECT for each in directory.iterdir()):
        return
    if not any((each / ".git").exists() for each in directory.parents):
        create_repo(directory)
        say(f"created a git repository in {directory}")


def find_project(directory: Path) -> Project:
    """Open the nearest directory that has a goal or a config, or else this one."""
    here = open_project(directory)
    parents = (here.directory, *here.directory.parents)
    candidates = (Project(here.repo, p) for p in parents if p.is_relative_to(here.repo.top))
    return next((p for p in candidates if any(map(p.find, (CONFIG_FILE, *GOAL_FILES)))), here)
