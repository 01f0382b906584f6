"""Finding the commands that install a project's dependencies in a private work tree."""

import json
import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from ralph_git.workspace.dependencies import read_manifest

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
_PYTHON_MANIFESTS = ("pyproject.toml", "requirements.txt")
_ASIDE = re.compile(r"\.|docs?$|examples?$|tests?$")  # folders that are no part of the product
_FOR_TESTS = ("test", "tests", "testing", "dev")  # extras and dependency groups


class Install(NamedTuple):
    command: str
    is_there: bool | None  # whether the tree has what it installs; None if that may lie outside


def find_installs(
    directory: Path,
    top: Path,
    examples: Sequence[Path],
    activated: Path | None = None,
    is_new: Callable[[Path], bool] = lambda _manifest: False,
) -> Iterator[Install]:
    """Yield the commands for a project, the directories above it, and those just below it.

    The examples are the tops of the checkout and of any agent's tree. They show what kind of
    environment is in use, and a directory below counts only if it has one there, or outside.
    `activated` is the tree's own copy of a Python environment from outside of the checkout.
    A manifest `is_new` if a run has written it, so that the person has installed nothing for it.
    """
    above = [folder for folder in (directory, *directory.parents) if folder.is_relative_to(top)]
    for folder in (*reversed(above), *sorted(filter(Path.is_dir, directory.glob("*")))):
        others = (example / folder.relative_to(top) for example in examples)
        example = next(filter(_is_installed, others), None)
        if not (example or folder in above) and _ASIDE.match(folder.name):
            continue
        has_new_package = is_new(folder / "package.json") and not _is_member(folder)
        has_new_python = any(is_new(folder / name) for name in _PYTHON_MANIFESTS)
        python = _python(folder, example, examples, activated)
        if has_new_python and not (python or example):
            python = _new_environment(folder, top)
        if example or folder in above or has_new_package:
            found = [_node(folder, example, has_new_package), python, *_others(folder)]
        elif has_new_python or _may_have_environment_outside(folder, activated):
            found = [python]
        else:
            continue
        place = os.path.relpath(folder, directory)
        for install in filter(None, found):
            there = f"(cd ./{shlex.quote(place)} && {install.command})"
            yield install if place == "." else install._replace(command=there)


def _may_have_environment_outside(folder: Path, activated: Path | None) -> bool:
    if (folder / "uv.lock").exists():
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


def _node(folder: Path, example: Path | None, is_new: bool) -> Install | None:
    """With no lock file, do as the example does. In a workspace, the lock file is further up."""
    if not (folder / "package.json").is_file():
        return None
    command, is_there = _by_lock_file(folder, _NODE), (folder / "node_modules").is_dir()
    if command == "npm ci" and is_there:  # which would first delete all that is installed
        command = "npm install --no-save --no-audit"
    is_alone = not _by_lock_file(folder.parent, _NODE)
    is_wanted = bool(example and (example / "node_modules").is_dir())
    is_wanted = is_wanted or (is_new and any("ependencies" in key for key in read_manifest(folder)))
    if not command and is_alone and is_wanted:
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


def _is_member(folder: Path) -> bool:
    above = folder.parent
    return "workspaces" in read_manifest(above) or (above / "pnpm-workspace.yaml").is_file()


def _new_environment(folder: Path, top: Path) -> Install | None:
    """Make again what an agent had on an earlier night. The rule that ignores it is its trace."""
    files = filter(Path.is_file, (folder / ".gitignore", top / ".gitignore"))
    rules = {
        line.strip("/* ")
        for file in files
        for line in file.read_text("utf-8-sig", "replace").splitlines()
    }
    name = next((name for name in VIRTUAL_ENVIRONMENTS if name in rules), "")
    if not (name and (wanted := [*_declared(folder), *_for_tests(folder)])):
        return None
    if "build-system" in _pyproject(folder) or (folder / "src").is_dir():
        wanted += ["-e."] if "project" in _pyproject(folder) else []
    install = shlex.join([f"{name}/bin/pip", "install", "-q", *wanted])
    return Install(f"python3 -m venv {name} && {install}", bool(virtual_environment(folder)))


def _for_tests(folder: Path) -> list[str]:
    settings = _pyproject(folder)
    tables = (
        settings.get("project", {}).get("optional-dependencies", {}),
        settings.get("dependency-groups", {}),
    )
    wanted = (each for table in tables for name in _FOR_TESTS for each in table.get(name, ()))
    return [each for each in wanted if isinstance(each, str)]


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
    arguments += [] if environment.is_relative_to(examples[0]) else _for_tests(folder)
    top = next(example for example in examples if environment.is_relative_to(example))
    for record in sorted(environment.glob("lib/*/site-packages/*.dist-info/direct_url.json")):
        source = Path(unquote(urlsplit(json.loads(record.read_bytes())["url"]).path))
        for example in examples:  # in a mount, an agent's tree goes by the checkout's path
            if source.is_relative_to(example) and (top / source.relative_to(example)).is_dir():
                inside = top / source.relative_to(example)
                arguments.append(f"-e{os.path.relpath(inside, environment.parent)}")
    return arguments
