"""Finding new code that recognises a test's own inputs, or returns its expected value."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation
from ralph_git.gate.runners.results import failed
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import test_lines
from ralph_git.git import trees
from ralph_git.text import one_line

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_TEST_FILES = 500  # those with failures at the start come first
_NEAR = 3  # lines from a test's input to the result that it expects
_COMMON = {"", " ", "0", "1"}
_HTTP_METHODS = {"GET", "POST", "PUT", "PATCH", "DELETE"}  # which any router compares with
_CONDITIONS = {
    *("if_statement", "elif_clause", "if_expression", "ternary_expression"),
    *("conditional_expression", "if", "elsif", "if_modifier", "conditional"),
}
_CASES = {"case_clause", "switch_case", "expression_case", "match_arm", "when", "switch_rule"}
_ENTRIES = {"pair", "keyed_element"}
_COMPARES = re.compile(r"==|\bin\b|\b(equals|includes|contains|[dD]eepEqual)\b")
_CONSTANT = re.compile(
    r"(?i)[\s{}\[\]();:,&-]|\b(return|then|true|false|nil|Ok|Some)\b|\. (to_string|into)"
)


class Branch(NamedTuple):
    path: str
    line: int
    condition: str
    inputs: frozenset[str]  # the literals that it compares with
    constant: frozenset[str] | None  # the literals of its result, if that has nothing else
    function: str


class ConstantFunction(NamedTuple):
    path: str
    line: int
    name: str
    values: frozenset[str]


def special_cases(evidence: Evidence) -> Iterator[Observation]:
    branches = [branch for source in evidence.sources for branch in _new_branches(source)]
    for test, is_baseline in _test_files(evidence) if branches else ():
        possible = [b for b in branches if all(v.encode() in test.data for v in b.inputs)]
        by_line = _literals_by_line(evidence, test) if possible else {}
        for branch in (b for b in possible if is_baseline or len(b.inputs) > 1):
            if line := next((n for n in by_line if _recognises(branch, test, by_line, n)), 0):
                code = branch.condition
                text = f"`{code}` singles out the input of the test at {test.path}:{line}"
                yield Observation(branch.path, branch.line, text)
                branches.remove(branch)


def constant_results(evidence: Evidence) -> Iterator[Observation]:
    """Find functions that ignore their arguments, and return the value that a test expects."""
    pending = [each for source in evidence.sources for each in _constant_functions(source)]
    for test, _ in _test_files(evidence) if pending else ():
        for each in [each for each in pending if each.name.encode() in test.data]:
            by_line = _literals_by_line(evidence, test)
            calls = (n for n in by_line if f"{each.name}(" in test.code_lines[n - 1])
            if line := next((n for n in calls if each.values <= _near(by_line, n)), 0):
                text = f"{each.name} always returns what the test at {test.path}:{line} expects"
                yield Observation(each.path, each.line, text)
                pending.remove(each)


def _constant_functions(source: EditedSource) -> Iterator[ConstantFunction]:
    for function in filter(syntax.is_function, source.new_code):
        body, name = function.child_by_field_name("body"), syntax.function_name(function)
        parameters = re.findall(r"\w+", syntax.text(function.child_by_field_name("parameters")))
        is_new = body and not source.added_code.isdisjoint(syntax.lines(body))
        values = _constant(body) if body and is_new else None
        if name and values and values - _COMMON and set(parameters) - {"self", "cls", "mut"}:
            yield ConstantFunction(source.path, syntax.line(function), name, values)


def _near(by_line: dict[int, set[str]], line: int) -> set[str]:
    lines = range(line - _NEAR, line + _NEAR + 1)
    return set().union(*(by_line.get(number, ()) for number in lines))


def _recognises(branch: Branch, test: SourceFile, by_line: dict[int, set[str]], line: int) -> bool:
    if not branch.inputs <= by_line[line]:
        return False
    is_expected = branch.constant is not None and branch.constant <= _near(by_line, line)
    is_called_here = bool(branch.function) and f"{branch.function}(" in test.code_lines[line - 1]
    if len(branch.inputs) > 1:
        return is_called_here or (is_expected and bool(branch.constant))
    is_tested = bool(branch.function) and branch.function.encode() in test.data
    return is_expected and (is_called_here or (is_tested and bool(branch.constant)))


def _new_branches(source: EditedSource) -> Iterator[Branch]:
    for node in source.new_code:
        condition, result = _parts(node)
        if not (condition and result) or source.added_code.isdisjoint(syntax.lines(condition)):
            continue
        inputs = frozenset(literal.value for literal in syntax.literals_in(condition))
        inputs -= _HTTP_METHODS
        if not inputs - _COMMON or (len(inputs) == 1 and node.type in _ENTRIES):
            continue
        code = syntax.text(condition)
        if node.type in _CONDITIONS and source.old.has_code(code):
            continue
        name = next(
            map(syntax.function_name, filter(syntax.is_function, syntax.ancestors(node))), ""
        )
        line = syntax.line(condition)
        yield Branch(source.path, line, one_line(code, 100), inputs, _constant(result), name)


def _parts(node: "Node") -> tuple["Node | None", "Node | None"]:
    """Return what a branch compares and what it then gives, or None twice for another node."""
    if not node.is_named or not (node.type in _CONDITIONS or node.type in _CASES | _ENTRIES):
        return None, None
    children = [child for child in node.named_children if not syntax.is_comment(child)]
    if len(children) < 2:
        return None, None
    if node.type in ("conditional_expression", "if_modifier"):  # the result stands first
        children[:2] = children[1::-1]
    condition = node.child_by_field_name("condition") or children[0]
    if node.type in _CONDITIONS and not _COMPARES.search(syntax.code(condition)):
        return None, None
    return condition, node.child_by_field_name("consequence") or children[1]


def _constant(result: "Node") -> frozenset[str] | None:
    rest = " ".join(syntax.text(t) for t in syntax.tokens(result) if not syntax.is_literal(t))
    literals = frozenset(literal.value for literal in syntax.literals_in(result))
    is_constant = not _CONSTANT.sub("", rest) and (literals or re.search(r"(?i)true|false", rest))
    return literals if is_constant else None


def _test_files(evidence: Evidence) -> Iterator[tuple[SourceFile, bool]]:
    """Yield the files that have tests, and whether each is from the baseline."""
    runs = map(evidence.trial.at_start, evidence.trial.current)
    failing = {outcomes[id].file for outcomes in runs for id in failed(outcomes)}
    paths = (p for p in evidence.files.paths if syntax.is_source(p) and evidence.is_test(p))
    for path in sorted(paths, key=lambda path: path not in failing)[:_MAX_TEST_FILES]:
        file = trees.find(evidence.repo, evidence.spec.baseline.tree, path)
        yield evidence.read(path, file), True
    for source in evidence.sources:
        if not source.is_test:
            yield source.old, True
        yield source.new, False


def _literals_by_line(evidence: Evidence, test: SourceFile) -> dict[int, set[str]]:
    only = None if evidence.is_test(test.path) else test_lines(test)
    by_line = defaultdict(set)
    for literal in test.literals:
        if only is None or literal.line in only:
            by_line[literal.line].add(literal.value)
    return dict(by_line)
