"""The files in which checks are looked for. One that is broken is noted, and says nothing."""

import json
import posixpath
import re
import shutil
import tomllib
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from ralph_git.errors import RalphError
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.text import parent_directories, parse_yaml, sanitize
from ralph_git.workspace.check_tree import CheckPlace

_MAX_BYTES = 1_000_000
# What lies there is no part of the product, even if it has a manifest.
_ASIDE = re.compile(
    r"(?i)(^|/)(\.[^/]*|_*(examples?|samples?|demos?|docs?|website|fixtures?|templates?|testdata"
    r"|bench\w*|fuzz\w*|playgrounds?|sandbox|vendor|third.?party|externals?|node_modules"
    r"|tests?|specs?|e2e)_*)(/|$)|\{\{"
)

Table = Mapping[str, Any]
_T = TypeVar("_T")


@dataclass
class ProjectFiles:
    repo: Repo
    tree: str
    installed: Path  # the top of a work tree that has the project's dependencies
    environment: Mapping[str, str]
    unreadable: list[str] = field(default_factory=list)  # so far
    _read: dict[tuple[object, str], object] = field(default_factory=dict)

    @cached_property
    def paths(self) -> list[str]:
        """A name that is no text, as one that is not UTF-8, fits in no command and no journal."""
        return [path for path in self._all_paths if sanitize(path) == path]

    @property
    def misnamed(self) -> list[str]:
        return [path for path in self._all_paths if sanitize(path) != path]

    @cached_property
    def _all_paths(self) -> list[str]:
        return trees.paths(self.repo, self.tree)

    @cached_property
    def names(self) -> Mapping[str, list[str]]:
        """The names of the files in each folder."""
        names = defaultdict(list)
        for path in self.paths:
            folder, _, name = path.rpartition("/")
            names[folder].append(name)
        return dict(names)

    @cached_property
    def _folders(self) -> set[str]:
        return {"", *(each for folder in self.names for each in upwards(folder))}

    def find(self, folder: str, *globs: str) -> str:
        """Return the path of a folder's file that matches, going by the order of the globs."""
        for glob in globs:
            if "*" not in glob:
                if self.has(path := posixpath.join(folder, glob)):
                    return path
            elif names := [n for n in self.names.get(folder, ()) if fnmatchcase(n, glob)]:
                return posixpath.join(folder, names[0])
        return ""

    def has(self, path: str) -> bool:
        """Return whether it is a file or a folder."""
        folder, _, name = path.rpartition("/")
        return name in self.names.get(folder, ()) or path in self._folders

    def is_folder(self, path: str) -> bool:
        return path in self._folders

    def text(self, path: str) -> str:
        if not self.has(path):
            return ""
        data = trees.content(self.repo, trees.find(self.repo, self.tree, path), _MAX_BYTES)
        return data.decode("utf-8-sig", "replace").replace("\r\n", "\n")

    def data(self, path: str) -> Table:
        """Parse a file of JSON, TOML or YAML."""
        return self.read_once(_read_data, path)

    def read_once(self, read: "Callable[[ProjectFiles, str], _T]", path: str) -> _T:
        if (read, path) not in self._read:
            self._read[read, path] = read(self, path)
        return cast("_T", self._read[read, path])

    def is_on_path(self, program: str) -> bool:
        return bool(shutil.which(program, path=self.environment.get("PATH")))


def files_in(place: CheckPlace, tree: str) -> ProjectFiles:
    """For a place that shows the tree, with its dependencies."""
    return ProjectFiles(place.repo, tree, place.top, place.shell.environment)


def files_at_home(place: CheckPlace, tree: str) -> ProjectFiles:
    """For a first look, for which no check tree has to be made."""
    return ProjectFiles(place.repo, tree, place.site.checkout.top, place.site.shell.environment)


def _read_data(files: ProjectFiles, path: str) -> Table:
    text = files.text(path)
    try:
        return table(_parse(text, path)) if text.strip() else {}
    except (ValueError, RecursionError, RalphError):
        files.unreadable.append(path)
        return {}


def _parse(text: str, path: str) -> Any:
    if path.endswith(".toml"):
        return tomllib.loads(text)
    return json.loads(text) if path.endswith(".json") else parse_yaml(text, path)


def table(value: Any, *keys: str) -> Table:
    """Return the table that these keys lead to, or an empty one."""
    for key in keys:
        value = table(value).get(key)
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """Many formats take one value where a list may stand."""
    if isinstance(value, list):
        return value
    return [value] if value else []


def strings(value: Any) -> list[str]:
    return [each for each in items(value) if isinstance(each, str)]


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def upwards(folder: str) -> list[str]:
    """List a folder and those above it, up to the top."""
    return [folder, *reversed(parent_directories(folder)), ""] if folder else [""]


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def is_aside(folder: str, root: str) -> bool:
    return bool(_ASIDE.search(folder.removeprefix(root)))
