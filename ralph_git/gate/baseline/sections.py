"""Restoring a runner's or checker's settings in a file that also holds other things."""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any, NamedTuple

_PYTHON_TOOLS = (
    *("pytest", "coverage", "tox", "mypy", "pyright", "basedpyright", "ty", "ruff", "pylint"),
    *("flake8", "pycodestyle", "black", "isort", "bandit"),
)
_NODE_TOOLS = (
    *("jest", "mocha", "ava", "tap", "c8", "nyc"),
    *("eslintConfig", "eslintIgnore", "prettier", "standard", "xo"),
)

Keys = tuple[str, ...]  # lead to a section
Document = dict[str, Any]


class SettingsFormat(NamedTuple):
    parse: Callable[[str], Document]
    write: Callable[[Document], str]
    sections: tuple[Keys, ...]


def _write_toml(document: Document) -> str:
    import tomli_w

    return tomli_w.dumps(document)


def _parse_ini(text: str) -> Document:
    """Return the text of all sections, by the tool that they belong to."""
    document: Document = {}
    for section in re.split(r"(?m)^(?=\[)", text):
        tool = re.match(r"\[(?:tool:)?([a-z0-9]+)|", section)
        name = (tool and tool[1]) or ""
        document[name] = f"{document.get(name, '')}{section.strip()}\n"
    return document


FORMATS = {
    "pyproject.toml": SettingsFormat(
        tomllib.loads, _write_toml, tuple(("tool", tool) for tool in _PYTHON_TOOLS)
    ),
    "setup.cfg": SettingsFormat(
        _parse_ini, lambda document: "".join(document.values()), tuple((t,) for t in _PYTHON_TOOLS)
    ),
    "package.json": SettingsFormat(
        json.loads,
        lambda document: json.dumps(document, indent=2, ensure_ascii=False) + "\n",
        tuple((tool,) for tool in _NODE_TOOLS),
    ),
    "composer.json": SettingsFormat(json.loads, json.dumps, (("scripts",),)),
    "Cargo.toml": SettingsFormat(
        tomllib.loads,
        _write_toml,
        (
            ("lints",),
            ("workspace", "lints"),
            ("lib", "test"),
            ("lib", "doctest"),
            ("lib", "harness"),
        ),
    ),
}


def with_old_sections(
    format: SettingsFormat, old: bytes, new: bytes, may_add: Callable[[str], bool]
) -> bytes | None:
    """Return the new file with the old settings, or None if those are the same.

    A new section stays if `may_add` says so for its name.
    """
    try:
        before, after = (
            format.parse(data.decode("utf-8-sig") or _empty(format)) for data in (old, new)
        )
        differing = [keys for keys in format.sections if _get(before, keys) != _get(after, keys)]
        changed = [k for k in differing if _get(before, k) is not None or not may_add(k[-1])]
        for keys in changed:
            _set(after, keys, _get(before, keys))
        return format.write(after).encode() if changed else None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None  # no runner can read such a file either


def _empty(format: SettingsFormat) -> str:
    return format.write({})


def _get(document: Any, keys: Keys) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _set(document: Document, keys: Keys, value: object) -> None:
    for key in keys[:-1]:
        document = document.setdefault(key, {})
    if value is None:
        document.pop(keys[-1], None)
    else:
        document[keys[-1]] = value
