"""JSON, JSON Lines and YAML files: their data, and edits that leave the rest as it was written."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import PurePath
from typing import Any, NamedTuple

from ralph_git.errors import RalphError
from ralph_git.plans.item import Place
from ralph_git.text import parse_json, parse_yaml

JSON_LINES, YAML = (".jsonl", ".ndjson"), (".yaml", ".yml")
ENDINGS = (".json", *JSON_LINES, *YAML)

Node = Any  # PyYAML's, which knows where in the text it is. JSON is YAML too.


class Edit(NamedTuple):
    start: int
    end: int
    text: str


@lru_cache(maxsize=2)
def load(text: str, name: str) -> object:
    if _ending(name) in JSON_LINES:
        return [parse_json(line, name, number) for number, line in _records(text)]
    return (parse_yaml if _ending(name) in YAML else parse_json)(text, name)


def value_at(text: str, name: str, place: Place) -> Any:
    value: Any = load(text, name)
    for key in place:
        value = value[key]
    return value


def line_of(text: str, name: str, place: Place) -> int:
    return text.count("\n", 0, _node_at(text, name, place).start_mark.index) + 1


def with_edits(text: str, edits: Iterable[Edit]) -> str:
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        parts += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join([*parts, text[position:]])


def set_value(text: str, name: str, place: Place, value: object) -> Edit:
    node = _node_at(text, name, place)
    start = node.start_mark.index
    space = " " if text[start - 1 : start] == ":" and _ending(name) in YAML else ""
    return Edit(start, _end(text, node), space + _literal(value, name))


def add_field(text: str, name: str, place: Place, key: str, value: object) -> Edit:
    """Add a field to an object, before its last one."""
    node = _node_at(text, name, place)
    start, field = node.value[-1][0].start_mark.index, _field(key, value, name)
    return Edit(start, start, field + _separator(text, node, start))


def append(text: str, name: str, place: Place, key: str, fields: dict[str, Any]) -> Edit:
    """Add an object at the end of a list, or under `key` at the end of an object."""
    if _ending(name) in JSON_LINES and not place:
        return Edit(len(text.rstrip()), len(text), f"\n{_literal(fields, name)}\n")
    node = _node_at(text, name, place)
    is_list = node.id == "sequence"
    member = _literal(fields, name) if is_list else _field(key, fields, name)
    if not node.value:
        return Edit(node.start_mark.index + 1, node.start_mark.index + 1, member)
    if node.flow_style:
        start = (node.value[-1] if is_list else node.value[-1][0]).start_mark.index
        return Edit(end := _last_end(text, node), end, _separator(text, node, start) + member)
    indent = "\n" + " " * node.start_mark.column
    lines = f"{indent}  ".join(_field(*each, name) for each in fields.items())
    head = "- " if is_list else f"{_literal(key, name)}:{indent}  "
    end = f"{text}\n".index("\n", _end(text, node))
    return Edit(end, end, indent + head + lines)


def _ending(name: str) -> str:
    return PurePath(name).suffix.lower()


def _records(text: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _node_at(text: str, name: str, place: Place) -> Node:
    if _ending(name) in JSON_LINES:
        number, line = list(_records(text))[int(place[0])]
        offset = sum(len(earlier) + 1 for earlier in text.split("\n")[: number - 1])
        text, place = " " * offset + line, place[1:]
    node = _root(text, name)
    for key in place:
        is_list = node.id == "sequence"
        node = node.value[key] if is_list else {k.value: v for k, v in node.value}[key]
    return node


@lru_cache(maxsize=2)
def _root(text: str, name: str) -> Node:
    import yaml

    if _ending(name) not in YAML:  # every position stays as it is
        text = re.sub("[\t\x7f-\x9f\u2028\u2029]", " ", text)
    try:
        return yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError:
        raise RalphError(f"{name} cannot be edited here.", "Edit it by hand.") from None


def _end(text: str, node: Node) -> int:
    """Return the position after a node. PyYAML's mark for a block is after later comments."""
    if node.id != "scalar" and not node.flow_style:
        return _last_end(text, node)
    start, end = node.start_mark.index, node.end_mark.index
    return int(start + len(text[start:end].rstrip()))


def _last_end(text: str, node: Node) -> int:
    return _end(text, node.value[-1] if node.id == "sequence" else node.value[-1][1])


def _separator(text: str, container: Node, start: int) -> str:
    """Return what stands between the container's members, given where one starts."""
    before = text[text.rfind("\n", 0, start) + 1 : start]
    if not container.flow_style:
        return "\n" + " " * len(before)
    return ", " if before.strip() else f",\n{before}"


def _field(key: str, value: object, name: str) -> str:
    return f"{_literal(key, name)}: {_literal(value, name)}"


def _literal(value: object, name: str) -> str:
    is_plain = isinstance(value, str) and re.fullmatch(r"\w([\w .-]*\w)?", value)
    return (
        str(value) if is_plain and _ending(name) in YAML else json.dumps(value, ensure_ascii=False)
    )
