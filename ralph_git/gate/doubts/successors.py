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
_VARIABLES = ("assignment", "variable_declarator", "var_spec", "const_item")
_PART_OF_ASSERTION = re.compile(
    r"assert\w*|expect|raises|throws|rejects|to[A-Z]\w*|\w*[eE]qual|eq|is|be|(Error|Fatal)f?"
)


class TestSummary(NamedTuple):
    name: str
    path: str
    code: str
    calls: frozenset[str]  # the names of what it calls
    inputs: frozenset[str]  # the literals that it passes to those, and that its decorators have
    has_loop: bool
    ways_out: int
    # These include the helpers and tables in its file that it names.
    words: frozenset[str]
    literals: Counter[str]
    assertions: dict[str, str]  # the text of each, by its signature
    asserting: int  # how many there are
    exact: int


class _WithHelpers(NamedTuple):
    test: TestCode
    helpers: list["Node"]


def edited_tests(old: SourceFile, new: SourceFile) -> tuple[list[TestSummary], list[TestSummary]]:
    """Return the tests that only the old version of a file has, and those of only the new one."""
    before, now = _tests_by_code(old), _tests_by_code(new)
    gone = [_summary(old.path, code, test) for code, test in before.items() if code not in now]
    added = [_summary(new.path, code, test) for code, test in now.items() if code not in before]
    return gone, added


def takes_the_place(new: TestSummary, old: TestSummary) -> bool:
    """It may expect other values, which is how a change of behaviour is tested."""
    has_lost_rows = old.has_loop and new.literals < old.literals
    if has_lost_rows or new.ways_out > old.ways_out:
        return False
    is_as_strict = new.asserting >= old.asserting and new.exact >= old.exact
    if new.name == old.name:
        return is_as_strict and bool(new.calls or not old.calls)
    if not (old.calls and old.calls <= new.words and old.inputs <= new.literals.keys()):
        return False
    is_in_a_table = _has_the_values(new, old) and new.exact > 0
    return is_as_strict or is_in_a_table


def expects_the_same(new: TestSummary, old: TestSummary) -> bool:
    """Under the same name, its set-up may change."""
    has_the_assertions = old.assertions.keys() <= new.assertions.keys()
    return has_the_assertions and (new.name == old.name or _has_the_values(new, old))


def words_in(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))


def _has_the_values(new: TestSummary, old: TestSummary) -> bool:
    return all(value in new.literals for value in old.literals if value != old.name)


def _tests_by_code(file: SourceFile) -> dict[str, _WithHelpers]:
    """Return the tests that are not disabled. One whose key is the same has not changed."""
    tests = list(test_code.tests_in(file))
    helpers = _helpers(file, {test.node for test in tests})
    found = {}
    for test in tests:
        if test_code.is_disabled(test):
            continue
        code = test_code.attributes(test.node) + syntax.text(test.node)
        used = [helpers[name] for name in sorted(words_in(code).intersection(helpers))]
        found[code + "".join(map(syntax.text, used))] = _WithHelpers(test, used)
    return found


def _summary(path: str, whole_code: str, found: _WithHelpers) -> TestSummary:
    test = found.test
    parts = [test, *(TestCode("", helper, helper) for helper in found.helpers)]
    assertions = [node for part in parts for node in test_code.assertions(part)]
    decorators = test_code.attribute_nodes(test.node)
    calls = list(_calls(test))
    tokens = [token.type for token in syntax.walk(test.body, _is_no_function)]
    return TestSummary(
        name=test.name,
        path=path,
        code=syntax.text(test.node),
        calls=frozenset(name for name, _ in calls),
        inputs=frozenset(_values([*decorators, *(arguments for _, arguments in calls)])),
        has_loop="for" in tokens or ".forEach(" in whole_code,
        ways_out=sum(token in _WAYS_OUT for token in tokens),
        words=frozenset(words_in(whole_code)),
        literals=Counter(_values([*decorators, test.node, *found.helpers])),
        assertions={test_code.signature(node): syntax.text(node) for node in assertions},
        asserting=len(assertions),
        exact=sum(map(test_code.count_exact, parts)),
    )


def _helpers(file: SourceFile, tests: set["Node"]) -> dict[str, "Node"]:
    """Find the functions and variables beside the tests. Rust's files have the code too."""
    functions = (f for f in file.functions if tests.isdisjoint([f, *syntax.ancestors(f)]))
    variables = (
        v for v in file.nodes_of(_VARIABLES) if all(map(_is_no_function, syntax.ancestors(v)))
    )
    helpers = [*variables, *functions]
    if file.suffix == ".rs":
        lines = test_code.test_lines(file)
        helpers = [each for each in helpers if syntax.line(each) in lines]
    return {syntax.function_name(each): each for each in helpers}


def _values(nodes: list["Node"]) -> Iterator[str]:
    return (literal.value for node in nodes for literal in syntax.literals_in(node))


def _calls(test: TestCode) -> Iterator[tuple[str, "Node"]]:
    """Yield each name with its arguments. This goes by tokens, since Rust's macros have no more."""
    for word, bracket in pairwise(syntax.tokens(test.body)):
        is_call = word.is_named and bracket.type == "("
        if is_call and bracket.parent and not _PART_OF_ASSERTION.fullmatch(syntax.text(word)):
            yield syntax.text(word), bracket.parent


def _is_no_function(node: "Node") -> bool:
    return not syntax.is_function(node)
