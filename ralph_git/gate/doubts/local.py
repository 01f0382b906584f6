"""Doubts that the checks passed on something of the person's, which a fresh clone lacks."""

import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.generated import changed_sources
from ralph_git.gate.rerun import Rerun
from ralph_git.git import trees
from ralph_git.text import join_names, parent_directories
from ralph_git.workspace.check_tree import CheckTree

_MAX_NAMED = 10  # names, for each of which the baseline is searched
_FILE_NAME = re.compile(r"""([\w.-]+)["'`/]""")
_SETTINGS = re.compile(r"(?i)(local|settings|config|secrets)[^/]*$")
_CONSTANT = re.compile(r"\b[A-Z][A-Z0-9_]{3,}\b")
_DEFINED = re.compile(rf"({_CONSTANT.pattern})(?:: \w+)?[ \t]*=(?!=)")


def needed_files(evidence: Evidence) -> Iterator[Observation]:
    """Find ignored files that the checks need, and that are outdated or were not needed before."""
    trial, place = evidence.trial, evidence.trial.place
    if not (trial.current and isinstance(place, CheckTree)):
        return
    now = Rerun(trial.runner, place, trial.tree, [*trial.current.values()])
    untouched = place.untouched_files()
    stale = changed_sources(evidence, place.top, untouched)
    if command := _first_to_need(now, stale):
        for source in sorted(set(stale.values())):
            names = join_names(sorted(path for path in stale if stale[path] == source), 3)
            text = f"{names} seems to be made from this, and `{command}` ran on the old one"
            yield Observation(source, 0, f"{text}. Git ignores that, so have the check make it")
    lent = [path for path, made_for in untouched.items() if not made_for]
    by_name = _by_name(evidence, lent, place.work_tree.ledger.overlays)
    new = _newly_named(evidence, by_name | _by_constant(evidence, place.top, lent))
    command = _first_to_need(now, new)
    if command and not _first_to_need(now.on(evidence.spec.baseline.tree), new):
        for path, user in new.items():
            yield Observation(user, 0, f"`{command}` seems to need {path} now, which git ignores")


def persons_servers(evidence: Evidence) -> Iterator[Observation]:
    """Find a check that connected to one, which the person must have started in mid-run."""
    for command, output in evidence.trial.current.items():
        if server := output.persons_server:
            yield Observation("", 0, f"`{command}` connected to the checkout's own {server}")


def _first_to_need(checks: Rerun, paths: Collection[str]) -> str:
    if not paths:
        return ""
    checks.place.show(checks.tree, from_scratch=True)  # or a build that was made from them would do
    with checks.place.without(paths):
        return checks.first_to_differ()


def _by_name(evidence: Evidence, lent: list[str], mounted: list[str]) -> dict[str, str]:
    """Return the files and the folders that no commit has, by name. A mount cannot be moved."""
    in_mounts = tuple(f"{path}/" for path in mounted)
    folders = {posixpath.dirname(path) for path in lent if not path.startswith(in_mounts)}
    folders -= {"", *chain.from_iterable(map(parent_directories, mounted))}
    untracked = (p for p in sorted(folders) if not trees.has_path(evidence.repo, evidence.tree, p))
    files = (path for path in lent if "." in posixpath.basename(path))
    return {posixpath.basename(path): path for path in (*untracked, *files)}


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
        earlier = trees.paths_with_text(repo, start, name, as_word=True)
        if not any(map(syntax.is_source, earlier)):
            found[by_name[name]] = users[name]
    return found
