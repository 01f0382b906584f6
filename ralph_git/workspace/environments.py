"""Giving a work tree its own copy of a Python environment that lies outside of the checkout.

In the original, an agent would change the person's packages, and the checks would use the agent's.
"""

import base64
import hashlib
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from ralph_git.git import disk, trees
from ralph_git.sandbox.policy import env_directory
from ralph_git.workspace import lending, relocation
from ralph_git.workspace.site import Site


def lend(site: Site, directory: Path) -> dict[str, str]:
    """Make the copies that a directory lacks, and return the variables that lead to them."""
    variables, changed = site.shell.environment, dict[str, str]()
    for source in _of_poetry(site) if site.is_mounted else _activated(site):
        copy = directory / source.name
        if copy.exists() or _copy(site, source, copy):
            for name in {"VIRTUAL_ENV", "PATH"}.intersection(variables):
                text = changed.get(name, variables[name])
                changed[name] = relocation.replaced(source, copy, text)
    if site.is_mounted:
        changed["POETRY_VIRTUALENVS_PATH"] = str(directory)
    return changed


def _activated(site: Site) -> Iterator[Path]:
    """Only without a mount: in the sandbox, it is read-only."""
    source = Path(site.shell.environment.get("VIRTUAL_ENV", ""))
    is_outside = source.is_absolute() and not source.is_relative_to(site.checkout.top)
    if is_outside and (source / "pyvenv.cfg").is_file():
        yield source


def _of_poetry(site: Site) -> Iterator[Path]:
    """Poetry keeps them in a cache that the sandbox may write, and finds them by the path."""
    cache = env_directory(
        "POETRY_CACHE_DIR", env_directory("XDG_CACHE_HOME", ".cache") / "pypoetry"
    )
    home, repo = env_directory("POETRY_VIRTUALENVS_PATH", cache / "virtualenvs"), site.checkout
    if not home.is_dir():
        return
    for path in trees.paths(repo, repo.tree_of(repo.head)):
        if posixpath.basename(path) == "pyproject.toml":
            digest = hashlib.sha256(os.fsencode((repo.top / path).parent)).digest()
            yield from home.glob(f"*-{base64.urlsafe_b64encode(digest).decode()[:8]}-py*")
    yield from home.glob("envs.toml")  # which Python `poetry env use` has chosen


def _copy(site: Site, source: Path, copy: Path) -> bool:
    partial = copy.with_name(f".{copy.name}")  # so that a kill leaves no half environment
    copy.parent.mkdir(exist_ok=True)
    disk.remove(partial)
    if error := lending.copy(source.resolve(), partial):
        site.events.warn(f"the work tree gets no copy of {source}: {error}")
        return False
    relocation.rename_environment(partial, source, copy)
    partial.rename(copy)
    return True
