"""Doubts about the run's own tests that the gate saw fail. Those that pass are free to change."""

from collections import defaultdict
from collections.abc import Iterator

from ralph_git.gate import stored_results
from ralph_git.gate.doubts import assertions
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation
from ralph_git.gate.missing_tests import short_name
from ralph_git.gate.runners.results import Outcomes, failed, with_status
from ralph_git.gate.test_code import TestCode, tests_in
from ralph_git.git import trees
from ralph_git.model.verdict import Verdict
from ralph_git.text import join_names

_WHEN = "which it had when it failed in an earlier round"


def removed_while_failing(evidence: Evidence) -> Iterator[Observation]:
    """Find those that failed when they last ran, and run no more."""
    if not any(map(_has_failed, evidence.verdicts)):
        return
    start, last = _at_start(evidence), _last_outcomes(evidence)
    now = stored_results.of_verdict(evidence.repo, evidence.verdicts[-1])
    ran = set(with_status(now, "passed", "failed"))
    files = {now[id].file for id in ran} | {test.file for test in start.values()}
    gone = defaultdict(list)
    for id in failed(last):
        file = last[id].file
        is_there = file in files if last[id].status == "unloaded" else id in ran
        if not (is_there or id in start):
            gone[file].append(id)
    for file, ids in gone.items():
        text = f"the run's own test failed, and was then removed or skipped: {join_names(ids, 3)}"
        yield Observation(file, 0, text)


def check_removed_while_failing(evidence: Evidence) -> Iterator[Observation]:
    """Find a check that came with the run's work and went again. One that has moved ends alike."""
    if not evidence.spec.baseline.found:
        return
    checks = (check for verdict in evidence.verdicts for check in verdict.checks)
    last = {check.name.split()[-1]: check for check in checks if check.kind == "verify"}
    for check in last.values():
        if check.blocks and not check.tests and check.name not in evidence.trial.current:
            yield Observation("", 0, f"`{check.name}` failed, and was then removed")


def weakened_while_failing(evidence: Evidence) -> Iterator[Observation]:
    """A test that has never passed may be wrong, so it may change along with the code."""
    if not any(map(_has_failed, evidence.verdicts)):
        return
    passed = set[str]()
    for before, after in evidence.agents_steps:
        outcomes = stored_results.of_verdict(evidence.repo, before)
        passed.update(map(short_name, with_status(outcomes, "passed")))
        if before.tree == evidence.spec.baseline.tree or not _has_failed(before):
            continue
        changes = trees.changes(evidence.repo, before.tree, after.tree)
        has_new_code = any(source.added_code for source in evidence.sources_in(changes))
        for source in evidence.sources_with_tests(changes):
            now = evidence.version(source.path, evidence.tree)
            at_start = evidence.version(source.path, evidence.spec.baseline.tree)
            kept = set().union(*map(assertions.signatures_in, (at_start, source.new, now)))
            successors = {test.name: test for test in tests_in(now)}
            for test in _failing(source, outcomes):
                lost = assertions.lost_assertions(test, kept)
                if not lost or (outcomes and test.name not in successors):
                    continue
                is_looser = assertions.is_looser(test, successors.get(test.name))
                if is_looser or test.name in passed or not has_new_code:
                    yield assertions.weakened(now, test, lost[0], _WHEN)


def _last_outcomes(evidence: Evidence) -> Outcomes:
    """Leave out a test that has moved, and one whose file or check a person has changed since."""
    last: Outcomes = {}
    for before, after in evidence.steps:
        for check in before.checks:
            if check.name in evidence.trial.current or evidence.spec.baseline.found:
                last |= stored_results.load(evidence.repo, check.tests)
        edited = set(trees.changed_paths(evidence.repo, before.tree, after.before or before.tree))
        now = stored_results.of_verdict(evidence.repo, after)
        new_names = {short_name(id) for id in now.keys() - last.keys()}
        for id in failed(last):
            if last[id].file in edited or (id not in now and short_name(id) in new_names):
                del last[id]
    return last


def _has_failed(verdict: Verdict) -> bool:
    return any(check.kind == "verify" and check.blocks for check in verdict.checks)


def _failing(source: EditedSource, outcomes: Outcomes) -> list[TestCode]:
    """With no results test by test, any of them may be the one that failed."""
    names = set(map(short_name, with_status(outcomes, "failed")))
    return [test for test in tests_in(source.old) if not outcomes or test.name in names]


def _at_start(evidence: Evidence) -> Outcomes:
    starts = map(evidence.trial.at_start, evidence.trial.current)
    return {id: test for start in starts for id, test in start.items()}
