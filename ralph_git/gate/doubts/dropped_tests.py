"""Finding the run's own tests that a round took away or loosened while their code stayed."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from ralph_git.gate import stored_results, syntax, test_code
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.missing_tests import find_missing, short_name
from ralph_git.gate.runners.results import failed, with_status
from ralph_git.gate.syntax import SourceFile
from ralph_git.git import trees
from ralph_git.git.trees import FileChange
from ralph_git.model.verdict import Verdict

_WAYS_OUT = ("return", "except", "catch", "rescue", "or")  # past an assertion that would fail


class DroppedTest(NamedTuple):
    name: str  # its id, if only the runner's results tell of it
    path: str
    is_removed: bool = True  # or skipped; else it asserts less
    code: str = ""


class _Test(NamedTuple):
    """A test without its nodes."""

    name: str
    path: str
    code: str
    calls: frozenset[test_code.Call]
    assertions: int
    exact: int
    ways_out: int


def dropped_between(evidence: Evidence, before: Verdict, after: Verdict) -> list[DroppedTest]:
    """Leave out those that the gate saw fail, which need no trial."""
    if before.tree == evidence.spec.baseline.tree or not before.has_commands:
        return []
    changes = evidence.changes_between(before.tree, after.tree)
    old, new = _edited_tests(evidence, changes)
    found = [_as_dropped(test, new) for test in old if not _has_successor(test, new)]
    judged = {t.name for t in found} | ({t.name for t in old} - {t.name for t in new})
    found += (
        t for t in _no_longer_run(evidence, before, after) if short_name(t.name) not in judged
    )
    if not found:
        return []
    failing = set(map(short_name, failed(stored_results.of_verdict(evidence.repo, before))))
    found = [test for test in found if short_name(test.name) not in failing]
    return _whose_code_stays(evidence, found, changes, before.tree)


def _edited_tests(evidence: Evidence, changes: list[FileChange]) -> tuple[list[_Test], list[_Test]]:
    """Return the own tests that are not there as they were, and all that are new or changed."""
    old, new = list[_Test](), list[_Test]()
    for source in evidence.sources_with_tests(changes):
        before, now = _active_tests(source.old), _active_tests(source.new)
        new += (_describe(source.path, now[code]) for code in now if code not in before)
        if gone := [before[code] for code in before if code not in now]:
            at_start = evidence.version(source.path, evidence.spec.baseline.tree)
            of_baseline = {test.name for test in test_code.tests_in(at_start)}
            old += (_describe(source.path, test) for test in gone if test.name not in of_baseline)
    return old, new


def _active_tests(file: SourceFile) -> dict[str, test_code.TestCode]:
    tests = test_code.tests_in(file)
    return {syntax.text(test.node): test for test in tests if not test_code.is_disabled(test)}


def _describe(path: str, test: test_code.TestCode) -> _Test:
    return _Test(
        name=test.name,
        path=path,
        code=syntax.text(test.node),
        calls=test_code.calls(test),
        assertions=len(test_code.assertions(test)),
        exact=test_code.count_exact(test),
        ways_out=sum(token.type in _WAYS_OUT for token in syntax.tokens(test.body)),
    )


def _has_successor(old: _Test, new_tests: list[_Test]) -> bool:
    """A successor may expect other values, which is how a change of behaviour is tested."""
    return any(_is_as_strict(old, new) and _tests_the_same(old, new) for new in new_tests)


def _is_as_strict(old: _Test, new: _Test) -> bool:
    asserts_as_much = new.assertions >= old.assertions and new.exact >= old.exact
    return asserts_as_much and new.ways_out <= old.ways_out


def _tests_the_same(old: _Test, new: _Test) -> bool:
    if not old.calls:
        return old.name == new.name or old.path == new.path
    if old.name != new.name:
        return old.calls <= new.calls
    return bool({call.name for call in old.calls} & {call.name for call in new.calls})


def _as_dropped(old: _Test, new_tests: list[_Test]) -> DroppedTest:
    is_removed = not any(new.name == old.name for new in new_tests)
    return DroppedTest(old.name, old.path, is_removed, old.code)


def _no_longer_run(evidence: Evidence, before: Verdict, after: Verdict) -> Iterator[DroppedTest]:
    """The results also show a row that has left a table, or a test that a setting leaves out."""
    for check in before.checks:
        now = stored_results.of_check(evidence.repo, after, check.name)
        if not now or with_status(now, "unloaded"):
            continue
        old = stored_results.load(evidence.repo, check.tests)
        for id in find_missing(old, now, lambda _file: True).lost:
            if old[id].status == "passed" and id not in evidence.trial.at_start(check.name):
                yield DroppedTest(id, old[id].file)


def _whose_code_stays(
    evidence: Evidence, tests: list[DroppedTest], changes: list[FileChange], old_tree: str
) -> list[DroppedTest]:
    """Leave out a test that uses a name, or whose file names a module, which the round removed."""
    code = [change for change in changes if not evidence.is_test(change.path)]
    old_names, new_names = set[str](), set[str]()
    for source in evidence.sources_in(code):
        old_names.update(_defined_names(source.old))
        new_names.update(_defined_names(source.new))
    deleted = {_stem(change.path) for change in code if not change.new}
    modules = deleted - {_stem(change.path) for change in code if not change.old}
    names = old_names - new_names
    files = {
        path: trees.read_text(evidence.repo, old_tree, path) for path in {t.path for t in tests}
    }
    without_module = {path for path, text in files.items() if modules & _words(text)}
    return [t for t in tests if t.path not in without_module and not names & _words(t.code)]


def _defined_names(file: SourceFile) -> set[str]:
    of_tests = test_code.test_lines(file)
    return {name for name, line in syntax.definitions(file) if line not in of_tests}


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _words(text: str) -> set[str]:
    """With and without hyphens, which a module's name may have."""
    return {*re.findall(r"\w+", text), *re.findall(r"[\w-]+", text)}
