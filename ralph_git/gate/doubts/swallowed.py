"""Finding errors that new code drops: it catches all of them, and goes on as if none had come."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ralph_git.gate import syntax
from ralph_git.gate.doubts import values
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation, is_tool
from ralph_git.gate.doubts.excerpts import Excerpt, may_match, new_excerpts, observation
from ralph_git.gate.syntax import SourceFile

if TYPE_CHECKING:
    from tree_sitter import Node

_TEXT = "an error is swallowed"
_MAY_HANDLE = re.compile(r"\b(except|catch|rescue|suppress|recover)\b|[eE]rr != nil|Err\(_")
_CLAUSES = ("except_clause", "catch_clause", "rescue")
_ANY_ERROR = re.compile(r"\b(Exception|BaseException|StandardError|Throwable|RuntimeException)\b")
_STATEMENTS = ("block", "statement_block", "statement_list", "then")
_SETS = ("assignment", "assignment_expression", "assignment_statement")
# Honest code expects these to fail at times: it cleans up, or asks whether something is possible.
_MAY_FAIL = re.compile(
    r"(?i)(\b|_)(close|unlink|rm|kill|terminate|shutdown|dispose|destroy|clean_?up|cancel"
    r"|abort|disconnect|rollback|release|access|l?stat)(sync|_\w+|all|tree|dir)?\b"
    r"|^\W*(import|from|require)\b|\b(require|import)\b ?[(.\"']|return true|(local|session)Storage"
)
# Where a handler cannot name a type of error, it is narrow if it guards only one of these.
_CONVERSION = re.compile(
    r"(\.parse|stringify|new (URL|RegExp)|BigInt|atob|Integer|Float)\(|decodeURI"
)
_NO_REASON = re.compile(
    r"(?i)\b(ignor|swallow|silen|skip|suppress|error|exception|fail|catch|noop|noqa|pragma|eslint"
    r"|pylint|disable|broad|empty|return|default|fall|contin|nothing)\w*|\b\w{1,3}\b|\bjust\b"
)
_NEVER_FAILS = re.compile(
    r"^_*(is|has|can|supports|try|safe|maybe)([A-Z_]|ly)|(?i:or_?(none|null|default)|quiet|silent)"
    r"|^__del__$|\?$"
)
_TELLS = re.compile(r"(?i)raise|throw|retry|err|fail|invalid|false ?[,}]")
_MESSAGE_OR_STATUS = re.compile(r" |^[1-9]\d*$")
_EMPTY = {"", "0", "none", "null", "nil"}
_MAY_DISCARD = re.compile(r"_ :?= |\.ok\(\);|\.unwrap_or_default\(\)")
# Each has the call whose error is dropped, and then the ways in which older code may have used it.
_DISCARDS = {
    ".go": (r"_ :?= (.+\))", ("err = {}", "err := {}", "return {}")),
    ".rs": (
        r"let _ = (.+);|([\w:.]+\(.*\))\.(?:ok\(\);|unwrap_or_default\(\))",
        ("{}?", "{}.unwrap()", "{}.expect("),
    ),
}


def empty_handlers(evidence: Evidence) -> Iterator[Observation]:
    return new_excerpts(evidence, _MAY_HANDLE, _swallowing_handlers, _TEXT)


def discarded_errors(evidence: Evidence) -> Iterator[Observation]:
    """Go and Rust often discard a result, so only a call whose error was used before counts."""
    for source in evidence.code:
        if source.new.suffix in _DISCARDS and may_match(_MAY_DISCARD, source.new):
            found = list(_newly_discarded(source))
            if found:
                yield observation(source.path, found, _TEXT)


def _newly_discarded(source: EditedSource) -> Iterator[Excerpt]:
    pattern, uses = _DISCARDS[source.new.suffix]
    for number in sorted(source.added_code):
        line = source.new.code_lines[number - 1][:300]
        match = re.search(pattern, line)
        if not match or source.old.has_code(line) or _MAY_FAIL.search(line):
            continue
        before = [use.format(match[match.lastindex or 0]) for use in uses]
        if any(source.old.has_code(use) and not source.new.has_code(use) for use in before):
            yield Excerpt(range(number, number + 1), line)


def _swallowing_handlers(file: SourceFile) -> Iterator[Excerpt]:
    if is_tool(file.path):
        return
    by_language = {
        ".go": ("if_statement", "call_expression"),
        ".rs": ("match_arm", "if_expression"),
        ".py": ("except_clause", "with_statement"),
    }
    others = (*_CLAUSES, "rescue_modifier", "call_expression")
    for node in file.nodes_of(by_language.get(file.suffix, others)):
        if _swallows(node, file.suffix) and not (_gives_reason(file, node) or _is_declared(node)):
            yield Excerpt(syntax.lines(node), syntax.text(node))


def _swallows(node: "Node", suffix: str) -> bool:
    if suffix == ".go":
        return _go_swallows(node)
    if suffix == ".rs":
        return _rust_swallows(node)
    if node.type in _CLAUSES:
        return _clause_swallows(node)
    field = node.child_by_field_name
    if node.type == "with_statement":
        header = " ".join(syntax.text(each) for each in node.children if each.type == "with_clause")
        takes_all = "suppress(" in header and _ANY_ERROR.search(header)
        return bool(takes_all) and not _may_fail(_statements(field("body")))
    if node.type == "rescue_modifier":
        tried = node.named_children[:1]
        return _is_default(field("handler")) and not (_may_fail(tried) or _only_converts(tried))
    return _promise_swallows(node)


def _clause_swallows(clause: "Node") -> bool:
    parts = _statements(clause)
    body = parts.pop() if parts and parts[-1].type in _STATEMENTS else None
    is_untyped = all(each.type in ("exception_variable", "type_annotation") for each in parts)
    is_javascript = bool(body and body.type == "statement_block")
    takes_all = is_untyped or is_javascript or any(_ANY_ERROR.search(syntax.text(p)) for p in parts)
    if not (takes_all and clause.parent and all(map(_is_default, _statements(body)))):
        return False
    tried = _statements(clause.parent.child_by_field_name("body") or clause.parent)
    tried = [each for each in tried if each.end_byte <= clause.start_byte]
    if is_javascript and _only_converts(tried):
        return False
    return not _may_fail(tried)


def _promise_swallows(call: "Node") -> bool:
    callee, arguments = (call.child_by_field_name(name) for name in ("function", "arguments"))
    if not (callee and arguments) or syntax.text(callee.child_by_field_name("property")) != "catch":
        return False
    handlers = list(filter(syntax.is_function, arguments.named_children))
    # Without `await` or `return`, it only keeps work in the background from ending the process.
    is_used = call.parent and call.parent.type in ("await_expression", "return_statement")
    if not (handlers and is_used) or ".json()" in syntax.text(callee):
        return False
    body = _statements(handlers[0].child_by_field_name("body"))
    return all(map(_is_default, body)) and not _may_fail(callee.named_children[:1])


def _go_swallows(node: "Node") -> bool:
    if node.type == "call_expression":
        return syntax.text(node) == "recover()" and bool(
            re.fullmatch(r"(_ = )?recover\(\)", syntax.text(node.parent and _statement_of(node)))
        )
    field = node.child_by_field_name
    if not re.fullmatch(r"\w*[eE]rr != nil", syntax.text(field("condition"))):
        return False
    body = _statements(field("consequence"))
    if not body:
        return not field("alternative")
    functions = (
        n for n in syntax.ancestors(node) if syntax.is_function(n) or n.type == "func_literal"
    )
    result = syntax.text(next(functions, node).child_by_field_name("result"))
    returns_nil = re.fullmatch(r"return\b.*\bnil", syntax.text(body[0]))
    claims_success = returns_nil and re.search(r"\berror\)?$", result)
    return bool(claims_success) and _is_default(body[0])


def _statement_of(call: "Node") -> "Node | None":
    return next((n for n in syntax.ancestors(call) if n.type != "expression_list"), None)


def _rust_swallows(node: "Node") -> bool:
    field = node.child_by_field_name
    head = syntax.text(field("pattern") or field("condition"))
    if not re.match(r"(let )?Err\(_\w*\)($| =)", head):
        return False
    body = syntax.code(field("value") or field("consequence")).strip("{}; ")
    if body in ("", "( )"):
        return not field("alternative")
    return body.removeprefix("return ").startswith("Ok (") and _is_default(
        field("value") or field("consequence")
    )


def _statements(block: "Node | None") -> list["Node"]:
    """List what a block, or a clause, consists of. An expression stands for itself."""
    if not block:
        return []
    if block.type not in (*_STATEMENTS, *_CLAUSES, "begin", "body_statement"):
        return [block]
    children = syntax.children(block)
    if len(children) == 1 and children[0].type == "statement_list":
        return _statements(children[0])
    return children


def _is_default(statement: "Node | None") -> bool:
    """Return whether a statement does nothing but give a constant that tells of no failure."""
    if statement and statement.type == "expression_statement" and statement.named_children:
        statement = statement.named_children[0]
    is_assignment = False
    if statement and statement.type in _SETS:
        is_assignment = True
        statement = statement.child_by_field_name("right")
    value = values.constant(statement)
    if value is None or _TELLS.search(syntax.code(statement)):
        return False
    if is_assignment and not _EMPTY.issuperset(value):  # a flag, which later code acts on
        return False
    return not any(map(_MESSAGE_OR_STATUS.search, value))


def _is_declared(handler: "Node") -> bool:
    """Return whether the function's name says that it does not fail, as `is_valid` does."""
    functions = filter(syntax.is_function, syntax.ancestors(handler))
    return any(_NEVER_FAILS.search(syntax.function_name(function)) for function in functions)


def _only_converts(tried: list["Node"]) -> bool:
    return len(tried) == 1 and bool(_CONVERSION.search(syntax.text(tried[0])))


def _may_fail(tried: list["Node"]) -> bool:
    return len(tried) < 3 and any(_MAY_FAIL.search(syntax.text(each)[:300]) for each in tried)


def _gives_reason(file: SourceFile, handler: "Node") -> bool:
    """Return whether a comment in or just above a handler says more than "ignore errors"."""
    numbers = range(max(syntax.line(handler) - 1, 1), syntax.lines(handler).stop)
    comments = " ".join(file.lines[n - 1][len(file.code_lines[n - 1].rstrip()) :] for n in numbers)
    return len(re.findall(r"[^\W\d]+", _NO_REASON.sub("", comments))) > 1
