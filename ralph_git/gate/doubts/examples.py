"""Finding the examples that a test file gives: an input, and the answer that it expects."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.doubts import values
from ralph_git.gate.doubts.values import Value
from ralph_git.gate.syntax import SourceFile

if TYPE_CHECKING:
    from tree_sitter import Node

_ARGUMENTS = ("argument_list", "arguments", "token_tree")
_RECORDS = ("object", "dictionary", "hash")
_BLOCKS = {
    *("module", "program", "source_file", "block", "statement_block", "statement_list"),
    *("body_statement", "block_body", "class_body"),
}
_MAX_STATEMENT_BYTES = 4000  # a longer one is not about a single call


class Example(NamedTuple):
    line: int
    function: str  # empty for a row of a table
    arguments: tuple[Value, ...]
    # Read only on demand, as that is slow. It may have more than the answer, such as a message.
    expected: Callable[[], Value]

    @property
    def inputs(self) -> Value:
        return tuple(chain.from_iterable(self.arguments))


def examples_in(test: SourceFile) -> Iterator[Example]:
    """Yield the calls that have literal arguments, and the rows of tables."""
    names: dict[str, Value] = {}
    for node in test.nodes_of((*values.ASSIGNMENTS, *_ARGUMENTS, *values.SEQUENCES)):
        if node.type in values.ASSIGNMENTS:
            name, right = values.assigned(node)
            names[name] = values.constant(right) or ()
        elif node.type in values.SEQUENCES:
            yield from _rows(node)
        elif example := _call(node, names):
            yield example


def _call(arguments: "Node", names: dict[str, Value]) -> Example | None:
    if not arguments.named_child_count or _length(arguments) > _MAX_STATEMENT_BYTES:
        return None
    function = syntax.text(arguments.prev_named_sibling).rpartition(".")[2].rpartition("::")[2]
    if not function.rstrip("?!").isidentifier():
        return None
    given = (values.value_of(item, names) for item in values.items(arguments))
    inputs = tuple(filter(None, given))
    if not inputs:
        return None
    return Example(syntax.line(arguments), function, inputs, partial(_expected, arguments, names))


def _expected(arguments: "Node", names: dict[str, Value]) -> Value:
    """Return the other literals of a call's statement, or else those of the next two."""
    node, around = arguments, []
    for parent in syntax.ancestors(arguments):
        if parent.type in _BLOCKS or _length(parent) > _MAX_STATEMENT_BYTES:
            break
        around += [child for child in parent.children if child != node]
        node = parent
    expected = values.value_of(around, names)
    for _ in range(2):
        following = node.next_named_sibling
        if expected or not following or _length(following) > _MAX_STATEMENT_BYTES:
            break
        expected = values.value_of([following], names)
        node = following
    return expected


def _rows(table: "Node") -> Iterator[Example]:
    """Take a row's last cell for the answer. Its first may be the case's name."""
    for row in table.named_children:
        if row.type == "literal_element":  # Go's
            row = row.children[0]
        if row.type not in (*values.SEQUENCES, *_RECORDS):
            continue
        cells = [item[-1] for item in values.items(row)]
        inputs = tuple(filter(None, map(_cell, cells[:-1])))
        for arguments in filter(None, (inputs, inputs[1:])):
            yield Example(syntax.line(row), "", arguments, partial(_cell, cells[-1]))


def _cell(node: "Node") -> Value:
    if node.type in ("pair", "keyed_element"):
        node = node.named_children[-1]
    return values.value_of([node])


def _length(node: "Node") -> int:
    return node.end_byte - node.start_byte
