"""What a user asked for, and where."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ralph_git.config import CONFIG_FILE
from ralph_git.history.repo import Repo, open_repo
from ralph_git.settings import Layer

GOAL_FILES = ("PROMPT.md", "PROMPT.md.j2")
GOAL_KEYS = ("goal.promptFile", "goal.prd", "goal.template")
_PATH_KEYS = (*GOAL_KEYS, "memory.lessons")


@dataclass(frozen=True)
class Request:
    goal: str | None = None
    given: Layer = field(default_factory=dict)  # flags over environment
    name: str = ""
    new: bool = False
    resume: bool = False
    run: str | None = None  # to resume
    allow_dirty: bool = False
    worktree: bool = False
    clean_slate: bool = False
    base: str = ""
    skip_if_green: bool = False
    needs_setup: bool = False  # the checkout is fresh, though no worktree of ours
    confirm: Callable[[str], bool] = lambda _question: False


@dataclass(frozen=True)
class Project:
    repo: Repo
    directory: Path  # of the goal and the config; agent and checks run here

    @property
    def prefix(self) -> str:
        return self.from_top(self.directory).removesuffix(".")

    def from_top(self, path: Path) -> str:
        """As git names it; empty if it is outside."""
        real = (self.directory / path).resolve()
        inside = real.is_relative_to(self.repo.top)
        return real.relative_to(self.repo.top).as_posix() if inside else ""

    def find(self, name: str) -> Path | None:
        """A file of the project's, in whatever letter case it was saved."""
        alike = (p for p in self.directory.iterdir() if p.name.lower() == name.lower())
        return min(filter(Path.is_file, alike), key=lambda p: p.name != name, default=None)

    def anchored(self, given: Layer, typed_in: Path) -> Layer:
        """Paths that were typed in one directory, as seen from the project's."""

        def anchor(value: str) -> str:
            path = typed_in / Path(value).expanduser()
            return os.path.relpath(path, self.directory) if self.from_top(path) else str(path)

        anchored: Layer = {key: anchor(given[key]) for key in _PATH_KEYS if key in given}
        for key in given.keys() & {"sandbox.writable", "sandbox.hide"}:
            anchored[key] = [str(typed_in / Path(path).expanduser()) for path in given[key]]
        return given | anchored


def locate(directory: Path) -> Project:
    """The nearest directory with a goal or a config; with neither, this one."""
    repo, here = open_repo(directory), directory.resolve()
    inside = (place for place in (here, *here.parents) if place.is_relative_to(repo.top))
    projects = (Project(repo, place) for place in inside)
    marked = (p for p in projects if any(map(p.find, (CONFIG_FILE, *GOAL_FILES))))
    return next(marked, Project(repo, here))
