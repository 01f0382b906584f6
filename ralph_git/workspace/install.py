"""Finding the commands that install a project's dependencies in a private work tree."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

VIRTUAL_ENVIRONMENTS = (".venv", "venv")
_PURPOSES = ("base", "common", "main", "dev", "development", "local", "test", "tests", "testing")
_LAYOUTS = ("requirements-{}", "requirements_{}", "requirements/{}", "{}-requirements")
REQUIREMENTS = (
    *("requirements.txt", "test/requirements.txt", "tests/requirements.txt"),
    *(f"{layout.format(purpose)}.txt" for layout in _LAYOUTS for purpose in _PURPOSES),
)

_NODE = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile --config.confirmModulesPurge=false",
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
_ASIDE = re.compile(r"\.|docs?$|examples?$|tests?$")  # folders that are no part of the product
_FOR_TESTS = ("test", "tests", "testing", "dev")  # extras and dependency groups


class Install(NamedTuple):
    command: str
    is_there: bool | None  # whether the tree has what it installs; None if that may lie outside


def find_installs(
    directory: Path, top: Path, examples: Sequence[Path], activated: Path | None = None
) -> Iterator[Install]:
    """Yield the commands for a project, the directories above it, and those just below it.

    The examples are the tops of the checkout and of any agent's tree. They show what kind of
    environment is in use, and a directory below counts only if it has one there, or outside.
    `activated` is the tree's own copy of a Python environment from outside of the checkout.
    """
    above = [folder for folder in (directory, *directory.parents) if folder.is_relative_to(top)]
    for folder in (*reversed(above), *sorted(filter(Path.is_dir, directory.glob("*")))):
        others = (example / folder.relative_to(top) for example in examples)
        example = next(filter(_is_installed, others), None)
        python = _python(folder, example, examples, activated)
        if example or folder in above:
            found = [_node(folder, example), python, *_others(folder)]
        else:
            found = [python] if _may_have_environment_outside(folder, activated) else []
        place = os.path.relpath(folder, directory)
        for install in filter(None, found):
            there = f"(cd ./{shlex.quote(place)} && {install.command})"
            yield install if place == "." else install._replace(command=there)


def _may_have_environment_outside(folder: Path, activated: Path | None) -> bool:
    if _ASIDE.match(folder.name) or (folder / "uv.lock").exists():
        return False
    command = _by_lock_file(folder, _PYTHON)
    return bool(shutil.which(command.split()[0]) if command else activated)


def _is_installed(folder: Path) -> bool:
    return (folder / "node_modules").is_dir() or bool(virtual_environment(folder))


def virtual_environment(folder: Path) -> str:
    return next((n for n in VIRTUAL_ENVIRONMENTS if (folder / n / "pyvenv.cfg").is_file()), "")


def _by_lock_file(folder: Path, commands: dict[str, str]) -> str:
    return next((command for name, command in commands.items() if (folder / name).is_file()), "")


def _others(folder: Path) -> Iterator[Install]:
    if (folder / "Gemfile.lock").is_file():
        yield Install("bundle install", None)
    if (folder / "composer.lock").is_file():
        yield Install("composer install", (folder / "vendor").is_dir())


def _node(folder: Path, example: Path | None) -> Install | None:
    """With no lock file, do as the example does. In a workspace, the lock file is further up."""
    if not (folder / "package.json").is_file():
        return None
    command, is_there = _by_lock_file(folder, _NODE), (folder / "node_modules").is_dir()
    if command == "npm ci" and is_there:  # which would first delete all that is installed
        command = "npm install --no-save --no-audit"
    is_alone = not _by_lock_file(folder.parent, _NODE)
    if not command and is_alone and example and (example / "node_modules").is_dir():
        command = "npm install --no-package-lock --no-audit"
    return Install(command, is_there) if command else None


def _python(
    folder: Path, example: Path | None, examples: Sequence[Path], activated: Path | None
) -> Install | None:
    own, name = virtual_environment(folder), virtual_environment(example) if example else ""
    if (folder / "uv.lock").is_file() and (shutil.which("uv") or not name):
        return Install(
            shlex.join(["uv", "sync", "--frozen", "--inexact", *_for_uv(folder)]), bool(own)
        )
    create = ""
    if example and name:
        python = os.path.realpath(example / name / "bin/python")
        create = f"{shlex.quote(python)} -m venv {name} && "
    command = _by_lock_file(folder, _PYTHON)
    if command and (shutil.which(command.split()[0]) or not name):
        if activated and not name:
            return Install(command, True)
        # With one of these variables, it would install into the person's environment.
        command = f"{'' if own else create}env -u VIRTUAL_ENV -u CONDA_PREFIX {command}"
        return Install(command, bool(own))
    if activated and not name and (wanted := _declared(folder)):
        pip = ["pip"] if (activated / "bin/pip").exists() else ["uv", "pip"]
        return Install(shlex.join([*pip, "install", "-q", *wanted]), True)
    if not (example and name):
        return None
    steps = [] if own else [_versions(example / name, examples[0])]
    steps.append(_requirements(folder, example / name, examples))
    calls = (shlex.join([f"{name}/bin/pip", "install", "-q", *step]) for step in steps if step)
    return Install(create + (" && ".join(calls) or "true"), bool(own))


def _pyproject(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))
    return {}


def _for_uv(folder: Path) -> Iterator[str]:
    settings = _pyproject(folder)
    extras = settings.get("project", {}).get("optional-dependencies", {})
    yield from (f"--extra={name}" for name in _FOR_TESTS if name in extras)
    groups = settings.get("dependency-groups", {})
    yield from (f"--group={name}" for name in _FOR_TESTS if name in groups)


def _versions(environment: Path, checkout: Path) -> list[str]:
    """List the person's packages. Of an agent's only pytest counts: the rest needs a manifest."""
    records = sorted(environment.glob("lib/*/site-packages/*.dist-info"))
    from_index = (each.stem for each in records if not (each / "direct_url.json").exists())
    versions = [name.replace("-", "==", 1) for name in from_index if not name.startswith("pip-")]
    if environment.is_relative_to(checkout):
        return versions
    return [version for version in versions if version.startswith("pytest")]


def _declared(folder: Path) -> list[str]:
    files = [f"-r{name}" for name in REQUIREMENTS if (folder / name).is_file()]
    return [*files, *map(str, _pyproject(folder).get("project", {}).get("dependencies", ()))]


def _requirements(folder: Path, environment: Path, examples: Sequence[Path]) -> list[str]:
    """List what the project's own files ask for, and its packages that the example has."""
    arguments = _declared(folder)
    top = next(example for example in examples if environment.is_relative_to(example))
    for record in sorted(environment.glob("lib/*/site-packages/*.dist-info/direct_url.json")):
        source = Path(unquote(urlsplit(json.loads(record.read_bytes())["url"]).path))
        for example in examples:  # in a mount, an agent's tree goes by the checkout's path
            if source.is_relative_to(example) and (top / source.relative_to(example)).is_dir():
                inside = top / source.relative_to(example)
                arguments.append(f"-e{os.path.relpath(inside, environment.parent)}")
    return arguments
