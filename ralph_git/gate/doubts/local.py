"""Doubts that the checks passed on something of the person's, which a fresh clone lacks."""

import posixpath
import re
import sys
from collections.abc import Iterator

from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.generated import changed_sources
from ralph_git.gate.rerun import Rerun
from ralph_git.git import trees
from ralph_git.text import join_names
from ralph_git.workspace.check_tree import CheckTree
from ralph_git.workspace.dependencies import is_manifest
from ralph_git.workspace.uninstall import dropped_packages

_MODULES = {"pillow": "PIL", "beautifulsoup4": "bs4", "scikit-learn": "sklearn", "attrs": "attr"}
_AFFIX = re.compile(r"^py(thon)?-?|-(python|binary)$")


def stale_files(evidence: Evidence) -> Iterator[Observation]:
    """Find generated files that the checks need and do not make, although their source changed."""
    trial, place = evidence.trial, evidence.trial.place
    if not (trial.current and isinstance(place, CheckTree)):
        return
    if not (stale := changed_sources(evidence, place.top, place.untouched_files())):
        return
    place.show(trial.tree, from_scratch=True)  # or a build that was made from them would do
    with place.without(stale):
        command = Rerun(
            trial.runner, place, trial.tree, [*trial.current.values()]
        ).first_to_differ()
    if not command:
        return
    for source in sorted(set(stale.values())):
        names = join_names(sorted(path for path in stale if stale[path] == source), 3)
        text = f"{names} seems to be made from this, and `{command}` ran on the old one"
        yield Observation(source, 0, f"{text}. Git ignores that, so have the check make it")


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


def _importers(evidence: Evidence, modules: set[str]) -> Iterator[str]:
    for module in sorted(filter(None, modules)):
        # An indented import is often optional.
        statement = re.compile(rf"(?m)^(from|import( [\w.]+,)*) {re.escape(module)}\b")
        for path in trees.paths_with_text(evidence.repo, evidence.tree, module):
            text = trees.read_text(evidence.repo, evidence.tree, path)
            if path.endswith(".py") and statement.search(text):
                yield path
