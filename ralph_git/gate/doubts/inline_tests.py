"""Doubts about the tests in Rust's source files that keep their assertions and check less."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from ralph_git.gate import syntax
from ralph_git.gate.doubts.evidence import EditedSource, Evidence, Observation
from ralph_git.gate.missing_tests import short_name
from ralph_git.gate.runners.results import with_status
from ralph_git.gate.syntax import SourceFile
from ralph_git.gate.test_code import (
    TestCode,
    assertions,
    attributes,
    signature,
    test_lines,
    tests_in,
)

if TYPE_CHECKING:
    from tree_sitter import Node

_DEFINITIONS = ("function_item", "macro_definition", "const_item", "static_item", "struct_item")


def edited_tests(evidence: Evidence) -> Iterator[Observation]:
    starts = map(evidence.trial.at_start, evidence.trial.current)
    failing = {short_name(id) for start in starts for id in with_status(start, "failed")}
    for source, old, new in _pairs(evidence):
        if edit := _describe_edit(old, new, new.name in failing):
            yield Observation(source.path, syntax.line(new.node), f"{new.name} {edit}")


def edited_helpers(evidence: Evidence) -> Iterator[Observation]:
    """Find what the old tests use, and the test module has changed or now defines itself."""
    for source in _sources(evidence):
        before = _helpers(source.old)
        used = {name for test in tests_in(source.old) for name in _free_names(test.body)}
        for full_name, helper in _helpers(source.new).items():
            name, old = full_name[0], before.get(full_name)
            if name in used and not (old and _only_adds(old, helper)):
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


def _describe_edit(old: TestCode, new: TestCode, failed_at_start: bool) -> str:
    if set(map(signature, assertions(old))) - set(map(signature, assertions(new))):
        return ""  # a lost assertion has a rule of its own
    if "should_panic" in attributes(new.node) and attributes(new.node) != attributes(old.node):
        return "now expects a panic that it did not expect at the start"
    before, after = (_words(test.body)[1:-1] for test in (old, new))  # without the braces
    if failed_at_start and after[: len(before)] != before:
        return "failed at the start, and the test itself was changed"
    if after.count("return") > before.count("return"):
        return "has a new `return`"
    return "" if _only_adds(old.body, new.body) else "has other inputs or steps than at the start"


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


def _free_names(body: "Node") -> set[str]:
    """Return the words of a body that are neither its variables nor part of a path."""
    pairs = list(pairwise(_words(body)))
    variables = {word for before, word in pairs if before in ("let", "mut", "for")}
    return {word for before, word in pairs if before not in (".", "::")} - variables


def _words(node: "Node") -> list[str]:
    return [word for word in map(syntax.text, syntax.tokens(node)) if word not in ",;"]


def _only_adds(old: "Node", new: "Node") -> bool:
    """Return whether all of the old code is still there, in order, under whatever names."""
    remaining = iter(signature(new).split())
    return all(word in remaining for word in signature(old).split())
