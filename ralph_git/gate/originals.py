"""The tests as they were at the start: which files those are, and a tree that has them back."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ralph_git.gate.frozen import matcher
from ralph_git.history import trees
from ralph_git.history.repo import Repo
from ralph_git.rounds import Start
from ralph_git.settings import Settings

_PACKAGE_RUNNER = re.compile(r"\b(npm|pnpm|yarn|bun)\b")
_CHECKING_NAME = re.compile(r"(^|[/_-])(check|verify|test|bench|measure|score|eval)[^/]*$")
_STARTERS = {"sh", "bash", "dash", "zsh", "ksh", ".", "source", "exec", "env", "time", "timeout"}


class Originals(NamedTuple):
    tree: str  # the present code with the first tests
    edited: list[str]  # what made this necessary


def with_original_tests(
    repo: Repo, start: Start, settings: Settings, tree: str
) -> Originals | None:
    """None if the tests have only been added to, or if there were none to begin with."""
    baseline = start.baseline.tree
    is_config = matcher(settings.runner_configs, start.directory)
    is_test = matcher(settings.test_files, start.directory)
    scripts = set(_scripts(repo, baseline, start.directory, settings))

    def counts(path: str) -> bool:
        return path != start.plan and (is_test(path) or is_config(path) or path in scripts)

    changes = [change for change in trees.changes(repo, baseline, tree) if counts(change.path)]
    edited = [change.path for change in changes if change.old or is_config(change.path)]
    manifest = _first_npm_scripts(repo, baseline, tree, start.directory, settings)
    if not (edited or manifest):
        return None
    if not (scripts or any(map(is_test, trees.paths(repo, baseline)))):
        return None
    files = {change.path: change.old for change in changes} | manifest
    return Originals(trees.edit(repo, tree, files), [*edited, *manifest])


def metric_scripts(repo: Repo, start: Start, settings: Settings) -> set[str]:
    """A number from an altered one must not become the ratchet's best."""
    if settings.allow_test_edits:
        return set()
    return set(_scripts(repo, start.baseline.tree, start.directory, replace(settings, verify=())))


def _scripts(repo: Repo, tree: str, directory: str, settings: Settings) -> Iterator[str]:
    """Shell scripts that a check runs, and other programs that are named like a check."""
    commands = [*settings.verify, settings.metric]
    commands += _make_recipes(repo, tree, directory, commands)
    commands += _npm_scripts(repo, tree, directory, settings).values()
    return _named_by(repo, tree, directory, commands)


def _named_by(repo: Repo, tree: str, directory: str, commands: list[str]) -> Iterator[str]:
    for command in commands:
        place = directory
        for simple in re.split(r"[;&|()\n]+", command):
            quoted = re.findall(r"""'([^']*)'|"([^"]*)"|(\S+)""", simple)
            words = [word for parts in quoted for word in _candidates("".join(parts))]
            if words[:1] == ["cd"]:
                place = posixpath.join(place, *words[1:2])
            yield from _programs(repo, tree, place, words)


def _make_recipes(repo: Repo, tree: str, directory: str, commands: list[str]) -> list[str]:
    makefile = trees.read(repo, tree, posixpath.join(directory, "Makefile")).decode(
        errors="replace"
    )
    targets = re.findall(r"\bmake(?: -\S+)* ([\w.-]+)", "\n".join(commands))
    recipes = (re.search(rf"(?m)^{re.escape(t)}\s*:.*((?:\n\t.*)*)", makefile) for t in targets)
    return [line.lstrip("\t@-") for recipe in recipes if recipe for line in recipe[1].split("\n")]


def _candidates(word: str) -> list[str]:
    """A quoted word may be a path with spaces, or a whole command after `sh -c`."""
    return [word, *word.split()] if " " in word else [word]


def _programs(repo: Repo, tree: str, place: str, words: list[str]) -> Iterator[str]:
    is_run = True  # what comes after `shellcheck` or `cat` is the product, not the check
    for word in words:
        path = posixpath.normpath(posixpath.join(place, word)).removeprefix(f"{repo.top}/")
        if not path.startswith(("/", "..")) and (file := trees.find(repo, tree, path)):
            first_line = trees.content(repo, file).partition(b"\n")[0]
            is_shell = not first_line.startswith(b"#!") or re.search(rb"sh\b", first_line)
            is_program = re.search(r"\.(py|[cm]?js|ts|rb|pl)$", path) or first_line[:2] == b"#!"
            if (is_run and is_shell) or (is_program and _CHECKING_NAME.search(path)):
                yield path
        is_option = bool(re.match(r"-|\d|\w+=", word)) or " " in word
        is_run = is_run and (is_option or posixpath.basename(word) in _STARTERS)


def _npm_scripts(repo: Repo, tree: str, directory: str, settings: Settings) -> dict[str, str]:
    """The entries of package.json that the checks run, also by way of a script or each other."""
    scripts = _manifest(repo, tree, directory).get("scripts")
    commands = [*settings.verify, settings.metric]
    files = (trees.read(repo, tree, path) for path in _named_by(repo, tree, directory, commands))
    lines = (line for data in files for line in data.decode(errors="replace").splitlines())
    pending = list(filter(_PACKAGE_RUNNER.search, (*commands, *lines)))
    used: dict[str, str] = {}
    while pending and isinstance(scripts, dict):
        for word in re.findall(r"[\w:.-]+", pending.pop()):
            for name in {word, f"pre{word}", f"post{word}"} & scripts.keys() - used.keys():
                used[name] = str(scripts[name])
                pending.append(used[name])
    return used


def _first_npm_scripts(
    repo: Repo, baseline: str, tree: str, directory: str, settings: Settings
) -> dict[str, trees.File | None]:
    """package.json is not a test file, since dependencies may change. Its test script is one."""
    first = _npm_scripts(repo, baseline, directory, settings)
    present = _npm_scripts(repo, tree, directory, settings)
    if first == present or not first or any("no test specified" in s for s in first.values()):
        return {}
    manifest = _manifest(repo, tree, directory)
    scripts = manifest.get("scripts")
    others = scripts if isinstance(scripts, dict) else {}
    manifest["scripts"] = {name: s for name, s in others.items() if name not in present} | first
    file = trees.new_file(repo, json.dumps(manifest, indent=2).encode())
    return {posixpath.join(directory, "package.json"): file}


def _manifest(repo: Repo, tree: str, directory: str) -> dict[str, object]:
    try:
        manifest = json.loads(trees.read(repo, tree, posixpath.join(directory, "package.json")))
    except ValueError:
        return {}
    return manifest if isinstance(manifest, dict) else {}
