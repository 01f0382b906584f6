"""Finding the command that installs a project's dependencies in a fresh work tree."""

import json
import os
import shlex
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

VIRTUAL_ENVIRONMENTS = (".venv", "venv")

_NODE = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm ci",
    "npm-shrinkwrap.json": "npm ci",
}
_PYTHON = {
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm sync",
    "Pipfile.lock": "pipenv sync --dev",
}
_OTHERS = {"Gemfile.lock": "bundle install", "composer.lock": "composer install"}
_TEST_EXTRAS = ("test", "tests", "testing", "dev")


def detect_install_command(directory: Path, top: Path, home: Path) -> str:
    """Return the commands for a project, the directories above it, and those just below it.

    `home` is the top of the user's own checkout. One below counts only if it is installed there.
    """
    above = [folder for folder in (directory, *directory.parents) if folder.is_relative_to(top)]
    below = (f for f in sorted(directory.iterdir()) if _is_installed(home / f.relative_to(top)))
    commands = []
    for folder in (*reversed(above), *below):
        own, place = home / folder.relative_to(top), os.path.relpath(folder, directory)
        found = (_node(folder, own), _python(folder, own, home), _by_lock_file(folder, _OTHERS))
        if command := " && ".join(filter(None, found)):
            commands.append(
                command if place == "." else f"(cd ./{shlex.quote(place)} && {command})"
            )
    return " && ".join(commands)


def _is_installed(folder: Path) -> bool:
    return (folder / "node_modules").is_dir() or bool(_virtual_environment(folder))


def _virtual_environment(folder: Path) -> str:
    return next((n for n in VIRTUAL_ENVIRONMENTS if (folder / n / "pyvenv.cfg").is_file()), "")


def _by_lock_file(folder: Path, commands: dict[str, str]) -> str:
    return next((command for name, command in commands.items() if (folder / name).is_file()), "")


def _node(folder: Path, own: Path) -> str:
    """With no lock file, do as the user did. In a workspace, the lock file is further up."""
    if not (folder / "package.json").is_file() or (folder / "node_modules").exists():
        return ""
    is_alone = (own / "node_modules").is_dir() and not _by_lock_file(folder.parent, _NODE)
    return _by_lock_file(folder, _NODE) or ("npm install --no-package-lock" if is_alone else "")


def _python(folder: Path, own: Path, home: Path) -> str:
    name, command = _virtual_environment(own), _by_lock_file(folder, _PYTHON)
    if (folder / "uv.lock").is_file() and (shutil.which("uv") or not name):
        return "uv sync --frozen" + "".join(f" --extra {extra}" for extra in _test_extras(folder))
    python = shlex.quote(os.path.realpath(own / name / "bin/python"))
    create = f"{python} -m venv {name} && " if name else ""
    if command and (shutil.which(command.split()[0]) or not name):
        return f"{create}env -u VIRTUAL_ENV {command}"  # or it would install into the user's
    return create + _like_users(folder, own / name, home) if name else ""


def _test_extras(folder: Path) -> list[str]:
    with suppress(OSError, ValueError, KeyError, TypeError):
        project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"]
        return [extra for extra in _TEST_EXTRAS if extra in project["optional-dependencies"]]
    return []


def _like_users(folder: Path, environment: Path, home: Path) -> str:
    """Install the versions that the user has, and then what the project's own files ask for."""
    pip, sites = f"{environment.name}/bin/pip", sorted(environment.glob("lib/*/site-packages"))
    local = dict(package for site in sites for package in _local_packages(site, home))
    freeze = [pip, "freeze", "--exclude-editable", *(f"--exclude={name}" for name in local)]
    freeze += (f"--path={site}" for site in sites)
    files = (folder / f"requirements{suffix}.txt" for suffix in ("", "-dev", "-test"))
    own = [f"-r{file.name}" for file in files if file.is_file()]
    own += (f"-e{os.path.relpath(path, environment.parent)}" for path in local.values())
    pinned = f"{shlex.join(freeze)} | {pip} install -q -r /dev/stdin"
    return f"{pinned} && {pip} install -q {shlex.join(own)}" if own else pinned


def _local_packages(site: Path, home: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and the source of each package that was installed from the user's checkout."""
    for record in sorted(site.glob("*.dist-info/direct_url.json")):
        source = Path(unquote(urlsplit(json.loads(record.read_bytes())["url"]).path))
        if source.is_relative_to(home) and source.is_dir():
            yield record.parent.name.partition("-")[0], source
