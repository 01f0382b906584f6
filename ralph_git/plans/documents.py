"""JSON, JSON Lines and YAML files: their data, and edits that leave the rest as it was written."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, count
from pathlib import PurePath
from typing import Any, NamedTuple

from ralph_git.errors import RalphError
from ralph_git.plans.item import Place
from ralph_git.text import parse_json, parse_yaml

JSON_LINES, YAML = (".jsonl", ".ndjson"), (".yaml", ".yml")
ENDINGS = (".json", *JSON_LINES, *YAML)

Node = Any  # PyYAML's, which knows where in the text it is


class Edit(NamedTuple):
    start: int
    end: int
    text: str


@lru_cache(maxsize=2)
def load(text: str, name: str) -> object:
    if _ending(name) in JSON_LINES:
        return [parse_json(line, name, number) for number, _, line in _records(text)]
    return (parse_yaml if _is_yaml(name) else parse_json)(text, name)


def value_at(text: str, name: str, place: Place) -> Any:
    value: Any = load(text, name)
    for key in place:
        value = value[key]
    return value


def line_of(text: str, name: str, place: Place) -> int:
    _, offset, node = _locate(text, name, place)
    return text.count("\n", 0, offset + node.start_mark.index) + 1


def with_edits(text: str, edits: Iterable[Edit]) -> str:
    parts, position = [], 0
    for edit in sorted(edits, key=lambda edit: edit.start):
        parts += [text[position : edit.start], edit.text]
        position = edit.end
    return "".join([*parts, text[position:]])


def set_value(text: str, name: str, place: Place, value: object) -> Edit:
    part, offset, node = _locate(text, name, place)
    start = node.start_mark.index
    space = " " if part[start - 1 : start] == ":" and _is_yaml(name) else ""
    return Edit(offset + start, offset + _end(part, node), space + _literal(value, name))


def add_field(text: str, name: str, place: Place, key: str, value: object) -> Edit:
    """Add a field to an object, before its last one."""
    part, offset, node = _locate(text, name, place)
    start, field = node.value[-1][0].start_mark.index, _field(key, value, name)
    return Edit(offset + start, offset + start, field + _separator(part, node, start))


def append(text: str, name: str, place: Place, key: str, fields: dict[str, Any] | str) -> Edit:
    """Add an object at the end of a list, or an object or a word under `key` in an object."""
    if _ending(name) in JSON_LINES and not place:
        return Edit(len(text.rstrip()), len(text), f"\n{_literal(fields, name)}\n")
    part, offset, node = _locate(text, name, place)
    position, inserted = _appended(part, name, node, key, fields)
    return Edit(offset + position, offset + position, inserted)


def _appended(
    text: str, name: str, node: Node, key: str, fields: dict[str, Any] | str
) -> tuple[int, str]:
    is_list = node.id == "sequence"
    member = _literal(fields, name) if is_list else _field(key, fields, name)
    if not node.value:
        return node.start_mark.index + 1, member
    if node.flow_style:
        start = (node.value[-1] if is_list else node.value[-1][0]).start_mark.index
        return _last_end(text, node), _separator(text, node, start) + member
    indent = "\n" + " " * node.start_mark.column
    end_of_line = f"{text}\n".index("\n", _end(text, node))
    if isinstance(fields, str):
        return end_of_line, indent + member
    lines = f"{indent}  ".join(_field(*each, name) for each in fields.items())
    head = "- " if is_list else f"{_literal(key, name)}:{indent}  "
    return end_of_line, indent + head + lines


def is_front_matter(name: str) -> bool:
    """Return whether a file's data can only be the YAML at its top."""
    return _ending(name) not in ENDINGS


def _is_yaml(name: str) -> bool:
    return _ending(name) in YAML or is_front_matter(name)


def _ending(name: str) -> str:
    return PurePath(name).suffix.lower()


@lru_cache(maxsize=2)
def _records(text: str) -> list[tuple[int, int, str]]:
    """Return the number, position and text of each line that is not blank."""
    lines = text.split("\n")
    offsets = accumulate((len(line) + 1 for line in lines), initial=0)
    numbered = zip(count(1), offsets, lines, strict=False)
    return [record for record in numbered if record[2].strip()]


def _locate(text: str, name: str, place: Place) -> tuple[str, int, Node]:
    """Return the document that has a place, where in the text that starts, and the place's node."""
    value, offset = value_at(text, name, ()), 0
    if _ending(name) in JSON_LINES:
        _, offset, text = _records(text)[int(place[0])]
        value, place = value[place[0]], place[1:]
    node = _compose(text, name)
    for key in place:
        if node.id == "sequence":
            node = node.value[key]
        elif _is_yaml(name):
            node = {own.value: each for own, each in node.value}[key]
        else:
            node = node.value[list(value).index(key)][1]
        value = value[key]
    return text, offset, node


@lru_cache(maxsize=2)
def _compose(text: str, name: str) -> Node:
    import yaml

    if _is_yaml(name):
        return yaml.compose(text, yaml.BaseLoader)
    # JSON is YAML too, once its strings are plain and it has no tabs. Every position stays.
    plain = re.sub(r'"(?:[^"\\]|\\.)*+"', lambda string: f'"{"x" * (len(string[0]) - 2)}"', text)
    try:
        return yaml.compose(plain.replace("\t", " "), yaml.CBaseLoader)
    except yaml.YAMLError:  # as for a key of over 1,024 characters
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
    return str(value) if is_plain and _is_yaml(name) else json.dumps(value, ensure_ascii=False)
