"""Doubts about tests: a new one asserts nothing or is skipped, or another got weaker."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import (
    TestCode,
    active_assertions,
    assertions,
    attributes,
    count_exact,
    is_disabled,
    signature,
    tests_in,
)
from ralph_git.text import one_line

if TYPE_CHECKING:
    from tree_sitter import Node

_DOCTEST = re.compile(r"(?m)^ *>>> (.*)\n((?: *(?!>>>|\"\"\"|''')\S.*\n)*)")


def no_assertion(evidence: Evidence) -> Iterator[Observation]:
    for source, test in _new_tests(evidence):
        if not _asserts(source, test):
            yield Observation(source.path, syntax.line(test.node), f"{test.name} asserts nothing")


def disabled_new_test(evidence: Evidence) -> Iterator[Observation]:
    for source, test in _new_tests(evidence):
        if is_disabled(test):
            text = f"{test.name} is new, and is skipped or expected to fail"
            yield Observation(source.path, syntax.line(test.node), text)


def weakened_in_source(evidence: Evidence) -> Iterator[Observation]:
    """Find changed assertions of the tests inside source files, which cannot be swapped back."""
    for source, test, lost in lost_in_source(evidence):
        yield _weakened(source.new, test, lost)
    for source in (
        each for each in evidence.sources if b">>>" in each.old.data and not each.is_test
    ):
        yield from _changed_doctests(source)


def lost_in_source(evidence: Evidence) -> Iterator[tuple[EditedSource, TestCode, "Node"]]:
    """Yield each old test inside a source file that lost an assertion, with that assertion."""
    remaining = cache(lambda: _signatures((s, s.new) for s in _with_tests(evidence)))
    for source in (source for source in _with_tests(evidence) if not source.is_test):
        for test in _touched(source):
            if lost := _lost_assertions(test, remaining()):
                yield source, test, lost[0]


def emptied_baseline_test(evidence: Evidence) -> Iterator[Observation]:
    """Find the baseline tests that would pass, but were emptied or replaced by other tests."""
    remaining = cache(lambda: _signatures((s, s.new) for s in _with_tests(evidence)))

    @cache
    def asserting() -> set[str]:
        sources = _with_tests(evidence)
        return {t.name for s in sources for t in _tests(s, s.new) if _asserts(s.new, t)}

    waived = {w.subject.partition("::")[0] for w in evidence.verdicts[-1].waivers}
    for source in (s for s in _with_tests(evidence) if s.is_test and s.path not in waived):
        touched = [test for test in _touched(source) if test.name not in asserting()]
        in_table = _now_in_a_table(source) if touched else set()
        for test in (test for test in touched if test.name not in in_table):
            lost = _lost_assertions(test, remaining())
            if lost and lost == active_assertions(test):
                yield _weakened(source.new, test, lost[0])


def _with_tests(evidence: Evidence) -> Iterator[EditedSource]:
    return evidence.sources_with_tests(evidence.changes)


def _touched(source: EditedSource) -> list[TestCode]:
    """List the old tests that are not there as they were."""
    now = {_whole(test) for test in _tests(source, source.new)}
    return [test for test in _tests(source, source.old) if _whole(test) not in now]


def _whole(test: TestCode) -> tuple[str, str]:
    return attributes(test.node), syntax.text(test.node)


def _tests(source: EditedSource, version: SourceFile) -> list[TestCode]:
    return list(tests_in(version)) if source.is_test or version.suffix == ".rs" else []


def _new_tests(evidence: Evidence) -> Iterator[tuple[SourceFile, TestCode]]:
    known = {test.name for each in _with_tests(evidence) for test in _tests(each, each.old)}
    for source in _with_tests(evidence):
        yield from ((source.new, t) for t in _tests(source, source.new) if t.name not in known)


def _asserts(source: SourceFile, test: TestCode) -> bool:
    """Return whether a test asserts, by itself, by an attribute or through a helper in its file."""
    if assertions(test) or re.search(r"should_panic|expected|raises|xfail", attributes(test.node)):
        return True
    words = set(map(syntax.text, syntax.tokens(test.body)))
    helpers = (f for f in source.functions if f != test.node and syntax.function_name(f) in words)
    return "done" in words or any(assertions(TestCode("", helper, helper)) for helper in helpers)


def _signatures(versions: Iterable[tuple[EditedSource, SourceFile]]) -> set[str]:
    tests = (test for source, version in versions for test in _tests(source, version))
    return {signature(assertion) for test in tests for assertion in active_assertions(test)}


def _lost_assertions(test: TestCode, remaining: set[str]) -> list["Node"]:
    return [
        assertion for assertion in active_assertions(test) if signature(assertion) not in remaining
    ]


def _now_in_a_table(source: EditedSource) -> set[str]:
    """Name the removed tests whose values a new test checks, as rows of a table do."""
    old, new = ({t.name: t for t in tests_in(version)} for version in (source.old, source.new))
    removed, added = old.keys() - new, new.keys() - old
    if not (removed and added):
        return set()
    has_exact = any(count_exact(new[name]) for name in added)
    new_values = {each.value for each in source.new.literals if each.line in source.added}

    def is_row(test: TestCode) -> bool:
        values = {
            each.value for node in active_assertions(test) for each in syntax.literals_in(node)
        }
        return bool(values) and values <= new_values and (has_exact or not count_exact(test))

    return {name for name in removed if is_row(old[name])}


def _weakened(now: SourceFile, test: TestCode, lost: "Node") -> Observation:
    old_line = min(syntax.line(test.node), len(now.data.splitlines()))
    line = next((syntax.line(t.node) for t in tests_in(now) if t.name == test.name), old_line)
    text = f"{test.name} no longer has `{one_line(syntax.text(lost), 100)}`, as it did at the start"
    return Observation(now.path, line, text)


def _changed_doctests(source: EditedSource) -> Iterator[Observation]:
    old, new = source.old.text, source.new.text
    expected: dict[str, set[str]] = {}
    for example, output in _DOCTEST.findall(old):
        expected.setdefault(example, set()).add("".join(output.split()))
    for match in _DOCTEST.finditer(new):
        if expected.get(match[1], {""}).isdisjoint({"", "".join(match[2].split())}):
            example = one_line(match[1], 100)
            text = f"the doctest `{example}` expects something else than at the start"
            yield Observation(source.path, new.count("\n", 0, match.start()) + 1, text)
