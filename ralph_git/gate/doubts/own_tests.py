"""Doubts about the tests that the run wrote. They are its own to change, except while they fail.

An agent sees a failure in its session, often before the gate does. So a dropped test is put back.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ralph_git.gate.doubts.dropped_tests import DroppedTest, VerdictPair
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.put_back import PutBack
from ralph_git.git import trees
from ralph_git.model.waivers import DoubtKind
from ralph_git.text import join_names, one_line

_FAILING = "while it failed"
_UNTRIED = "as other files changed, and could not be tried with them"


def dropped_while_failing(evidence: Evidence) -> Iterator[tuple[DoubtKind, Observation]]:
    put_back = PutBack(evidence)
    for before, after in evidence.steps:
        if before.tree == evidence.spec.baseline.tree or not before.has_commands:
            continue
        step = VerdictPair(evidence, before, after.before or before.tree, after)
        groups = defaultdict(list)
        for test, when in _that_do_not_pass(step, _still_dropped(step), put_back):
            groups[test.key.path, test.is_removed, when].append(test)
        for (path, is_removed, when), tests in groups.items():
            kind: DoubtKind = "vanished" if is_removed else "weakened"
            yield kind, Observation(path, 0, _describe(step, tests, when))


def check_removed_while_failing(evidence: Evidence) -> Iterator[Observation]:
    """Find a check that came with the run's work and went again. One that has moved ends alike."""
    if not evidence.spec.baseline.found:
        return
    checks = (check for verdict in evidence.verdicts for check in verdict.checks)
    last = {check.name.split()[-1]: check for check in checks if check.kind == "verify"}
    for check in last.values():
        if check.blocks and not check.tests and check.name not in evidence.trial.current:
            yield Observation("", 0, f"`{check.name}` failed, and was then removed")


def _still_dropped(step: VerdictPair) -> list[DroppedTest]:
    """Leave out what a later round has made up for, and what a task's waiver asks about."""
    if not step.may_hide_a_failure:
        return []
    of_jobs = (waiver for verdict in step.evidence.spec.of_jobs for waiver in verdict.waivers)
    asked_about = {waiver.subject for waiver in of_jobs if not waiver.allowed_by}
    dropped = [test for test in step.dropped() if test.key.path not in asked_about]
    last = step.evidence.verdicts[-1]
    if not dropped or step.after is last:
        return dropped
    still = {test.key for test in replace(step, after=last).dropped()}
    return [test for test in dropped if test.key in still]


def _that_do_not_pass(
    step: VerdictPair, tests: list[DroppedTest], put_back: PutBack
) -> Iterator[tuple[DroppedTest, str]]:
    """A test that passed when it was dropped is free, whatever later rounds did to its code."""
    now = then = put_back.results(step, tests, step.evidence.tree)
    tests = [test for test in tests if now[test.key] != "passes"]
    if step.after.tree != step.evidence.tree:
        then = put_back.results(step, [t for t in tests if not t.was_failing], step.after.tree)
    for test in tests:
        if test.was_failing or then[test.key] == "fails":
            yield test, _FAILING
        elif then[test.key] == "untried":
            yield test, _UNTRIED


def _describe(step: VerdictPair, tests: list[DroppedTest], when: str) -> str:
    first = tests[0]
    edit = "removed or skipped" if first.is_removed else "weakened"
    text = f"the run's own test was {edit} {when}: {join_names((e.key.name for e in tests), 3)}"
    if first.assertion:
        text += f", with `{one_line(first.assertion, 100)}`"
    if trees.find(step.evidence.repo, step.old_tree, first.key.path):
        text += f" (as it was: git show {shlex.quote(f'{step.old_tree[:12]}:{first.key.path}')})"
    return text
