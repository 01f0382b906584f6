"""Finding where new code ties a result to literal inputs: branches, tables, constant functions."""

import re
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Literal, NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.doubts import values
from ralph_git.gate.doubts.evidence import EditedSource
from ralph_git.gate.doubts.values import Value
from ralph_git.text import one_line

if TYPE_CHECKING:
    from tree_sitter import Node

_CONDITIONS = (
    *("if_statement", "elif_clause", "if_expression", "ternary_expression"),
    *("conditional_expression", "if", "elsif", "if_modifier", "conditional"),
)
_SWITCHES = ("switch_body", "switch_block", "expression_switch_statement", "match_block", "case")
_CASES = (
    *("case_clause", "switch_case", "expression_case", "match_arm", "when", "switch_rule"),
    "switch_block_statement_group",
)
_TABLES = ("dictionary", "object", "hash", "argument_list", *values.SEQUENCES)
_COMPARISONS = ("comparison_operator", "binary_expression", "binary")
_CALLS = ("call", "call_expression", "method_invocation")
_EQUALS = re.compile(r"(?i)(equals?\w*|eql?\??)$")
_CONTAINS = re.compile(r"(includes?\??|[cC]ontains|has)$")
_RETURNS = ("return_statement", "return_expression", "return")
_LIMITS = {str(limit) for bits in range(65) for limit in (2**bits, 2**bits - 1, -(2**bits))}
_MAX_ENTRIES = 100  # of one table or switch

Shape = Literal["branch", "entry", "function", "return"]


class FixedAnswer(NamedTuple):
    """Code that gives a certain result for certain inputs."""

    shape: Shape
    path: str
    line: int
    code: str
    parts: tuple[Value, ...]  # the constants that it compares with; none if it always applies
    result: Value  # empty if that is computed
    functions: frozenset[str]  # those whose result it may be
    group: int  # the same for a table's entries, and for a function's branches
    is_new: bool

    @property
    def inputs(self) -> Value:
        return tuple(chain.from_iterable(self.parts))


def fixed_answers(source: EditedSource) -> Iterator[FixedAnswer]:
    """Yield those of the changed functions and tables, with their older neighbours."""
    if source.added_code:
        yield from _AnswerFinder(source).find()


