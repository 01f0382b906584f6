"""Reading shell scripts: their statements, and each program that they call."""

import posixpath
import shlex
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_MAX_FOLDER = 250  # characters, below which no name is too long for a file system


class Call(NamedTuple):
    """One simple command, without its redirections."""

    assignments: tuple[str, ...]
    written: tuple[str, ...]  # the program and its arguments, with their quotes
    folder: str

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(map(_unquoted, self.written))

    @property
    def text(self) -> str:
        return " ".join((*self.assignments, *self.written))


def parse(source: bytes) -> "Node":
    return _parser().parse(source).root_node


def flattened(node: "Node") -> Iterator["Node"]:
    """Yield a statement's parts, as tree-sitter takes `a && b 2>&1 | c` for `(a && b) | c`."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in ("list", "pipeline", "redirected_statement"):
            pending += reversed(node.children)
        else:
            yield node


def statements(script: str) -> list[str]:
    """Split a script at line ends, `;` and `&&`. A statement in the background keeps its `&`."""
    source, found = _encoded(script), list[str]()
    for child in parse(source).children:
        if child.type == "&" and found:
            found[-1] += " &"
        elif child.is_named and child.type != "comment":
            for is_separator, group in groupby(flattened(child), lambda node: node.type == "&&"):
                parts = list(group)
                if not is_separator:
                    found.append(source[parts[0].start_byte : parts[-1].end_byte].decode())
    return found


def calls(script: str, folder: str) -> Iterator[Call]:
    """Yield every call at any depth, each with the folder that `cd` has led to."""
    pending: list[Node | str] = [parse(_encoded(script))]
    while pending:
        node = pending.pop()
        if isinstance(node, str):  # a subshell has ended
            folder = node
            continue
        if node.type in ("subshell", "command_substitution"):
            pending.append(folder)
        pending += reversed(node.children)
        if node.type == "command" and (call := _call(node, folder)).written:
            yield call
            if call.words[0] in ("cd", "pushd") and len(call.words) == 2:
                folder = joined(folder, call.words[1])[:_MAX_FOLDER]


def joined(folder: str, path: str) -> str:
    """Return a path as git names it, with an empty string for the top."""
    path = posixpath.normpath(posixpath.join(folder, path))
    return "" if path == "." else path


def _call(command: "Node", folder: str) -> Call:
    assignments = (each for each in command.children if each.type == "variable_assignment")
    words = (*command.children_by_field_name("name"), *command.children_by_field_name("argument"))
    return Call(tuple(map(_text, assignments)), tuple(filter(None, map(_text, words))), folder)


def _encoded(script: str) -> bytes:
    return script.replace("\r\n", "\n").replace("\\\n", " ").encode(errors="replace")


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word))
    except ValueError:
        return word


@cache
def _parser() -> "Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
