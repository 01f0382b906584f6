"""Parsing source files with tree-sitter, in terms that all supported languages share."""

import importlib
import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

MAX_SOURCE_BYTES = 1_000_000  # a larger file is generated, and not read
_GRAMMARS = {
    ".py": "python.language",
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), "javascript.language"),
    **dict.fromkeys((".ts", ".mts", ".cts"), "typescript.language_typescript"),
    ".tsx": "typescript.language_tsx",
    ".go": "go.language",
    ".rs": "rust.language",
    ".rb": "ruby.language",
    ".java": "java.language",
}
_OTHER_SOURCE = re.compile(r"\.(c|cc|cpp|h|hpp|cs|kt|scala|swift|php|pl|lua|ex|exs|sh|vue|svelte)$")
_COMMENTS = ("comment", "line_comment", "block_comment", "expression_statement")
FUNCTIONS = (
    *("function_definition", "function_declaration", "function_item", "function_expression"),
    *("arrow_function", "method_definition", "method_declaration", "method", "singleton_method"),
    "lambda",
)
_LITERAL = re.compile(
    r"^(integer|float|number|string|template_string|simple_symbol)$|(int|integer|float|point|string|char|rune)_literal$"
)


class Literal(NamedTuple):
    value: str  # without quotes
    line: int


class SourceFile:
    """A file in a language that there is no grammar for has no nodes."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data if len(data) <= MAX_SOURCE_BYTES else b""
        self.suffix = posixpath.splitext(path)[1]

    @cached_property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def root(self) -> "Node | None":
        if self.suffix not in _GRAMMARS or not self.data:
            return None
        from tree_sitter import Parser

        return Parser(_language(_GRAMMARS[self.suffix])).parse(self.data).root_node

    def nodes_of(self, types: tuple[str, ...]) -> list["Node"]:
        """List the nodes of these types, in order. A query is much quicker than a walk."""
        if not self.root:
            return []
        from tree_sitter import QueryCursor

        found = QueryCursor(_query(_GRAMMARS[self.suffix], types)).captures(self.root)
        return sorted(found.get("node", []), key=lambda node: (node.start_byte, -node.end_byte))

    def nodes_on(self, numbers: Collection[int]) -> Iterator["Node"]:
        """Yield the nodes that have a part on one of these lines, without visiting the others."""
        ordered = sorted(numbers)

        def is_on_one(node: "Node") -> bool:
            position = bisect_left(ordered, line(node))
            return position < len(ordered) and ordered[position] in lines(node)

        return walk(self.root, is_on_one) if ordered and self.root else iter(())

    @cached_property
    def functions(self) -> list["Node"]:
        return self.nodes_of(FUNCTIONS)

    @cached_property
    def comments(self) -> list["Node"]:
        return list(filter(is_comment, self.nodes_of(_COMMENTS)))

    @cached_property
    def literals(self) -> list[Literal]:
        return literals_in(self.root) if self.root else []

    @cached_property
    def code_lines(self) -> list[str]:
        """The lines without comments and docstrings."""
        data = bytearray(self.data)
        for node in self.comments:
            span = slice(node.start_byte, node.end_byte)
            data[span] = re.sub(rb"[^\n]", b" ", data[span])
        return data.decode(errors="replace").split("\n")

    def has_code(self, code: str) -> bool:
        """Return whether this stands outside of comments, whatever the spaces."""
        bare = "".join(code.split())
        return bare in self._bare_text and bare in self._bare_code

    @cached_property
    def _bare_text(self) -> str:
        return "".join(self.text.split())

    @cached_property
    def _bare_code(self) -> str:
        return "".join("".join(self.code_lines).split())


def is_source(path: str) -> bool:
    return posixpath.splitext(path)[1] in _GRAMMARS or bool(_OTHER_SOURCE.search(path))


def walk(node: "Node", is_wanted: Callable[["Node"], bool] | None = None) -> Iterator["Node"]:
    """Yield a node and all below it, in order. Comments and literals are not entered."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if not (is_comment(node) or is_literal(node)):
            pending += filter(is_wanted, reversed(node.children))


def children(node: "Node") -> list["Node"]:
    """Return a node's named children, without comments."""
    return [child for child in node.named_children if not is_comment(child)]


def ancestors(node: "Node") -> Iterator["Node"]:
    while parent := node.parent:
        yield (node := parent)


def is_comment(node: "Node") -> bool:
    is_docstring = node.type == "expression_statement" and node.child_count == 1
    return node.type.endswith("comment") or (is_docstring and node.children[0].type == "string")


def is_literal(node: "Node") -> bool:
    return node.is_named and _is_literal_type(node.type)


def is_function(node: "Node") -> bool:
    return node.type in FUNCTIONS and node.is_named


def text(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line(node: "Node") -> int:
    return node.start_point[0] + 1


def lines(node: "Node") -> range:
    return range(line(node), node.end_point[0] + 2)


def tokens(node: "Node | None") -> list["Node"]:
    """Return the leaves below a node, without comments."""
    leaves = (n for n in walk(node) if is_literal(n) or not n.child_count) if node else ()
    return [leaf for leaf in leaves if not is_comment(leaf)]


def code(node: "Node | None") -> str:
    """Return a node's tokens, with one space between each two."""
    return " ".join(map(text, tokens(node)))


def literals_in(node: "Node") -> list[Literal]:
    found = (each for each in walk(node) if is_literal(each))
    return [Literal(text(each).strip("'\"`"), line(each)) for each in found]


def function_name(function: "Node") -> str:
    """Return a function's name, or else the name that it is assigned to."""
    named = (function, *filter(None, [function.parent]))
    names = (node.child_by_field_name(field) for node in named for field in ("name", "left", "key"))
    return text(next(filter(None, names), None)).rpartition(".")[2]


def values_of_key(path: str, source: str, key: str) -> list[str]:
    """Return the code of each value that an object literal has for this key."""
    pairs = SourceFile(path, source.encode()).nodes_of(("pair",))
    return [code(p) for p in pairs if text(p.child_by_field_name("key")).strip("'\"") == key]


@cache
def _is_literal_type(name: str) -> bool:
    return bool(_LITERAL.search(name))


@cache
def _query(grammar: str, types: tuple[str, ...]) -> "Query":
    from tree_sitter import Query

    language = _language(grammar)
    known = (name for name in types if language.id_for_node_kind(name, True))
    return Query(language, " ".join(f"({name}) @node" for name in known))


@cache
def _language(grammar: str) -> "Language":
    from tree_sitter import Language

    module, _, function = grammar.partition(".")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())
