"""Carrying a person's changes over to the baseline, so that none is put down to the agent."""

from msgspec import structs

from ralph_git.gate import stored_results
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.runners.results import Outcomes, TestOutcome, with_status
from ralph_git.git import merge, trees
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import Baseline, GateSpec, TestRun


def inherit(workspace: Workspace, spec: GateSpec, last_tree: str, fresh: Baseline) -> Baseline:
    """Return an earlier run's baseline, which `spec` has, for a start whose own is `fresh`.

    `last_tree` has the files as that run left them. A fresh baseline alone would accept any test
    that its agent had weakened. A command that is new, or that the user changed, starts afresh.
    """
    repo, old = workspace.repo, spec.baseline
    has_edits = _has_edits(workspace, spec, last_tree, fresh.tree)
    tests = dict(fresh.tests)
    for command in spec.settings.verify:
        before, now = (stored_results.load(repo, b.tests.get(command)) for b in (old, fresh))
        if not (before or old.tests) and len(fresh.tests) == 1 and now:  # stored in format 1
            before = {id: now.get(id, TestOutcome("passed", "")) for id in old.test_ids}
        if run := old.tests.get(command) or fresh.tests.get(command):
            merged = _after_edits(before, now) if has_edits else before
            tests[command] = _saved(workspace, run, merged or now)
    tree = workspace.pins.add(lambda: merge.apply_diff(repo, last_tree, fresh.tree, old.tree))
    return structs.replace(fresh, tree=tree, tests=tests)


def with_commits(workspace: Workspace, spec: GateSpec, old: str, new: str) -> Baseline | None:
    """Apply what a person committed in mid-run. The tests of files that they edited may go."""
    if old == new:
        return None
    repo, baseline = workspace.repo, spec.baseline
    edited, tests = set(trees.changed_paths(repo, old, new)), {}
    for command, run in baseline.tests.items():
        outcomes = stored_results.load(repo, run)
        kept = {id: outcome for id, outcome in outcomes.items() if outcome.file not in edited}
        tests[command] = run if kept == outcomes else _saved(workspace, run, kept)
    tree = workspace.pins.add(lambda: merge.apply_diff(repo, old, new, baseline.tree))
    return Baseline(tree, tests=tests)


def _has_edits(workspace: Workspace, spec: GateSpec, old: str, new: str) -> bool:
    since_run = spec._replace(baseline=structs.replace(spec.baseline, tree=old))
    return bool(BaselineFiles(workspace.repo, since_run).changes(new))


def _after_edits(before: Outcomes, now: Outcomes) -> Outcomes:
    """Expect the tests that run now. One that has passed does not become an old failure."""
    passed = set(with_status(before, "passed"))
    return {id: before[id] if id in passed and o.status == "failed" else o for id, o in now.items()}


def _saved(workspace: Workspace, run: TestRun, outcomes: Outcomes) -> TestRun:
    return structs.replace(run, outcomes=stored_results.save(workspace, outcomes))
