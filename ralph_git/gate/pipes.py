"""Keeping the exit status of a command whose output a check pipes through `tail` or the like."""

import os
import re
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from ralph_git.gate import shell

if TYPE_CHECKING:
    from tree_sitter import Node

# These only shape the output. A plain `grep` may be the check, as in `app --bad | grep usage`.
_FILTER = re.compile(rb"\|\s*(\S*/)?(tail|head|tee|cat|sed|cut|tr|sort|uniq|e?grep +-E?vE?)\b")
_BLOCKS = {
    *("subshell", "compound_statement", "if_statement", "elif_clause", "else_clause"),
    *("for_statement", "do_group"),
}
_SEPARATORS = {"&&", "||", ";", "&", "(", ")", "{", "}", "comment"}
# sh may lack pipefail, so the status travels through a descriptor of its own.
_BEFORE = b"{ { { { ( "
_PIPE = b") 3>&- 4>&-; echo $? >&3; } | { "
# What `head` leaves is read, or the command would die of SIGPIPE. Only an endless one still does.
_AFTER = (
    b"; echo $? >&3; head -c 100000000 >/dev/null; } >&4; } 3>&1 "
    b'| { e=0; while read -r s; do [ "$s" = 0 ] || [ "$s" = 141 ] || e=$s; done; exit $e; }; '
    b"} 4>&1; }"
)


def keeping_status(command: str) -> str:
    """Return a command in which `A | tail` fails if A does. A pipe inside $(…) is left alone."""
    source = os.fsencode(command)
    if not _FILTER.search(source) or b"<<" in source:  # a here-document outlasts its pipeline
        return command
    root = shell.parse(source)
    edits: list[tuple[int, int, bytes]] = []
    for parts in _pipelines(root):
        if pipe := _first_of_last_filters(parts, source):
            start, end = parts[0].start_byte, parts[-1].end_byte
            edits += [(start, start, _BEFORE), (*pipe.byte_range, _PIPE), (end, end, _AFTER)]
    for start, end, text in sorted(edits, reverse=True):
        source = source[:start] + text + source[end:]
    return command if root.has_error else os.fsdecode(source)


def _pipelines(block: "Node") -> Iterator[list["Node"]]:
    """Yield each pipeline's commands, redirections and pipes."""
    for statement in block.children:
        for is_separator, group in groupby(
            shell.flattened(statement), lambda n: n.type in _SEPARATORS
        ):
            parts = list(group)
            if not is_separator:
                yield parts
            for part in parts:
                if part.type in _BLOCKS:
                    yield from _pipelines(part)


def _first_of_last_filters(parts: list["Node"], source: bytes) -> "Node | None":
    """Return the pipe after which only filters follow."""
    found = None
    for pipe in reversed([part for part in parts if part.type == "|"]):
        if not _FILTER.match(source, pipe.start_byte):
            break
        found = pipe
    return found
