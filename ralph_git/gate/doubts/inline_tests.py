"""Doubts about edits to the tests inside Rust's source files, and to their helpers."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from ralph_git.gate import syntax
from ralph_git.gate.doubts.assertions import lost_in_source
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation
from ralph_git.gate.runners.results import with_status
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import TestCode, attributes, signature, test_lines, tests_in

if TYPE_CHECKING:
    from tree_sitter import Node

_SHOULD_PANIC = re.compile(r"should_panic[^\]]*")
_DEFINITIONS = ("function_item", "macro_definition", "const_item", "static_item", "struct_item")


def edited_tests(evidence: Evidence) -> Iterator[Observation]:
    """Find the edits that may weaken a test, unless a lost assertion is reported for it."""
    if not (pairs := list(_pairs(evidence))):
        return
    starts = map(evidence.trial.at_start, evidence.trial.current)
    failing = {id.partition("::")[2] for start in starts for id in with_status(start, "failed")}
    reported = {test.node for _, test, _ in lost_in_source(evidence)}
    for source, old, new in pairs:
        has_failed = _name_in_crate(source.path, old) in failing
        if old.node not in reported and (edit := _describe_edit(old, new, has_failed)):
            yield Observation(source.path, syntax.line(new.node), f"{new.name} {edit}")


def edited_helpers(evidence: Evidence) -> Iterator[Observation]:
    """Find the changed helpers of old tests, and the new ones that hide a name they use."""
    for source in _sources(evidence):
        before = _helpers(source.old)
        users = (*(test.node for test in tests_in(source.old)), *before.values())
        used = {name for user in users for name in _free_names(user)}
        for full_name, helper in _helpers(source.new).items():
            name, old = full_name[0], before.get(full_name)
            if name in used and not (old and _only_grows(old, helper)):
                edit = "was changed" if old else "is now defined among them"
                text = f"{name}, which this file's tests use, {edit}"
                yield Observation(source.path, syntax.line(helper), text)


def _sources(evidence: Evidence) -> Iterator[EditedSource]:
    return (each for each in evidence.sources if each.new.suffix == ".rs" and not each.is_test)


def _pairs(evidence: Evidence) -> Iterator[tuple[EditedSource, TestCode, TestCode]]:
    """Yield each test's old and new version, and the file that has it now."""

    def by_place(versions: Iterable[SourceFile]) -> dict[tuple[str, ...], TestCode]:
        return {(v.path, *_full_name(t.node)): t for v in versions for t in tests_in(v)}

    rust = {each.path: each for each in evidence.sources if each.new.suffix == ".rs"}
    before = by_place(each.old for each in _sources(evidence))
    after = by_place(each.new for each in rust.values())
    moved = {test.name: test for place, test in before.items() if place not in after}
    for place, new in after.items():
        if old := before.get(place) or moved.get(new.name):
            yield rust[place[0]], old, new


def _name_in_crate(path: str, test: TestCode) -> str:
    """Return a test's name as cargo prints it, with the modules that it is in."""
    file = path.rpartition("src/")[2].removesuffix(".rs")
    modules = [] if file.startswith("bin/") else file.split("/")
    outer = (module for module in modules if module not in ("lib", "main", "mod"))
    return "::".join((*outer, *reversed(_full_name(test.node))))


def _describe_edit(old: TestCode, new: TestCode, failed_at_start: bool) -> str:
    if len({tuple(_SHOULD_PANIC.findall(attributes(test.node))) for test in (old, new)}) > 1:
        return "does not expect the same panic as at the start"
    before, after = (_words(test.body)[1:-1] for test in (old, new))  # without the braces
    if failed_at_start and after[: len(before)] != before:
        return "failed at the start, and the test itself was changed"
    return "" if _only_grows(old.node, new.node) else "has other inputs or steps than at the start"


def _helpers(source: SourceFile) -> dict[tuple[str, ...], "Node"]:
    lines, tests = test_lines(source), {test.node for test in tests_in(source)}
    found = (n for n in source.nodes if n.type in _DEFINITIONS and syntax.line(n) in lines)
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


def _only_grows(old: "Node", new: "Node") -> bool:
    """Return whether an item has all its old statements, in order, and no new `return`."""
    remaining = iter(_statements(new))
    has_all = all(any(_extends(each, other) for other in remaining) for each in _statements(old))
    return has_all and _words(new).count("return") <= _words(old).count("return")


def _statements(item: "Node") -> list[list[str]]:
    body = item.child_by_field_name("body")
    nodes = body.named_children if body else [item]
    return [signature(node).split() for node in nodes if not syntax.is_comment(node)]


def _extends(old: list[str], new: list[str]) -> bool:
    """Return whether a statement is the same, but for more elements in a list or a block."""
    remaining = iter(new)
    return old == new or (bool({"[", "{"} & set(old)) and all(word in remaining for word in old))
