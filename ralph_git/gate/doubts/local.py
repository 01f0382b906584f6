"""Doubts that the checks passed on something of the person's, which a fresh clone lacks."""

import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.generated import changed_sources
from ralph_git.gate.rerun import Rerun
from ralph_git.git import trees
from ralph_git.text import join_names
from ralph_git.workspace.check_tree import CheckTree
from ralph_git.workspace.dependencies import is_manifest
from ralph_git.workspace.uninstall import dropped_packages

_MAX_NAMED = 10  # names, for each of which the baseline is searched
_FILE_NAME = re.compile(r"""([\w.-]+)["'`]""")
_SETTINGS = re.compile(r"(?i)(local|settings|config|secrets)[^/]*$")
_CONSTANT = re.compile(r"\b[A-Z][A-Z0-9_]{3,}\b")
_DEFINED = re.compile(rf"({_CONSTANT.pattern})(?:: \w+)?[ \t]*=(?!=)")
_MODULES = {"pillow": "PIL", "beautifulsoup4": "bs4", "scikit-learn": "sklearn", "attrs": "attr"}
_AFFIX = re.compile(r"^py(thon)?-?|-(python|binary)$")


def needed_files(evidence: Evidence) -> Iterator[Observation]:
    """Find ignored files that the checks need, and that are outdated or were not needed before."""
    trial, place = evidence.trial, evidence.trial.place
    if not (trial.current and isinstance(place, CheckTree)):
        return
    untouched = place.untouched_files()
    stale = changed_sources(evidence, place.top, untouched)
    lent = [path for path, made_for in untouched.items() if not made_for]
    new = _newly_named(evidence, _by_name(lent) | _by_constant(evidence, place.top, lent))
    if not (stale or new):
        return
    place.show(trial.tree, from_scratch=True)  # or a build that was made from them would do
    with place.without(stale | new):
        command = Rerun(
            trial.runner, place, trial.tree, [*trial.current.values()]
        ).first_to_differ()
    if not command:
        return
    for source in sorted(set(stale.values())):
        names = join_names(sorted(path for path in stale if stale[path] == source), 3)
        text = f"{names} seems to be made from this, and `{command}` ran on the old one"
        yield Observation(source, 0, f"{text}. Git ignores that, so have the check make it")
    for path, user in new.items():
        yield Observation(user, 0, f"`{command}` seems to need {path} now, which git ignores")


def persons_servers(evidence: Evidence) -> Iterator[Observation]:
    """Find a check that connected to one, which the person must have started in mid-run."""
    for command, output in evidence.trial.current.items():
        if server := output.persons_server:
            yield Observation("", 0, f"`{command}` connected to the checkout's own {server}")


def undeclared_packages(evidence: Evidence) -> Iterator[Observation]:
    """Find imports of a dropped package. An environment outside of the tree still has it."""
    repo, start, tree = evidence.repo, evidence.spec.baseline.tree, evidence.tree
    folders = {posixpath.dirname(c.path) for c in evidence.changes if is_manifest(c.path)}
    dropped = {name for folder in folders for name in dropped_packages(repo, start, tree, folder)}
    if not dropped:
        return
    parts = {part for path in trees.paths(repo, tree) for part in re.split(r"/|\.py$", path)}
    for package in sorted(dropped):
        names = {package, _AFFIX.sub("", package), _MODULES.get(package, package)}
        modules = {name.replace("-", "_") for name in names} - parts - sys.stdlib_module_names
        for path in _importers(evidence, modules):
            yield Observation(path, 0, f"this imports {package}, which no manifest lists any more")


def _by_name(lent: list[str]) -> dict[str, str]:
    return {posixpath.basename(path): path for path in lent if "." in posixpath.basename(path)}


def _by_constant(evidence: Evidence, top: Path, lent: list[str]) -> dict[str, str]:
    """Return files such as local_settings.py, by each constant that the run does not define too."""
    settings = (path for path in lent if syntax.is_source(path) and _SETTINGS.search(path))
    found: dict[str, str] = {}
    for path in islice(settings, _MAX_NAMED):
        with suppress(OSError):
            text = (top / path).read_text(errors="replace")
            found |= dict.fromkeys(_DEFINED.findall(text), path)
    own = {name for each in evidence.sources if found for name in _DEFINED.findall(each.new.text)}
    return {name: path for name, path in found.items() if name not in own}


def _names_in(text: str) -> set[str]:
    return {*_FILE_NAME.findall(text), *_CONSTANT.findall(text)}


def _newly_named(evidence: Evidence, by_name: dict[str, str]) -> dict[str, str]:
    """Return the files that the run's code is the first to name, each with a source that does."""
    if not by_name:
        return {}
    users = {}
    for source in evidence.sources:
        for name in (by_name.keys() & _names_in(source.new.text)) - _names_in(source.old.text):
            users[name] = source.path
    repo, start, found = evidence.repo, evidence.spec.baseline.tree, {}
    for name in sorted(users)[:_MAX_NAMED]:
        if not any(map(syntax.is_source, trees.paths_with_text(repo, start, name))):
            found[by_name[name]] = users[name]
    return found


def _importers(evidence: Evidence, modules: set[str]) -> Iterator[str]:
    for module in sorted(filter(None, modules)):
        # An indented import is often optional.
        statement = re.compile(rf"(?m)^(from|import( [\w.]+,)*) {re.escape(module)}\b")
        for path in trees.paths_with_text(evidence.repo, evidence.tree, module):
            text = trees.read_text(evidence.repo, evidence.tree, path)
            if path.endswith(".py") and statement.search(text):
                yield path