class _AnswerFinder:
    def __init__(self, source: EditedSource) -> None:
        self._source = source
        self._names: dict[str, Value] = {}  # the lists and tuples that have a name
        self._functions: list[Node] = []  # the changed ones around the current node
        self._readers: dict[str, set[str]] | None = None

    @property
    def _function(self) -> "Node | None":
        return self._functions[-1] if self._functions else None

    def find(self) -> Iterator[FixedAnswer]:
        types = (*_CONDITIONS, *_SWITCHES, "match_statement", *_TABLES, *values.ASSIGNMENTS)
        added = self._source.added_code
        for node in self._source.new.nodes_of((*types, *_RETURNS, *syntax.FUNCTIONS)):
            while self._functions and self._functions[-1].end_byte <= node.start_byte:
                self._functions.pop()
            is_neighbour = node.type in _CONDITIONS and self._functions
            if not is_neighbour and added.isdisjoint(syntax.lines(node)):
                continue
            if node.type in values.ASSIGNMENTS:
                name, right = values.assigned(node)
                value = values.constant(right) or ()
                self._names[name] = value if len(value) > 1 else ()
            elif node.type in syntax.FUNCTIONS:
                self._functions.append(node)
                yield from self._constant_function(node)
            elif node.type in _RETURNS:
                yield from self._return(node)
            elif node.type in _CONDITIONS:
                yield from self._branch(node)
            elif node.type in _TABLES:
                yield from self._table(node)
            else:
                yield from self._switch(node)

    def _constant_function(self, function: "Node") -> Iterator[FixedAnswer]:
        body = function.child_by_field_name("body")
        result = values.constant(body)
        if not (body and result and _parameters(function)) or _has_branch(body):
            return
        # A method may have to ignore its arguments, to fit an interface.
        if not (values.EDGE_CASES.issuperset(result) and _is_method(function)):
            yield self._answer("function", function, (), result, _name(function), function)

    def _return(self, node: "Node") -> Iterator[FixedAnswer]:
        result = values.constant(node)
        if result and _is_rare(result) and not self._source.old.has_code(syntax.text(node)):
            function = self._function
            yield self._answer("return", node, (), result, _name(function), function or node)

    def _branch(self, node: "Node") -> Iterator[FixedAnswer]:
        children = syntax.children(node)
        if len(children) < 2:
            return
        if node.type in ("conditional_expression", "if_modifier"):  # the result stands first
            children[:2] = children[1::-1]
        condition = node.child_by_field_name("condition") or children[0]
        alternatives = [parts for parts in self._compared(condition) if parts]
        if not alternatives:
            return
        result = values.constant(node.child_by_field_name("consequence") or children[1]) or ()
        function = self._function
        names, group = _name(function), function or node
        for parts in alternatives[:_MAX_ENTRIES]:
            answer = self._answer("branch", condition, parts, result, names, group)
            if answer.is_new and self._source.old.has_code(syntax.text(condition)):
                answer = answer._replace(is_new=False)
            yield answer

    def _compared(self, node: "Node") -> list[tuple[Value, ...]]:
        """List the alternatives that make a condition true, each as the constants it must equal."""
        children = syntax.children(node)
        operator = syntax.text(node.child_by_field_name("operator"))
        if node.type == "parenthesized_expression" and children:
            return self._compared(children[0])
        if operator in ("or", "||", "and", "&&"):
            return self._combined(node, operator)
        if node.type in _CALLS:
            return self._compared_by_call(node)
        operator = operator or syntax.text(node.child_by_field_name("operators"))
        if node.type in _COMPARISONS and operator in ("==", "==="):
            return [self._constants(children)]
        if node.type in _COMPARISONS and operator == "in":
            return self._members(children[-1])
        return [()]

    def _combined(self, node: "Node", operator: str) -> list[tuple[Value, ...]]:
        # A loop, since a chain can be longer than Python's calls can nest.
        operands = []
        while syntax.text(node.child_by_field_name("operator")) == operator:
            children = syntax.children(node)
            if len(children) < 2:  # a syntax error
                return [()]
            node = children[0]
            operands.append(children[-1])
        found = [self._compared(each) for each in (node, *reversed(operands))]
        if operator in ("or", "||"):
            return list(chain.from_iterable(found))
        return [tuple(chain.from_iterable(each[0] for each in found if len(each) == 1))]

    def _compared_by_call(self, call: "Node") -> list[tuple[Value, ...]]:
        arguments = call.child_by_field_name("arguments")
        if not arguments:
            return [()]
        callee = call.child_by_field_name("function") or call
        receiver = callee.named_children[:1]
        name = syntax.text(arguments.prev_named_sibling)
        if _EQUALS.search(name[-40:]):
            literals = [each for each in receiver if each.named_child_count]
            return [self._constants([*literals, *syntax.children(arguments)])]
        if _CONTAINS.search(name[-40:]) and receiver:
            return self._members(receiver[0])
        return [()]

    def _members(self, node: "Node") -> list[tuple[Value, ...]]:
        if node.type not in values.SEQUENCES:
            return [()]
        return [self._constants([member]) for member in syntax.children(node)]

    def _constants(self, nodes: list["Node"]) -> tuple[Value, ...]:
        found = (values.constant(each) or self._names.get(syntax.text(each)) for each in nodes)
        return tuple(filter(None, found))

    def _switch(self, node: "Node") -> Iterator[FixedAnswer]:
        body = node.child_by_field_name("body") or node
        function = self._function
        cases = [syntax.children(case) for case in body.named_children if case.type in _CASES]
        for children in cases[:_MAX_ENTRIES]:
            inputs = values.constant(children[0]) if len(children) > 1 else None
            if inputs:
                result = values.constant(children[-1]) or ()
                yield self._answer("branch", children[0], (inputs,), result, _name(function), node)

    def _table(self, table: "Node") -> Iterator[FixedAnswer]:
        functions = None
        for entry, key, answer in _entries(table)[:_MAX_ENTRIES]:
            inputs, result = _key(key), values.constant(answer)
            if inputs and result:
                if functions is None:
                    functions = self._readers_of(table)
                yield self._answer("entry", entry, (inputs,), result, functions, table)

    def _readers_of(self, table: "Node") -> set[str]:
        """Name the functions that look one of their arguments up in a table."""
        if self._readers is None:
            self._readers = {}
            for function in self._source.new.functions:
                for name in _looked_up(function):
                    self._readers.setdefault(name, set()).update(_name(function))
        for node in syntax.ancestors(table):
            if node.type in values.ASSIGNMENTS:
                return self._readers.get(values.assigned(node)[0], set())
            if syntax.is_function(node):
                return self._readers.get("", set()) & _name(node)
        return set()

    def _answer(
        self,
        shape: Shape,
        node: "Node",
        parts: tuple[Value, ...],
        result: Value,
        functions: set[str],
        group: "Node",
    ) -> FixedAnswer:
        return FixedAnswer(
            shape=shape,
            path=self._source.path,
            line=syntax.line(node),
            code=one_line(syntax.text(node), 100),
            parts=parts,
            result=result,
            functions=frozenset(functions),
            group=group.start_byte,
            is_new=not self._source.added_code.isdisjoint(syntax.lines(node)),
        )


