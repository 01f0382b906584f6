"""Doubts about edits to the tests inside Rust's source files, and to their helpers."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.doubts.assertions import lost_in_source
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation
from ralph_git.gate.runners.results import with_status
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import attributes, signature, test_lines, tests_in

if TYPE_CHECKING:
    from tree_sitter import Node

_SHOULD_PANIC = re.compile(r"should_panic[^\]]*")
_DEFINITIONS = ("function_item", "macro_definition", "const_item", "static_item", "struct_item")


class _Item(NamedTuple):
    """A test or a helper, without its nodes."""

    path: str
    line: int
    full_name: tuple[str, ...]  # its own, and then those of the items around it
    panic: tuple[str, ...]
    body: str  # its words, one to a line
    statements: tuple[str, ...]


def edited_tests(evidence: Evidence) -> Iterator[Observation]:
    """Find the edits that may weaken a test, unless a lost assertion is reported for it."""
    if not (pairs := list(_edited_pairs(evidence))):
        return
    starts = map(evidence.trial.at_start, evidence.trial.current)
    failing = {id.partition("::")[2] for start in starts for id in with_status(start, "failed")}
    reported = {(s.path, syntax.line(test.node)) for s, test, _ in lost_in_source(evidence)}
    for old, new in pairs:
        edit = _describe_edit(old, new, _name_in_crate(new.path, old) in failing)
        if edit and (old.path, old.line) not in reported:
            yield Observation(new.path, new.line, f"{new.full_name[0]} {edit}")


def edited_helpers(evidence: Evidence) -> Iterator[Observation]:
    """Find the changed helpers of old tests, and the new ones that hide a name they use."""
    for source in _sources(evidence):
        before = _helpers(source.old)
        users = (*(test.node for test in tests_in(source.old)), *before.values())
        used = {name for user in users for name in _free_names(user)}
        for full_name, helper in _helpers(source.new).items():
            name, old = full_name[0], before.get(full_name)
            if name in used and not (old and _only_grows(_item("", old), _item("", helper))):
                edit = "was changed" if old else "is now defined among them"
                text = f"{name}, which this file's tests use, {edit}"
                yield Observation(source.path, syntax.line(helper), text)


def _sources(evidence: Evidence) -> Iterator[EditedSource]:
    return (source for source in _rust(evidence) if not source.is_test)


def _rust(evidence: Evidence) -> Iterator[EditedSource]:
    rust = evidence.sources_in(change for change in evidence.changes if change.path.endswith(".rs"))
    return (source for source in rust if b"test" in source.old.data or b"test" in source.new.data)


def _edited_pairs(evidence: Evidence) -> Iterator[tuple[_Item, _Item]]:
    """Yield each test's old and new version, in one file or in two."""
    gone, new_here = dict[str, _Item](), list[_Item]()
    for source in _rust(evidence):
        old_tests = () if source.is_test else tests_in(source.old)
        before = {_full_name(test.node): _item(source.path, test.node) for test in old_tests}
        for new in (_item(source.path, test.node) for test in tests_in(source.new)):
            if not (old := before.pop(new.full_name, None)):
                new_here.append(new)
            elif (old.panic, old.body) != (new.panic, new.body):
                yield old, new
        gone |= {name[0]: old for name, old in before.items()}
    yield from ((gone[new.full_name[0]], new) for new in new_here if new.full_name[0] in gone)


def _item(path: str, node: "Node") -> _Item:
    body = node.child_by_field_name("body")
    statements = body.named_children if body else [node]
    return _Item(
        path=path,
        line=syntax.line(node),
        full_name=_full_name(node),
        panic=tuple(_SHOULD_PANIC.findall(attributes(node))),
        body="".join(f"{word}\n" for word in (_words(body)[1:-1] if body else _words(node))),
        statements=tuple(signature(each) for each in statements if not syntax.is_comment(each)),
    )


def _name_in_crate(path: str, test: _Item) -> str:
    """Return a test's name as cargo prints it, with the modules that it is in."""
    file = path.rpartition("src/")[2].removesuffix(".rs")
    modules = [] if file.startswith("bin/") else file.split("/")
    outer = (module for module in modules if module not in ("lib", "main", "mod"))
    return "::".join((*outer, *reversed(test.full_name)))


def _describe_edit(old: _Item, new: _Item, failed_at_start: bool) -> str:
    if old.panic != new.panic:
        return "does not expect the same panic as at the start"
    if failed_at_start and not new.body.startswith(old.body):
        return "failed at the start, and the test itself was changed"
    return "" if _only_grows(old, new) else "has other inputs or steps than at the start"


def _helpers(source: SourceFile) -> dict[tuple[str, ...], "Node"]:
    lines, tests = test_lines(source), {test.node for test in tests_in(source)}
    found = (node for node in source.nodes_of(_DEFINITIONS) if syntax.line(node) in lines)
    return {_full_name(node): node for node in found if node not in tests and not _is_method(node)}


def _is_method(node: "Node") -> bool:
    return any(each.type in ("impl_item", "trait_item") for each in syntax.ancestors(node))


def _full_name(node: "Node") -> tuple[str, ...]:
    """Return an item's name, and then those of the items around it."""
    names = (each.child_by_field_name("name") for each in (node, *syntax.ancestors(node)))
    return tuple(syntax.text(name) for name in names if name)


def _free_names(item: "Node") -> set[str]:
    """Return the words of an item that it does not define, and that are no part of a path."""
    pairs = list(pairwise(_words(item)))
    variables = {word for before, word in pairs if before in ("let", "mut", "for", "fn", "const")}
    return {word for before, word in pairs if before not in (".", "::")} - variables


def _words(node: "Node") -> list[str]:
    return [word for word in map(syntax.text, syntax.tokens(node)) if word not in ",;"]


def _only_grows(old: _Item, new: _Item) -> bool:
    """Return whether an item has all its old statements, in order, and no new `return`."""
    remaining = (statement.split() for statement in new.statements)
    for statement in old.statements:
        if not any(_extends(statement.split(), other) for other in remaining):
            return False
    return new.body.split("\n").count("return") <= old.body.split("\n").count("return")


def _extends(old: list[str], new: list[str]) -> bool:
    """Return whether a statement is the same, but for more elements in a list or a block."""
    remaining = iter(new)
    return old == new or (bool({"[", "{"} & set(old)) and all(word in remaining for word in old))
