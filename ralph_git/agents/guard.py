"""dangerousCommands, matched on the parsed command. As a program, this is the agents' hook.

It catches accidents. A script, an alias or a variable gets past it; the sandbox is the boundary.
"""

import json
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

REFUSAL = "ralph refused this command"
REFUSED_FILE = "refused.jsonl"

_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_WRAPPERS = {
    *("sudo", "doas", "env", "nohup", "nice", "time", "timeout", "command", "exec", "xargs"),
    *("setsid", "stdbuf", "find", "busybox"),
}
_SYNONYMS = {"-R": "-r", "--recursive": "-r", "--force": "-f"}
_MAX_NESTING = 5


class Call(NamedTuple):
    program: str
    flags: frozenset[str]
    operands: tuple[str, ...]

    def covers(self, other: "Call") -> bool:
        remaining = iter(other.operands)
        in_order = all(operand in remaining for operand in self.operands)
        return self.program == other.program and self.flags <= other.flags and in_order


def danger(command: str, patterns: Sequence[str]) -> str:
    """The first pattern that the command matches."""
    calls = list(_calls(command))
    for pattern in patterns:
        if (wanted := next(_calls(pattern), None)) and any(map(wanted.covers, calls)):
            return pattern
    return ""


def _calls(script: str, depth: int = 0) -> Iterator[Call]:
    # As ASCII: tree-sitter-bash crashes the whole process on some high code points.
    pending = [_parser().parse(script.encode("ascii", "backslashreplace")).root_node]
    while pending and depth < _MAX_NESTING:
        node = pending.pop()
        pending.extend(reversed(node.named_children))
        if node.type == "command" and (name := node.child_by_field_name("name")):
            words = [_unquote(word) for word in (name, *node.children_by_field_name("argument"))]
            yield from _unwrap(words, depth)


def _unwrap(words: list[str], depth: int) -> Iterator[Call]:
    """Where a wrapper's own options end is anyone's guess, so each word may start the command."""
    is_wrapped = words[0].rpartition("/")[2] in _WRAPPERS
    for start in range(min(len(words), 40) if is_wrapped else 1):
        yield (call := _call(words[start:]))
        if call.program == "eval":
            yield from _calls(" ".join(words[start + 1 :]), depth + 1)
        if call.program in _SHELLS and "-c" in call.flags:
            for operand in call.operands[:3]:  # the script may follow `-o pipefail`
                yield from _calls(operand, depth + 1)


def _call(words: list[str]) -> Call:
    program, *arguments = words
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags, operands = set(), []
    for word in arguments[:end]:
        if word.startswith("--"):
            flags.add(word.partition("=")[0])
        elif re.fullmatch(r"-\w+", word):
            flags.update(f"-{letter}" for letter in word[1:])
        else:
            operands.append(word)
    alike = frozenset(_SYNONYMS.get(flag, flag) for flag in flags)
    return Call(program.rpartition("/")[2], alike, (*operands, *arguments[end + 1 :]))


def _unquote(node: Node) -> str:
    text = (node.text or b"").decode(errors="replace")
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def main(scratch: str, *patterns: str) -> int:
    """All four CLIs take exit 2 as a refusal, and tell the model the reason on standard error."""
    command = str(json.load(sys.stdin).get("tool_input", {}).get("command", ""))
    if not (pattern := danger(command, patterns)):
        return 0
    with Path(scratch, REFUSED_FILE).open("a") as log:
        print(json.dumps({"command": command}), file=log)
    print(f"{REFUSAL}: it matches `{pattern}`. Find a narrower way.", file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
