"""Matching dangerousCommands against parsed commands. Run as a program, this is the agents' hook.

It catches accidents only: a script, an alias or a variable gets past it.
"""

import json
import re
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

REFUSAL = "ralph refused this command"
REFUSED_FILE = "refused.jsonl"

_REFUSED = 77  # an exit status that Python does not use
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh"}
_WRAPPERS = {
    *("sudo", "doas", "env", "nohup", "nice", "time", "timeout", "command", "exec", "xargs"),
    *("setsid", "stdbuf", "find", "busybox"),
}
_SYNONYMS = {"-R": "-r", "--recursive": "-r", "--force": "-f"}
_MAX_NESTING = 8  # shells within shells; a deeper command counts as dangerous
_TIMEOUT = 25  # seconds; a CLI runs the command if its own timeout for the hook comes first


class ParsedCommand(NamedTuple):
    program: str
    flags: frozenset[str]
    operands: tuple[str, ...]

    def is_pattern_for(self, other: "ParsedCommand") -> bool:
        remaining = iter(other.operands)
        in_order = all(operand in remaining for operand in self.operands)
        return self.program == other.program and self.flags <= other.flags and in_order


def matching_pattern(command: str, patterns: Sequence[str]) -> str:
    """Return the first pattern that the command matches, or an empty string."""
    try:
        commands = list(_parse_script(command))
    except RecursionError:
        return next(iter(patterns), "")
    for pattern in patterns:
        parsed = next(_parse_script(pattern), None)
        if parsed and any(map(parsed.is_pattern_for, commands)):
            return pattern
    return ""


def _parse_script(script: str, depth: int = 0) -> Iterator[ParsedCommand]:
    if depth > _MAX_NESTING:
        raise RecursionError
    # As ASCII: tree-sitter-bash crashes the whole process on some high code points.
    pending = [Parser(_bash()).parse(script.encode("ascii", "backslashreplace")).root_node]
    while pending:
        node = pending.pop()
        pending.extend(reversed(node.named_children))
        if node.type == "command" and (name := node.child_by_field_name("name")):
            words = [_unquote(word) for word in (name, *node.children_by_field_name("argument"))]
            yield from _unwrap(words, depth)
            if any(word.rpartition("/")[2] in _SHELLS for word in words[:3]):
                for text in _inline_input(node):
                    yield from _parse_script(text, depth + 1)


def _inline_input(command: Node) -> Iterator[str]:
    """Yield the here-documents and here-strings that a command reads."""
    for redirect in (*command.children, *(command.parent.children if command.parent else ())):
        if redirect.type == "herestring_redirect":
            yield from map(_unquote, redirect.named_children)
        elif redirect.type == "heredoc_redirect":
            bodies = (child for child in redirect.children if child.type == "heredoc_body")
            yield from ((body.text or b"").decode() for body in bodies)


def _unwrap(words: list[str], depth: int) -> Iterator[ParsedCommand]:
    """Yield the commands that these words run.

    After a wrapper such as sudo any word may start the command, since its options are unknown.
    """
    is_wrapped = words[0].rpartition("/")[2] in _WRAPPERS
    for start in range(min(len(words), 40) if is_wrapped else 1):
        yield (command := _parse_command(words[start:]))
        if command.program == "eval":
            yield from _parse_script(" ".join(words[start + 1 :]), depth + 1)
        if command.program in _SHELLS and "-c" in command.flags:
            for operand in command.operands[:3]:  # the script may follow `-o pipefail`
                yield from _parse_script(operand, depth + 1)


def _parse_command(words: list[str]) -> ParsedCommand:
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
    normalized = frozenset(_SYNONYMS.get(flag, flag) for flag in flags)
    return ParsedCommand(program.rpartition("/")[2], normalized, (*operands, *arguments[end + 1 :]))


def _unquote(node: Node) -> str:
    text = (node.text or b"").decode(errors="replace")
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


@cache
def _bash() -> Language:
    return Language(tree_sitter_bash.language())


def hook_command(scratch: Path, patterns: Sequence[str]) -> str:
    """Return the hook as a shell command. Only exit 2 refuses, so each failure becomes that."""
    guard = shlex.join([sys.executable, "-P", "-m", __name__, str(scratch), *patterns])
    failed = shlex.quote("ralph could not check this command, so it is refused.")
    return f"{guard} || {{ test $? = {_REFUSED} || echo {failed} >&2; exit 2; }}"


def main(scratch: str, *patterns: str) -> int:
    """Check the tool call on standard input. Standard error is the reason that the model gets."""
    signal.alarm(_TIMEOUT)
    command = json.load(sys.stdin)["tool_input"].get("command", "")
    command = shlex.join(command) if isinstance(command, list) else command
    if not (pattern := matching_pattern(command, patterns)):
        return 0
    with suppress(OSError), Path(scratch, REFUSED_FILE).open("a") as log:
        print(json.dumps({"command": command}), file=log)
    print(f"{REFUSAL}: {' '.join(command.split())[:1000]}", file=sys.stderr)
    print(f"It matches `{pattern}`. Find a narrower way.", file=sys.stderr)
    return _REFUSED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
