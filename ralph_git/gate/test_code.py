"""Finding the tests in a source file, and their assertions."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.syntax import SourceFile

if TYPE_CHECKING:
    from tree_sitter import Node

_CALLS = ("call", "call_expression", "method_invocation", "macro_invocation")
_TEST_CALL = re.compile(r"(it|test|specify)(\.(only|concurrent|each\b.*))?", re.DOTALL)
_ASSERTS = re.compile(
    r"(?i)assert|expect|should|verify|check|raise|warns|throw|fail|fatal|panic|must|refute"
    r"|snapshot|compare|equal|validate|unwrap|deprecated_call|^require$|^errorf?$"
)
_ALWAYS_TRUE = re.compile(r"(?i)\W*(assert\w*|expect)[\W_]*(true|1)([\W_]*(to\w+|true|1))*\W*")
_EXACT = re.compile(
    r"==|!= .*t \. |(?<!Or)(?<!Greater)(?<!Less)[eE]qual|toBe \(|_eq |\beq \(|[rR]aises|[tT]hrow"
    r"|\bis (None|True|False)\b|IsNone|toBe(Null|Undefined)"
)
_DISABLED = re.compile(r"#\[ignore|\.skip\b|\.xfail\b|@Disabled|@Ignore")
_IGNORED_WORDS = ("", ",", ";", "::", "crate", "super")


class TestCode(NamedTuple):
    name: str
    node: "Node"
    body: "Node"


def tests_in(source: SourceFile) -> Iterator[TestCode]:
    for node in source.nodes_of((*syntax.FUNCTIONS, *_CALLS)):
        if syntax.is_function(node) and _is_test_function(source, node):
            yield TestCode(
                syntax.function_name(node), node, node.child_by_field_name("body") or node
            )
        elif node.type in _CALLS and (test := _test_call(node)):
            yield test


def test_lines(source: SourceFile) -> set[int]:
    """Return the lines of the tests that a file of code has, as Rust's often do."""
    if source.suffix != ".rs":
        return set()
    items = _rust_test_items(source, ("mod_item", "function_item"))
    return {line for node in items for line in syntax.lines(node)}


def with_tests_of(old: SourceFile, new: SourceFile) -> bytes:
    """Return a file of Rust with an older version's tests added, in modules of their own."""
    bodies, loose = [], []
    for item in _rust_test_items(old, ("mod_item", "function_item")):
        if item.type == "mod_item":
            bodies.append(syntax.text(item.child_by_field_name("body")))
        elif item.parent == old.root:
            loose.append(f"{attributes(item)} {syntax.text(item)}")
    bodies.append(f"{{ use super::*; {' '.join(loose)} }}" if loose else "")
    numbered = enumerate(filter(None, bodies))
    modules = (f"\n#[cfg(test)]\nmod as_it_was_{number} {body}\n" for number, body in numbered)
    return new.data + "".join(modules).encode()


def assertions(test: TestCode) -> list["Node"]:
    """Return the outermost nodes that assert something. An `if` around a failure is one."""
    found: list[Node] = []
    for node in syntax.walk(test.body):
        is_inside = found and node.end_byte <= found[-1].end_byte
        if not is_inside and _is_assertion(node) and not _ALWAYS_TRUE.fullmatch(syntax.text(node)):
            found.append(node)
    return found


def active_assertions(test: TestCode) -> list["Node"]:
    return [] if is_disabled(test) else assertions(test)


def is_disabled(test: TestCode) -> bool:
    return bool(_DISABLED.search(attributes(test.node)))


def count_exact(test: TestCode) -> int:
    """Count the assertions that demand one value or one error."""
    return sum(bool(_EXACT.search(syntax.code(each))) for each in active_assertions(test))


def is_as_strict(old: SourceFile, new: SourceFile) -> bool:
    """Return whether a file has no fewer tests, assertions and exact assertions than before."""
    before, now = list(tests_in(old)), list(tests_in(new))
    measures = (lambda _test: 1, lambda test: len(active_assertions(test)), count_exact)
    return all(sum(map(count, now)) >= sum(map(count, before)) for count in measures)


def signature(node: "Node") -> str:
    """Return a node's code, in a form that renaming and formatting leave the same."""
    kept = (t for t in syntax.tokens(node) if t.type != "identifier" or "assert" in syntax.text(t))
    words = (word for word in map(syntax.text, kept) if word not in _IGNORED_WORDS)
    return " ".join(words).replace("'", '"')


def attributes(node: "Node") -> str:
    return " ".join(map(syntax.text, attribute_nodes(node)))


def attribute_nodes(node: "Node") -> list["Node"]:
    """Return the decorators, attributes or annotations of a function or a module."""
    found = [child for child in node.children if child.type == "modifiers"]
    before = node.prev_named_sibling
    while before and (before.type in ("attribute_item", "decorator") or syntax.is_comment(before)):
        found += [] if syntax.is_comment(before) else [before]
        before = before.prev_named_sibling
    return found


def _rust_test_items(source: SourceFile, types: tuple[str, ...]) -> Iterator["Node"]:
    items = source.nodes_of(types)
    return (node for node in items if re.search(r"(?<!not\()\btest\b", attributes(node)))


def _is_test_function(source: SourceFile, function: "Node") -> bool:
    name = syntax.function_name(function)
    if source.suffix in (".rs", ".java"):
        return bool(re.search(r"(#\[(\w+::)?test|@(Parameterized)?Test)\b", attributes(function)))
    if source.suffix == ".go":
        return name.startswith("Test") and name != "TestMain"
    is_nested = any(map(syntax.is_function, syntax.ancestors(function)))
    is_fixture = "fixture" in attributes(function)
    return (
        source.suffix in (".py", ".rb")
        and name.startswith("test")
        and not (is_nested or is_fixture)
    )


def _test_call(call: "Node") -> TestCode | None:
    callee = call.child_by_field_name("function") or call.child_by_field_name("method")
    if call.child_by_field_name("receiver") or not _TEST_CALL.fullmatch(syntax.text(callee)):
        return None
    arguments = (call.child_by_field_name("arguments") or call).named_children
    functions = (each.child_by_field_name("body") for each in arguments if syntax.is_function(each))
    body = call.child_by_field_name("block") or next(functions, None)
    if not body:
        return None
    name = re.sub(r"""\\(['"`])""", r"\1", syntax.text(arguments[0])).strip("'\"`")
    return TestCode(name, call, body)


def _is_assertion(node: "Node") -> bool:
    if node.type in ("assert_statement", "raise_statement", "throw_statement", "try_expression"):
        return True
    if node.type == "if_statement":
        return bool(re.search(r"\bt\.(Fatal|Error|Fail)", syntax.text(node)))
    if node.type == "member_expression":  # as in chai's `x.should.be.true`
        return bool(re.search(r"\.should\b|^expect\(", syntax.text(node)[:2000]))
    return node.type in _CALLS and any(map(_ASSERTS.search, _callee_names(node)))


def _callee_names(call: "Node") -> Iterator[str]:
    """Yield the names before a call's arguments, and "assert" for a use of Go's or tape's `t`."""
    head = re.sub(r"\([^()]*\)", "", syntax.text(call)[:300]).partition("(")[0].partition("{")[0]
    yield from re.findall(r"\w+", head.split(" ")[0] if "\n" not in head else head)
    if re.match(r"t\.(?!Run|Log|Skip|Parallel|Helper|end)|[\w.]+\(t[,)]", syntax.text(call)[:100]):
        yield "assert"
