"""Writing a command so that it runs in the project's own environment, before anything on PATH."""

import os
import re
import shlex
from collections.abc import Iterator

from ralph_git.gate.detect import tools
from ralph_git.gate.detect.files import ProjectFiles, string, upwards
from ralph_git.gate.shell import Call, joined
from ralph_git.text import relative_to
from ralph_git.workspace.install import virtual_environment

_PROGRAM_FOLDERS = ("node_modules/.bin", "vendor/bin")
_PYTHON_MANAGERS = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "pdm.lock": "pdm",
    "Pipfile": "pipenv",
}
_NODE_MANAGERS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}


def ways_to_run(files: ProjectFiles, call: Call, language: str) -> list[str]:
    """Return the commands that may run a call here, the likeliest first."""
    words = call.words
    if words[0] == "nr":
        runner = node_manager(files, call.folder)
        return [call._replace(written=(runner, "run", *call.written[1:])).text]
    if words[0] == "bundle":  # without it, other versions of the gems would load
        return [call.text]
    if position := tools.after(tools.FETCHERS, words):
        return list(_located(files, call._replace(written=call.written[position:]), language))
    if position := tools.after(tools.LAUNCHERS, words):
        bare = list(_located(files, call._replace(written=call.written[position:]), language))
        if language == "python" and python_environment(files, call.folder):
            return bare  # the launcher would change what is installed there
        return [call.text, *bare]
    return list(_located(files, call, language))


def with_python_environment(files: ProjectFiles, script: str, folder: str) -> str:
    """For a script that calls programs by their bare names."""
    if not (environment := python_environment(files, folder)):
        return script
    return f'export PATH="$PWD"/{shlex.quote(environment)}/bin:"$PATH" && {script}'


def python_environment(files: ProjectFiles, folder: str) -> str:
    """Return the path from a folder to the nearest virtual environment."""
    for each in upwards(folder):
        if name := virtual_environment(files.installed / each):
            return relative_to(joined(each, name), folder)
    return ""


def has_pytest(files: ProjectFiles, folder: str) -> bool:
    if environment := python_environment(files, folder):
        return (files.installed / folder / environment / "bin/pytest").exists()
    return bool(_python_manager(files, folder)) or files.is_on_path("pytest")


def node_manager(files: ProjectFiles, folder: str) -> str:
    for each in upwards(folder):
        declared = string(files.data(joined(each, "package.json")).get("packageManager"))
        if match := re.match(r"(npm|pnpm|yarn|bun)@", declared):
            return match[1]
        for lock, manager in _NODE_MANAGERS.items():
            if files.find(each, lock):
                return manager
    return "npm"


def _located(files: ProjectFiles, call: Call, language: str) -> Iterator[str]:
    def replaced(*program: str) -> str:
        return call._replace(written=(*program, *call.written[1:])).text

    name = call.words[0]
    if own := _own_program(files, call.folder, name):
        yield replaced(shlex.quote(own))
    elif re.search(r"(mvn|gradle)w$", name):
        yield call.text
        yield replaced("mvn" if "mvn" in name else "gradle")
    elif language == "python":
        yield from (replaced(*program) for program in _python_programs(files, call))
    else:
        yield call.text


def _own_program(files: ProjectFiles, folder: str, name: str) -> str:
    if "/" in name or name in ("node", "npm", "pnpm", "yarn", "bun", "composer"):
        return ""
    paths = (joined(up, f"{bin}/{name}") for up in upwards(folder) for bin in _PROGRAM_FOLDERS)
    found = next((path for path in paths if os.path.lexists(files.installed / path)), "")
    return found and relative_to(found, folder)


def _python_programs(files: ProjectFiles, call: Call) -> list[tuple[str, ...]]:
    """List what may stand for a call's program. `-m` also finds the project's own modules."""
    name, written = call.words[0], call.written[0]
    is_python = bool(re.fullmatch(r"python[\d.]*", name))
    manager = _python_manager(files, call.folder)
    managed: list[tuple[str, ...]] = [(manager, "run", written)] if manager else []
    if not (environment := python_environment(files, call.folder)):
        if is_python:
            return managed or [(written if files.is_on_path(name) else "python3",)]
        return [*(managed or [("python3", "-m", name)] * (name == "pytest")), (written,)]
    programs = shlex.quote(f"{environment}/bin")
    is_own = (
        "/" not in name and (files.installed / call.folder / environment / "bin" / name).exists()
    )
    if is_python:
        return [(f"{programs}/python",)]
    if name == "pytest":  # another's would lack the project's packages
        return [(f"{programs}/python", "-m", name), *([] if is_own else managed or [(written,)])]
    if is_own:
        return [(f"{programs}/{name}",)]
    return [(f'PATH="$PWD"/{programs}:"$PATH"', written)]


def _python_manager(files: ProjectFiles, folder: str) -> str:
    for lock, manager in _PYTHON_MANAGERS.items():
        if any(files.find(each, lock) for each in upwards(folder)) and files.is_on_path(manager):
            return manager
    return ""
