"""Building a tree that has the current code and the baseline tests."""

import json
import posixpath
from dataclasses import replace
from typing import NamedTuple

from ralph_git.gate.globs import glob_matcher
from ralph_git.gate.scripts import npm_scripts, read_package_json, script_files
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File
from ralph_git.model.verdict import GateSpec


class BaselineTree(NamedTuple):
    tree: str
    edited: list[str]  # the test files that differ from the baseline


def with_baseline_tests(repo: Repo, spec: GateSpec, tree: str) -> BaselineTree | None:
    """Put the baseline tests into a tree. Return None if there are none, or none was changed."""
    baseline, settings = spec.baseline.tree, spec.settings
    is_config = glob_matcher(settings.runner_configs, spec.directory)
    is_test = glob_matcher(settings.test_files, spec.directory)
    scripts = set(script_files(repo, baseline, spec.directory, settings))

    def is_baseline_file(path: str) -> bool:
        return path != spec.plan and (is_test(path) or is_config(path) or path in scripts)

    changes = [
        change for change in trees.changes(repo, baseline, tree) if is_baseline_file(change.path)
    ]
    edited = [change.path for change in changes if change.old or is_config(change.path)]
    manifest = _with_baseline_npm_scripts(repo, spec, tree)
    if not (edited or manifest):
        return None
    if not (scripts or any(map(is_test, trees.paths(repo, baseline)))):
        return None
    files = {change.path: change.old for change in changes} | manifest
    return BaselineTree(trees.edit(repo, tree, files), [*edited, *manifest])


def metric_scripts(repo: Repo, spec: GateSpec) -> set[str]:
    """Return the scripts that compute the metric, unless the agent may edit them."""
    if spec.settings.allow_test_edits:
        return set()
    metric_only = replace(spec.settings, verify=())
    return set(script_files(repo, spec.baseline.tree, spec.directory, metric_only))


def _with_baseline_npm_scripts(repo: Repo, spec: GateSpec, tree: str) -> dict[str, File | None]:
    """Restore the checks' scripts in package.json. The rest, such as dependencies, may change."""
    old = npm_scripts(repo, spec.baseline.tree, spec.directory, spec.settings)
    new = npm_scripts(repo, tree, spec.directory, spec.settings)
    if old == new or not old or any("no test specified" in script for script in old.values()):
        return {}
    manifest = read_package_json(repo, tree, spec.directory)
    scripts = manifest.get("scripts")
    others = scripts if isinstance(scripts, dict) else {}
    manifest["scripts"] = {name: s for name, s in others.items() if name not in new} | old
    file = trees.new_file(repo, json.dumps(manifest, indent=2).encode())
    return {posixpath.join(spec.directory, "package.json"): file}
