"""Following a check's command to the scripts, make recipes and npm scripts that it runs."""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ralph_git.gate.baseline import makefile
from ralph_git.git import trees
from ralph_git.git.repo import Repo

_PACKAGE_RUNNER = re.compile(r"\b(npm|pnpm|yarn|bun|run-[sp]|npm-run-all|turbo|lerna|nx|nr)\b")
_IN_OTHER_PACKAGES = re.compile(
    r"\b(turbo|lerna|nx|workspaces?)\b|\s(-[rwCF]|-ws|--(recursive|filter|prefix|dir|cwd))\b"
)
_CHECK_LIKE_NAME = re.compile(
    r"(^|[/_-]|run)(check|verify|test|bench|measure|score|eval|lint|perf|ci\.)[^/]*$"
)
_LAUNCHERS = {"sh", "bash", "dash", "zsh", "ksh", ".", "source", "exec", "env", "time", "timeout"}


class _Command(NamedTuple):
    text: str
    directory: str
    is_in_script: bool = False  # there, a shell script with another name may be the code under test


@dataclass
class CheckUses:
    commands: list[str] = field(default_factory=list)
    scripts: set[str] = field(default_factory=set)
    in_package_json: set[tuple[str, str]] = field(default_factory=set)  # its path, a script's name
    makefiles: dict[str, str] = field(default_factory=dict)  # their text by path

    def npm_scripts(self, path: str) -> set[str]:
        return {name for file, name in self.in_package_json if file == path}


def find_uses(repo: Repo, tree: str, directory: str, commands: Iterable[str]) -> CheckUses:
    uses, seen = CheckUses(), set()
    pending = [_Command(text, directory) for text in commands if text]
    while pending:
        if (command := pending.pop()) not in seen:
            seen.add(command)
            uses.commands.append(command.text)
            for simple in _simple_commands(command):
                pending += _script_contents(repo, tree, simple, uses)
                pending += _recipes(repo, tree, simple, uses)
                pending += _npm_scripts(repo, tree, simple, uses)
    return uses


def _simple_commands(command: _Command) -> Iterator[_Command]:
    directory = command.directory
    for text in re.split(r"[;&|\n]+|(?<!\$)\(|\)(?=\s*$)", command.text):
        if (words := _words(text))[:1] == ["cd"]:
            directory = posixpath.normpath(posixpath.join(directory, *words[1:2]))
        yield command._replace(text=text, directory=directory)


def _words(text: str) -> list[str]:
    """Split a command. A quoted word may be a path with spaces, or a command after `sh -c`."""
    words = map("".join, re.findall(r"""'([^']*)'|"([^"]*)"|([^\s()]+)""", text))
    return [part for word in words for part in ([word, *word.split()] if " " in word else [word])]


def _script_contents(
    repo: Repo, tree: str, command: _Command, uses: CheckUses
) -> Iterator[_Command]:
    """Note the shell scripts that a command runs, and programs that are named like a check."""
    is_executed = True  # a file passed to `shellcheck` or `cat` is under test, and not a check
    for word in _words(command.text):
        path = _path(repo, command.directory, word)
        if not path.startswith(("/", "..")) and (file := trees.find(repo, tree, path)):
            text = trees.text(repo, file)
            is_shell = not text.startswith("#!") or re.match(r".*sh\b", text)
            is_program = re.search(r"\.(py|[cm]?js|ts|rb|pl|sh)$", path) or text[:2] == "#!"
            is_named = is_program and _CHECK_LIKE_NAME.search(path)
            if is_executed and is_shell and (is_named or not command.is_in_script):
                uses.scripts.add(path)
                yield _Command(text[:100_000], command.directory, is_in_script=True)
            elif is_named and (is_executed or not path.endswith(".sh")):
                uses.scripts.add(path)
        is_option = bool(re.match(r"-|\d|\w+=", word)) or " " in word
        is_executed = is_executed and (is_option or posixpath.basename(word) in _LAUNCHERS)


def _recipes(repo: Repo, tree: str, command: _Command, uses: CheckUses) -> Iterator[_Command]:
    if not (targets := makefile.targets_in([command.text])):
        return
    texts, pending = {}, makefile.files_of(command.text)
    while pending:
        path = _path(repo, command.directory, pending.pop(0))
        if path not in texts and (text := trees.read_text(repo, tree, path)):
            texts[path] = text
            pending += makefile.included_by(text)
    uses.makefiles |= texts
    for line in makefile.deciding_lines("\n".join(texts.values()), targets):
        yield command._replace(text=line.lstrip("@-+"))


def _npm_scripts(repo: Repo, tree: str, command: _Command, uses: CheckUses) -> Iterator[_Command]:
    if not _PACKAGE_RUNNER.search(command.text):
        return
    paths = [_path(repo, command.directory, "package.json")]
    if _IN_OTHER_PACKAGES.search(command.text):
        paths = [p for p in trees.paths(repo, tree) if posixpath.basename(p) == "package.json"]
    for path in paths:
        inner = command._replace(directory=posixpath.dirname(path))
        yield from _scripts_of_package(repo, tree, path, inner, uses)


def _scripts_of_package(
    repo: Repo, tree: str, path: str, command: _Command, uses: CheckUses
) -> Iterator[_Command]:
    try:
        scripts = dict(json.loads(trees.read(repo, tree, path))["scripts"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    for word in re.findall(r"[\w:.-]+", command.text):
        for name in {word, f"pre{word}", f"post{word}"} & scripts.keys():
            if "no test specified" not in (text := str(scripts[name])):
                uses.in_package_json.add((path, name))
                yield command._replace(text=text)


def _path(repo: Repo, directory: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(directory, name)).removeprefix(f"{repo.top}/")
