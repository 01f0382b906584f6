"""Giving a work tree its own copy of a Python environment that lies outside of the checkout.

In the original, an agent would change the person's packages, and the checks would use the agent's.
"""

import base64
import hashlib
import os
import posixpath
import sys
from collections.abc import Iterator
from pathlib import Path

from ralph_git.git import disk, trees
from ralph_git.git.repo import Repo
from ralph_git.sandbox.mounts import is_below, real
from ralph_git.sandbox.policy import env_directory
from ralph_git.workspace import lending, relocation
from ralph_git.workspace.site import Site

_CACHE = "Library/Caches" if sys.platform == "darwin" else ".cache"
# Where these tools would write outside of the project.
_PLACES = ("POETRY_VIRTUALENVS_PATH", "HATCH_DATA_DIR", "PDM_LOG_DIR")


def lend(site: Site, repo: Repo, directory: Path) -> dict[str, str]:
    """Make the copies that a directory lacks, and return the variables that lead to them."""
    environment = site.shell.environment
    variables = {name: environment[name] for name in ("VIRTUAL_ENV", "PATH") if name in environment}
    if directory.is_symlink():  # an agent can write there
        directory.unlink()
    directory.mkdir(exist_ok=True)
    names = dict(_activated(site, repo)) | dict(_of_poetry(site, repo, directory))
    for source, name in names.items():
        copy, is_hidden = directory / name, is_below(real(source), site.shell.sandbox.hidden)
        if copy.exists() or (not is_hidden and _copy(site, source, copy)):
            for key, value in variables.items():
                variables[key] = relocation.replaced(source, copy, value)
    project = repo.top / site.directory
    if (project / "Pipfile").exists() or any(project.glob("*/Pipfile")):
        variables["WORKON_HOME"] = str(directory)  # which virtualenvwrapper reads too
    return variables | dict.fromkeys(_PLACES, str(directory))


def has_python(repo: Repo) -> bool:
    return any(path.endswith(".py") for path in trees.paths(repo, repo.tree_of(repo.head)))


def _activated(site: Site, repo: Repo) -> Iterator[tuple[Path, str]]:
    source = Path(site.shell.environment.get("VIRTUAL_ENV", ""))
    is_outside = source.is_absolute() and not source.is_relative_to(site.checkout.top)
    if is_outside and (source / "pyvenv.cfg").is_file() and has_python(repo):
        yield source, "activated"


def _of_poetry(site: Site, repo: Repo, directory: Path) -> Iterator[tuple[Path, str]]:
    """Yield each with its name for the tree. Poetry puts a hash of the project's path into that."""
    cache = env_directory("POETRY_CACHE_DIR", env_directory("XDG_CACHE_HOME", _CACHE) / "pypoetry")
    home = env_directory("POETRY_VIRTUALENVS_PATH", cache / "virtualenvs")
    if not home.is_dir():
        return
    top = site.checkout.top if site.is_mounted else repo.top
    choices = home / "envs.toml"  # of `poetry env use`
    chosen = choices.read_text("utf-8") if choices.is_file() else ""
    for path in trees.paths(repo, repo.tree_of(repo.head)):
        if posixpath.basename(path) == "pyproject.toml":
            old, new = (_hash((each / path).parent) for each in (site.checkout.top, top))
            chosen = chosen.replace(old, new)
            yield from ((each, each.name.replace(old, new)) for each in home.glob(f"*-{old}-py*"))
    if not os.path.lexists(directory / choices.name):
        (directory / choices.name).write_text(chosen, "utf-8")


def _hash(folder: Path) -> str:
    digest = hashlib.sha256(os.fsencode(real(folder))).digest()
    return base64.urlsafe_b64encode(digest).decode()[:8]


def _copy(site: Site, source: Path, copy: Path) -> bool:
    partial = copy.with_name(f".{copy.name}")  # so that a kill leaves no half environment
    disk.remove(partial)
    if error := lending.copy(source.resolve(), partial):
        site.events.warn(f"the work tree gets no copy of {source}: {error}")
        return False
    relocation.rename_environment(partial, source, copy)
    partial.rename(copy)
    return True
