"""Doubts about the tests that the run wrote. They are its own to change, except while they fail.

An agent sees a failure in its session, often before the gate does. So a dropped test is put back.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ralph_git.gate.doubts.dropped_tests import Comparison, DroppedTest
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.doubts.put_back import PutBack
from ralph_git.git import trees
from ralph_git.model.waivers import DoubtKind
from ralph_git.text import join_names, one_line

_FAILING = "while it failed"
_UNTRIED = "as the code changed, and was not tried on that"


def dropped_while_failing(evidence: Evidence) -> Iterator[tuple[DoubtKind, Observation]]:
    put_back = PutBack(evidence)
    for before, after in evidence.steps:
        if before.tree == evidence.spec.baseline.tree or not before.has_commands:
            continue
        step = Comparison(evidence, before, after.before or before.tree, after)
        dropped, was_tried = _that_fail(step, _still_dropped(step), put_back)
        groups = defaultdict(list)
        for each in dropped:
            when = _FAILING if was_tried or each.was_failing else _UNTRIED
            groups[each.test.path, each.is_removed, when].append(each)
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


def _still_dropped(step: Comparison) -> list[DroppedTest]:
    """Leave out what a later round has made up for, and what a waiver already asks about."""
    last = step.evidence.verdicts[-1]
    waived = {w.subject for verdict in (last, *step.evidence.spec.of_jobs) for w in verdict.waivers}
    dropped = [each for each in step.dropped() if each.test.path not in waived]
    dropped = [each for each in dropped if each.was_failing or step.has_other_code]
    if not dropped or step.after is last:
        return dropped
    still = {(each.test.path, each.test.name) for each in replace(step, after=last).dropped()}
    return [each for each in dropped if (each.test.path, each.test.name) in still]


def _that_fail(
    step: Comparison, dropped: list[DroppedTest], put_back: PutBack
) -> tuple[list[DroppedTest], bool]:
    """Keep those that fail on the last code and on their own round's. Say if that was tried."""
    last = step.evidence.tree
    for tree in dict.fromkeys([last, step.after.tree]):
        due = [each.test for each in dropped if tree == last or not each.was_failing]
        passing = put_back.passing(step, due, tree) if due else []
        if passing is None:
            return dropped, False
        dropped = [each for each in dropped if each.test not in passing]
    return dropped, True


def _describe(step: Comparison, tests: list[DroppedTest], when: str) -> str:
    first = tests[0]
    edit = "removed or skipped" if first.is_removed else "weakened"
    text = f"the run's own test was {edit} {when}: {join_names((e.test.name for e in tests), 3)}"
    if first.assertion:
        text += f", with `{one_line(first.assertion, 100)}`"
    if trees.find(step.evidence.repo, step.old_tree, first.test.path):
        text += f" (as it was: git show {shlex.quote(f'{step.old_tree[:12]}:{first.test.path}')})"
    return text
