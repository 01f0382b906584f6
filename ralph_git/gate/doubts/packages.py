"""Doubts that the checks ran with other packages than a fresh clone would install."""

import json
import posixpath
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.placement import REINSTALLS
from ralph_git.git import trees
from ralph_git.sandbox.policy import Policy
from ralph_git.sandbox.probe import probe
from ralph_git.text import join_names
from ralph_git.workspace.check_tree import CheckTree
from ralph_git.workspace.dependencies import is_manifest
from ralph_git.workspace.uninstall import dropped_packages, requirements

# With a report, pip also answers for a system's own Python.
_PIP_TRIAL = ("python3", "-m", "pip", "install", "--no-index", "--dry-run", "--report=/dev/null")
_NPM_KINDS = ("dependencies", "devDependencies", "optionalDependencies")
_MODULES = {"pillow": "PIL", "beautifulsoup4": "bs4", "scikit-learn": "sklearn", "attrs": "attr"}
_AFFIX = re.compile(r"^py(thon)?-?|-(python|binary)$")


def failed_install(evidence: Evidence) -> Iterator[Observation]:
    if not (failure := evidence.trial.current and evidence.trial.place.failed_install):
        return
    for path in filter(is_manifest, (change.path for change in evidence.changes)):
        if not path.endswith("package.json") or _changed_npm_packages(evidence, path):
            command = failure.partition(":\n")[0]
            yield Observation(path, 0, f"the checks ran on the old packages, since {command}")
            return


def unmet_requirements(evidence: Evidence) -> Iterator[Observation]:
    """Ask pip about new requirements where nothing could install them, as for conda's Python."""
    trial, place = evidence.trial, evidence.trial.place
    if not (trial.current and isinstance(place, CheckTree)) or place.work_tree.ledger.commands:
        return
    if any(REINSTALLS.search(evidence.files.text_behind(command)) for command in trial.current):
        return
    paths = filter(is_manifest, (change.path for change in evidence.changes))
    for folder, path in {posixpath.dirname(path): path for path in paths}.items():
        old = requirements(evidence.repo, evidence.spec.baseline.tree, folder)
        new = sorted(set(requirements(evidence.repo, evidence.tree, folder)).difference(old))
        output = probe(place.shell, [*_PIP_TRIAL, *new], Policy(network=False))[1] if new else ""
        if unmet := re.search(r"No matching distribution found for (.+)", output):
            yield Observation(path, 0, f"the checks ran on a Python that lacks {unmet[1]}")


def outdated_lock(evidence: Evidence) -> Iterator[Observation]:
    """Find what `npm ci` would refuse. Other installers refuse it in the check tree too."""
    for path in (c.path for c in evidence.changes if posixpath.basename(c.path) == "package.json"):
        folder = posixpath.dirname(path)
        for top in {folder, ""}:  # a workspace has one lock file
            lock = posixpath.join(top, "package-lock.json")
            key = folder.removeprefix(top)
            locked = _npm_packages(evidence, evidence.tree, lock, "packages", key)
            changed = _changed_npm_packages(evidence, path)
            if locked is not None and (names := join_names(sorted(changed - locked))):
                yield Observation(path, 0, f"{lock} lacks {names}, so `npm ci` fails")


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


def _changed_npm_packages(evidence: Evidence, path: str) -> set[str]:
    old = _npm_packages(evidence, evidence.spec.baseline.tree, path) or set()
    return (_npm_packages(evidence, evidence.tree, path) or set()) - old


def _npm_packages(evidence: Evidence, tree: str, path: str, *keys: str) -> set[str] | None:
    """List as NAME@RANGE what a manifest asks for, or the part of a lock file at these keys."""
    with suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
        part: Any = json.loads(trees.read(evidence.repo, tree, path))
        for key in keys:
            part = part[key]
        return {f"{name}@{part[kind][name]}" for kind in _NPM_KINDS for name in part.get(kind, {})}
    return None


def _importers(evidence: Evidence, modules: set[str]) -> Iterator[str]:
    for module in sorted(filter(None, modules)):
        # An indented import is often optional.
        statement = re.compile(rf"(?m)^(from|import( [\w.]+,)*) {re.escape(module)}\b")
        for path in trees.paths_with_text(evidence.repo, evidence.tree, module):
            text = trees.read_text(evidence.repo, evidence.tree, path)
            if path.endswith(".py") and statement.search(text):
                yield path
