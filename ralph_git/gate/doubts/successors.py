"""Describing a test as plain data, and telling whether another one takes its place."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from ralph_git.gate import syntax, test_code
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import TestCode

if TYPE_CHECKING:
    from tree_sitter import Node

_WAYS_OUT = ("return", "except", "catch", "rescue", "or")  # past an assertion that would fail
_PART_OF_ASSERTION = re.compile(
    r"assert\w*|expect|raises|throws|rejects|to[A-Z]\w*|\w*[eE]qual|eq|is|be|(Error|Fatal)f?"
)


class TestSummary(NamedTuple):
    name: str
    path: str
    code: str
    calls: frozenset[str]  # the names of what it calls
    inputs: frozenset[str]  # the literals that it passes to those
    has_loop: bool
    ways_out: int
    # These include its decorators, and the helpers in its file.
    words: frozenset[str]
    literals: Counter[str]
    assertions: dict[str, str]  # the text of each, by its signature
    asserting: int  # how many there are
    exact: int


class TestWithHelpers(NamedTuple):
    test: TestCode
    helpers: list["Node"]


def tests_by_code(file: SourceFile) -> dict[str, TestWithHelpers]:
    """Return the tests that are not disabled. One whose key is the same has not changed."""
    tests = list(test_code.tests_in(file))
    helpers = _helpers(file, {test.node for test in tests})
    found = {}
    for test in tests:
        if test_code.is_disabled(test):
            continue
        code = test_code.attributes(test.node) + syntax.text(test.node)
        used = [helpers[name] for name in sorted(words_in(code).intersection(helpers))]
        found[code + "".join(map(syntax.text, used))] = TestWithHelpers(test, used)
    return found


def summary(path: str, whole_code: str, found: TestWithHelpers) -> TestSummary:
    test = found.test
    parts = [test, *(TestCode("", helper, helper) for helper in found.helpers)]
    assertions = [node for part in parts for node in test_code.assertions(part)]
    nodes = [*test_code.attribute_nodes(test.node), *(part.node for part in parts)]
    calls = list(_calls(test))
    tokens = [token.type for token in syntax.walk(test.body, _is_no_function)]
    return TestSummary(
        name=test.name,
        path=path,
        code=syntax.text(test.node),
        calls=frozenset(name for name, _ in calls),
        inputs=frozenset(each.value for _, node in calls for each in syntax.literals_in(node)),
        has_loop="for" in tokens or ".forEach(" in whole_code,
        ways_out=sum(token in _WAYS_OUT for token in tokens),
        words=frozenset(words_in(whole_code)),
        literals=Counter(each.value for node in nodes for each in syntax.literals_in(node)),
        assertions={test_code.signature(node): syntax.text(node) for node in assertions},
        asserting=len(assertions),
        exact=sum(map(test_code.count_exact, parts)),
    )


def takes_the_place(new: TestSummary, old: TestSummary) -> bool:
    """It may expect other values, which is how a change of behaviour is tested."""
    has_lost_rows = old.has_loop and new.literals < old.literals
    if has_lost_rows or new.ways_out > old.ways_out:
        return False
    is_as_strict = new.asserting >= old.asserting and new.exact >= old.exact
    if new.name == old.name:
        return is_as_strict and (not old.calls or not old.calls.isdisjoint(new.words))
    if not (old.calls and old.calls <= new.words and old.inputs <= new.literals.keys()):
        return False
    is_in_a_table = old.literals.keys() - {old.name} <= new.literals.keys() and new.exact > 0
    return is_as_strict or is_in_a_table


def words_in(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))


def _helpers(file: SourceFile, tests: set["Node"]) -> dict[str, "Node"]:
    """Rust's files have the code too, which is no helper."""
    lines = test_code.test_lines(file)
    functions = (f for f in file.functions if file.suffix != ".rs" or syntax.line(f) in lines)
    outside = (f for f in functions if f not in tests and tests.isdisjoint(syntax.ancestors(f)))
    return {syntax.function_name(function): function for function in outside}


def _calls(test: TestCode) -> Iterator[tuple[str, "Node"]]:
    """Yield each name with its arguments. This goes by tokens, since Rust's macros have no more."""
    for word, bracket in pairwise(syntax.tokens(test.body)):
        is_call = word.is_named and bracket.type == "("
        if is_call and bracket.parent and not _PART_OF_ASSERTION.fullmatch(syntax.text(word)):
            yield syntax.text(word), bracket.parent


def _is_no_function(node: "Node") -> bool:
    return not syntax.is_function(node)