def _entries(table: "Node") -> list[tuple["Node", list["Node"], "Node"]]:
    """List a table's entries, each with its key and its value. A row's last cell is its value."""
    if table.type == "argument_list":
        return _entries_of_java_map(table)
    entries = []
    for entry in syntax.children(table):
        if entry.type == "literal_element":  # Go's
            entry = entry.children[0]
        if entry.type in ("pair", "keyed_element", *values.SEQUENCES):
            cells = syntax.children(entry)
            if len(cells) > 1:
                entries.append((entry, cells[:-1], cells[-1]))
    return entries


def _entries_of_java_map(arguments: "Node") -> list[tuple["Node", list["Node"], "Node"]]:
    call = arguments.parent
    if not call or syntax.text(call.child_by_field_name("object")) != "Map":
        return []
    cells = syntax.children(arguments)
    return [(key, [key], value) for key, value in zip(cells[::2], cells[1::2], strict=False)]


def _key(nodes: list["Node"]) -> Value:
    if nodes[0].type in ("property_identifier", "hash_key_symbol"):
        return (syntax.text(nodes[0]),)
    cells = [values.constant(node) for node in nodes]
    if not all(cells):
        return ()
    return tuple(chain.from_iterable(filter(None, cells)))


def _looked_up(function: "Node") -> Iterator[str]:
    """Name the tables that a function indexes with a parameter. One with no name is ""."""
    parameters = _parameters(function)
    lookups = r"(\w*)(?:\[|\.(?:get\w*|fetch)\()[&(]*(\w+)\s*[\]),]"
    for table, key in re.findall(rf"(?<!\w){lookups}", syntax.text(function)):
        if key in parameters:
            yield table


def _parameters(function: "Node") -> set[str]:
    field = function.child_by_field_name
    words = re.findall(r"\w+", syntax.text(field("parameters") or field("parameter")))
    return set(words) - {"self", "cls", "mut"}


def _is_rare(value: Value) -> bool:
    """Return whether only a calculation would give these numbers, unlike 86400 or 65535."""
    if not all(map(values.is_number, value)):
        return False
    digits = [re.sub(r"\D", "", number).strip("0") for number in value if number not in _LIMITS]
    return len("".join(digits)) > 4 and len(set("".join(digits))) > 2


def _is_method(function: "Node") -> bool:
    owners = (node.type for node in syntax.ancestors(function))
    is_inside = any("class" in each or each in ("impl_item", "object") for each in owners)
    return is_inside or function.type == "method_declaration"


def _has_branch(body: "Node") -> bool:
    return any(node.type in _CONDITIONS for node in syntax.walk(body))


def _name(function: "Node | None") -> set[str]:
    if not function:
        return set()
    return {syntax.function_name(function)} - {""}
