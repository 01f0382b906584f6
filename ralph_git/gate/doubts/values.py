"""Reading constants out of code, in a form that is the same in tests and in source."""

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from ralph_git.gate import syntax

if TYPE_CHECKING:
    from tree_sitter import Node

Value = tuple[str, ...]  # the literals of a constant, in order, however they are nested

EDGE_CASES = {"", " ", "0", "1", "-1", "true", "false", "none", "null", "nil"}
ASSIGNMENTS = (
    *("assignment", "variable_declarator", "short_var_declaration", "var_spec", "const_spec"),
    *("let_declaration", "const_item", "static_item"),
)
SEQUENCES = (
    *("list", "tuple", "set", "array", "array_expression", "tuple_expression"),
    *("array_initializer", "literal_value"),
)
_WORD_VALUES = {"true", "false", "none", "null", "nil"}
# The words that may stand around a constant's literals, as in `Some(vec![1])`.
_WRAPPER = re.compile(
    r"[A-Z][a-z]\w*|vec|of|asList|from|to_string|to_owned|to_vec|into|tuple|list|set|frozenset"
    r"|stringify"
)
_INTERPOLATIONS = ("interpolation", "template_substitution")
_NUMBER = re.compile(r"(-?\d[\d_]*(?:\.\d+?)??)(?:\.?(?<=\.)0+)?(?:[lLn]|_?[iuf](?:\d+|size))?")


def value_of(nodes: Iterable["Node"], names: Mapping[str, Value] | None = None) -> Value:
    """Return the literals in some code, with those of the named constants that it uses."""
    found: list[str] = []
    for node in nodes:
        for each in syntax.walk(node):
            if syntax.is_literal(each):
                found.append(_literal(each))
            elif each.is_named and not each.named_child_count:
                word = syntax.text(each)
                if word.lower() in _WORD_VALUES:
                    found.append(word.lower())
                elif names:
                    found += names.get(word, ())
    return tuple(found)


def constant(node: "Node | None") -> Value | None:
    """Return the value of some code, or None if it computes anything."""
    if not node:
        return None
    for each in syntax.walk(node):
        if _is_variable(each) or each.type in ("binary_operator", "binary_expression", "binary"):
            return None
    return value_of([node])


def is_number(literal: str) -> bool:
    return bool(_NUMBER.fullmatch(literal))


def assigned(assignment: "Node") -> tuple[str, "Node | None"]:
    """Return the name and the right side of an assignment."""
    field = assignment.child_by_field_name
    name = field("left") or field("name") or field("pattern")
    return syntax.text(name), field("right") or field("value")


def items(node: "Node") -> list[list["Node"]]:
    """Split what stands in brackets at its commas. This also works inside a macro of Rust."""
    groups: list[list[Node]] = [[]]
    for child in node.children:
        if child.type == ",":
            groups.append([])
        elif child.is_named and not syntax.is_comment(child):
            groups[-1].append(child)
    return [group for group in groups if group]


def _is_variable(node: "Node") -> bool:
    if syntax.is_literal(node):
        return any(child.type in _INTERPOLATIONS for child in node.children)
    if node.type in ("identifier", "constant", "shorthand_property_identifier"):
        word = syntax.text(node)
        return not _WRAPPER.fullmatch(word) and word != "JSON"
    return node.type in ("self", "this", "instance_variable")


def _literal(node: "Node") -> str:
    text = syntax.text(node)
    number = _NUMBER.fullmatch(text)
    if not number:
        return re.sub(r"^(?:[rb]?#*[\"'`]+|:)|[\"'`]+#*$", "", text)
    before = node.prev_sibling
    sign = "-" if before and before.type == "-" else ""
    return sign + number[1].replace("_", "")
