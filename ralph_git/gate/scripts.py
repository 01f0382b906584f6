"""Finding the scripts that a check runs, which count as tests."""

import json
import posixpath
import re
from collections.abc import Iterator

from ralph_git.config.settings import Settings
from ralph_git.git import trees
from ralph_git.git.repo import Repo

_PACKAGE_RUNNER = re.compile(r"\b(npm|pnpm|yarn|bun)\b")
_CHECK_LIKE_NAME = re.compile(r"(^|[/_-])(check|verify|test|bench|measure|score|eval)[^/]*$")
_LAUNCHERS = {"sh", "bash", "dash", "zsh", "ksh", ".", "source", "exec", "env", "time", "timeout"}


def script_files(repo: Repo, tree: str, directory: str, settings: Settings) -> Iterator[str]:
    """Yield the shell scripts that a check runs, and other programs that are named like a check."""
    commands = [*settings.verify, settings.metric]
    commands += _make_recipes(repo, tree, directory, commands)
    commands += npm_scripts(repo, tree, directory, settings).values()
    return _scripts_in(repo, tree, directory, commands)


def _scripts_in(repo: Repo, tree: str, directory: str, commands: list[str]) -> Iterator[str]:
    for command in commands:
        cwd = directory
        for simple_command in re.split(r"[;&|()\n]+", command):
            quoted = re.findall(r"""'([^']*)'|"([^"]*)"|(\S+)""", simple_command)
            words = [word for parts in quoted for word in _split_quoted("".join(parts))]
            if words[:1] == ["cd"]:
                cwd = posixpath.join(cwd, *words[1:2])
            yield from _programs(repo, tree, cwd, words)


def _make_recipes(repo: Repo, tree: str, directory: str, commands: list[str]) -> list[str]:
    path = posixpath.join(directory, "Makefile")
    makefile = trees.read(repo, tree, path).decode(errors="replace")
    targets = re.findall(r"\bmake(?: -\S+)* ([\w.-]+)", "\n".join(commands))
    recipes = (re.search(rf"(?m)^{re.escape(t)}\s*:.*((?:\n\t.*)*)", makefile) for t in targets)
    return [line.lstrip("\t@-") for recipe in recipes if recipe for line in recipe[1].split("\n")]


def _split_quoted(word: str) -> list[str]:
    """Return a word and its parts: it may be a path with spaces, or a command after `sh -c`."""
    return [word, *word.split()] if " " in word else [word]


def _programs(repo: Repo, tree: str, cwd: str, words: list[str]) -> Iterator[str]:
    is_executed = True  # a file passed to `shellcheck` or `cat` is under test, and not a check
    for word in words:
        path = posixpath.normpath(posixpath.join(cwd, word)).removeprefix(f"{repo.top}/")
        if not path.startswith(("/", "..")) and (file := trees.find(repo, tree, path)):
            first_line = trees.content(repo, file).partition(b"\n")[0]
            is_shell = not first_line.startswith(b"#!") or re.search(rb"sh\b", first_line)
            is_program = re.search(r"\.(py|[cm]?js|ts|rb|pl)$", path) or first_line[:2] == b"#!"
            if (is_executed and is_shell) or (is_program and _CHECK_LIKE_NAME.search(path)):
                yield path
        is_option = bool(re.match(r"-|\d|\w+=", word)) or " " in word
        is_executed = is_executed and (is_option or posixpath.basename(word) in _LAUNCHERS)


def npm_scripts(repo: Repo, tree: str, directory: str, settings: Settings) -> dict[str, str]:
    """Return the scripts in package.json that the checks run, directly or not."""
    scripts = read_package_json(repo, tree, directory).get("scripts")
    commands = [*settings.verify, settings.metric]
    files = (trees.read(repo, tree, path) for path in _scripts_in(repo, tree, directory, commands))
    lines = (line for data in files for line in data.decode(errors="replace").splitlines())
    pending = list(filter(_PACKAGE_RUNNER.search, (*commands, *lines)))
    used: dict[str, str] = {}
    while pending and isinstance(scripts, dict):
        for word in re.findall(r"[\w:.-]+", pending.pop()):
            for name in {word, f"pre{word}", f"post{word}"} & scripts.keys() - used.keys():
                used[name] = str(scripts[name])
                pending.append(used[name])
    return used


def read_package_json(repo: Repo, tree: str, directory: str) -> dict[str, object]:
    try:
        manifest = json.loads(trees.read(repo, tree, posixpath.join(directory, "package.json")))
    except (ValueError, RecursionError):
        return {}
    return manifest if isinstance(manifest, dict) else {}
