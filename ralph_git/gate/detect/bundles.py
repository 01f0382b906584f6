"""Readers for tox and pre-commit, which would install environments of their own.

Their checks are taken out, to run in the project's environment.
"""

import configparser
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ralph_git.gate import shell
from ralph_git.gate.detect import tools
from ralph_git.gate.detect.files import ProjectFiles, Table, items, string, strings, table
from ralph_git.gate.shell import joined

_HOOKS = {
    "ruff": "ruff check",
    "ruff-check": "ruff check",
    "ruff-format": "ruff format --check",
    "black": "black --check .",
    "isort": "isort --check .",
    "flake8": "flake8",
    "codespell": "codespell",
    "typos": "typos",
    "eslint": "eslint .",
    "prettier": "prettier --check .",
    "golangci-lint": "golangci-lint run",
}
_FIXING = re.compile(r" --(fix|exit-non-zero-on-\w+)(?!\S)")


class Unpacked(NamedTuple):
    command: str
    refusal: str = ""


def unpack(
    files: ProjectFiles, statement: str, folder: str, variables: Mapping[str, str]
) -> Iterator[Unpacked]:
    """Yield the commands that a statement stands for, which for most is the statement itself."""
    call = next(shell.calls(statement, folder), None)
    words = tools.unwrapped(call.words) if call else ()
    if tools.starts_with("tox", words):
        chosen = re.search(r" -e ?(\S+)", " ".join(words))
        names = chosen[1] if chosen else variables.get("TOX_ENV") or variables.get("TOXENV", "py")
        for command in tox_commands(files, folder, names.split(",")):
            yield from _unless_hooks(files, command, folder)
    else:
        yield from _unless_hooks(files, statement, folder)


def tox_commands(files: ProjectFiles, folder: str, names: list[str]) -> list[str]:
    environments = _tox_environments(files, folder)
    found = (environments.get(name) or environments.get("", []) for name in names)
    # An argument with a substitution names a place of tox's own, or a choice of the user's.
    commands = (re.sub(r"\{posargs:([^{}]*)\}", r"\1", c) for each in found for c in each)
    commands = (re.sub(r"\{(toxinidir|tox_root)\}", ".", each) for each in commands)
    commands = (re.sub(r"\{env_?python\}", "python", each) for each in commands)
    return [re.sub(r"( --?[\w-]+)? [^\s-]\S*\{\S*| \S*\{\S*", "", each) for each in commands]


def _unless_hooks(files: ProjectFiles, command: str, folder: str) -> Iterator[Unpacked]:
    call = next(shell.calls(command, folder), None)
    if call and tools.starts_with("(pre.commit|prek) run", tools.unwrapped(call.words)):
        yield from hooks(files, folder)
    else:
        yield Unpacked(command)


def hooks(files: ProjectFiles, folder: str) -> Iterator[Unpacked]:
    for repo in items(files.data(joined(folder, ".pre-commit-config.yaml")).get("repos")):
        for hook in map(table, items(table(repo).get("hooks"))):
            stages = strings(hook.get("stages"))
            if stages and not {"commit", "pre-commit"}.intersection(stages):
                continue
            if command := _hook_command(hook):
                yield Unpacked(command)
            else:
                yield Unpacked(string(hook.get("id")), "is a hook that only pre-commit can run")


def _hook_command(hook: Table) -> str:
    entry = string(hook.get("entry"))
    if not entry:
        return _HOOKS.get(string(hook.get("id")), "")
    command = _FIXING.sub("", " ".join([entry, shlex.join(strings(hook.get("args")))])).strip()
    command = re.sub(r"\b(ruff format|black)\b(?!.* --check)", r"\1 --check", command)
    takes_files = hook.get("pass_filenames") != "false"
    return f"{command} ." if takes_files and re.search(r"black|mypy$|eslint", command) else command


def _tox_environments(files: ProjectFiles, folder: str) -> dict[str, list[str]]:
    """Return each one's commands. The base has an empty name."""
    settings = files.data(joined(folder, "tox.toml")) or table(
        files.data(joined(folder, "pyproject.toml")), "tool", "tox"
    )
    if "env_run_base" in settings or "env" in settings:
        every = {"": settings.get("env_run_base"), **table(settings, "env")}
        return {name: _toml_commands(each) for name, each in every.items()}
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(files.text(joined(folder, "tox.ini")))
    except configparser.Error:
        return {}
    sections = (name for name in parser.sections() if name.partition(":")[0] == "testenv")
    return {x.partition(":")[2]: _ini_commands(parser[x].get("commands", "")) for x in sections}


def _toml_commands(environment: Any) -> list[str]:
    commands = items(table(environment).get("commands"))
    return [" ".join(w if "{" in w else shlex.quote(w) for w in strings(each)) for each in commands]


def _ini_commands(text: str) -> list[str]:
    """Leave out a line whose failure is ignored, and one that is only for some environments."""
    lines = map(str.strip, text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not re.match(r"-|[\w!,{}.-]+: ", line)]
