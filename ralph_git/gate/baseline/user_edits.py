"""Carrying a person's changes over to the baseline, so that none is put down to the agent."""

from msgspec import structs

from ralph_git.gate import stored_results
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.runners.results import Outcomes, TestOutcome, with_status
from ralph_git.git import merge, trees
from ralph_git.git.pins import Pins
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import Baseline, GateSpec, TestRun, Verdict
from ralph_git.workspace.source_files import has_code


def inherit(repo: Repo, pins: Pins, spec: GateSpec, last: Verdict, fresh: Baseline) -> Baseline:
    """Return an earlier run's baseline, which `spec` has, for a start whose own is `fresh`.

    `last` has the files and results as that run left them. A fresh baseline alone would accept any
    test that its agent had weakened. A new or changed command starts afresh.
    """
    old = spec.baseline
    since_run = spec._replace(baseline=structs.replace(old, tree=last.tree))
    edited = {change.path for change in BaselineFiles(repo, since_run).changes(fresh.tree)}
    tree = pins.add(lambda: merge.apply_diff(repo, last.tree, fresh.tree, old.tree))
    inherited = BaselineFiles(repo, spec._replace(baseline=Baseline(tree)))
    tests = dict(fresh.tests)
    for command in spec.settings.verify:
        start, now = (stored_results.load(repo, b.tests.get(command)) for b in (old, fresh))
        if not start:
            now = _without_own_tests(inherited, now, fresh.tree)
        if not (start or old.tests) and len(fresh.tests) == 1 and now:  # stored in format 1
            start = {id: now.get(id, TestOutcome("passed", "")) for id in old.test_ids}
        if edited:
            start = _after_edits(start, stored_results.of_check(repo, last, command), now, edited)
        if run := old.tests.get(command) or fresh.tests.get(command):
            outcomes = stored_results.save(repo, pins, start or now)
            tests[command] = structs.replace(run, outcomes=outcomes) if outcomes else TestRun()
    return structs.replace(fresh, tree=tree, tests=tests)


def with_commits(repo: Repo, pins: Pins, spec: GateSpec, old: str, new: str) -> Baseline | None:
    """Apply what a person committed in mid-run. The tests of files that they edited may go."""
    if old == new:
        return None
    baseline = spec.baseline
    changed, tests = set(trees.changed_paths(repo, old, new)), {}
    for command, run in baseline.tests.items():
        edited = changed & {test.file for test in stored_results.load(repo, run).values()}
        tests[command] = structs.replace(run, edited_files=run.edited_files | edited)
    tree = pins.add(lambda: merge.apply_diff(repo, old, new, baseline.tree))
    return Baseline(tree, tests=tests)


def _without_own_tests(baseline: BaselineFiles, now: Outcomes, tree: str) -> Outcomes:
    """The tests that the run has written are no part of its baseline, also after a resume."""
    if not has_code(baseline.paths):
        return {}
    added = set(baseline.added_in(tree))
    if not baseline.has_tests and any(map(baseline.is_test, added)):
        return {}  # Go and cargo name no file
    return {id: test for id, test in now.items() if test.file not in added}


def _after_edits(start: Outcomes, last: Outcomes, now: Outcomes, edited: set[str]) -> Outcomes:
    """Take over the outcomes that a person's edits have changed, from `last` to `now`.

    A test that passed at the start does not become an old failure.
    """

    def is_affected(id: str, test: TestOutcome) -> bool:
        has_changed = last.get(id) != now.get(id) and (id in last or id not in start)
        return has_changed or test.file in edited

    passed = set(with_status(start, "passed"))
    kept = {id: test for id, test in start.items() if not is_affected(id, test)}
    taken = {id: test for id, test in now.items() if not start or is_affected(id, test)}
    broken = {id: start[id] for id in with_status(taken, "failed") if id in passed}
    return kept | taken | broken
