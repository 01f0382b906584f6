"""Removing the Python packages that a commit no longer asks for. Their installers leave them."""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.workspace.dependencies import is_manifest
from ralph_git.workspace.install import REQUIREMENTS, virtual_environment

_NAME = r"[A-Za-z0-9][\w.-]*"
_REQUIRED = re.compile(rf"(?m)^Requires-Dist: ({_NAME})(?!.*\bextra\b)")


def find_uninstalls(repo: Repo, top: Path, directory: str, old: str, new: str) -> Iterator[str]:
    """Yield a command for each virtual environment that has a package which only `old` declares."""
    changed = filter(is_manifest, trees.changed_paths(repo, old, new))
    for folder in sorted(set(map(posixpath.dirname, changed))):
        if not (name := virtual_environment(top / folder)):
            continue
        environment = top / folder / name
        dropped = dropped_packages(repo, old, new, folder)
        if names := sorted(dropped - _normalized(_needed_by_others(environment))):
            path = posixpath.relpath(posixpath.join(folder, name), directory or ".")
            if (environment / "bin/pip").exists():
                yield shlex.join([f"./{path}/bin/python", "-m", "pip", "uninstall", "-qy", *names])
            else:
                yield shlex.join(["uv", "pip", "uninstall", "-q", f"--python=./{path}", *names])


def dropped_packages(repo: Repo, old: str, new: str, folder: str) -> set[str]:
    """Return what a folder's manifests declare in `old`, and no manifest of `new` mentions."""
    names = (re.match(_NAME, line) for line in requirements(repo, old, folder))
    declared = _normalized(name[0] for name in names if name)
    return declared - _normalized(_words(repo, new)) if declared else declared


def requirements(repo: Repo, tree: str, folder: str) -> list[str]:
    """List only what an install would bring back, should a later commit ask for it again."""

    def read(name: str) -> str:
        return trees.read_text(repo, tree, posixpath.join(folder, name))

    lines = [line for name in REQUIREMENTS for line in read(name).splitlines()]
    with suppress(ValueError, KeyError, TypeError):
        lines += map(str, tomllib.loads(read("pyproject.toml"))["project"]["dependencies"])
    lines = [re.split(r"\s+(#|--|\\)", line)[0].strip() for line in lines]
    return [line for line in lines if re.match(rf"{_NAME}(?![\w.+:/-])", line)]


def _words(repo: Repo, tree: str) -> Iterator[str]:
    for path in filter(is_manifest, trees.paths(repo, tree)):
        if path.endswith((".toml", ".txt", ".in", ".cfg", ".py", "uv.lock", "poetry.lock")):
            yield from re.findall(_NAME, re.sub("#.*", "", trees.read_text(repo, tree, path)))


def _needed_by_others(environment: Path) -> Iterator[str]:
    for record in environment.glob("lib/*/site-packages/*.dist-info/METADATA"):
        if not record.with_name("direct_url.json").exists():  # as the project's own record has
            yield from _REQUIRED.findall(record.read_text("utf-8", "replace"))


def _normalized(names: Iterable[str]) -> set[str]:
    return {re.sub(r"[-_.]+", "-", name).lower() for name in names}
