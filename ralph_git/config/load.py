"""Combining flags, the environment and ralph.config.json into Settings."""

import json
import os
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from ralph_git.config.settings import BY_KEY, OPTIONS, Layer, Option, Settings, from_layer
from ralph_git.errors import RalphError
from ralph_git.text import one_line, parse_json, read_text

CONFIG_FILE = "ralph.config.json"
_SECTIONS = {key.partition(".")[0] for key in BY_KEY}
# Setting one key of a pair clears the other in all earlier layers.
_EXCLUSIVE_PAIRS = [
    ("agent.name", "agent.command"),
    ("gate.verify", "gate.noVerify"),
    ("sandbox.mode", "sandbox.command"),
]


def layer_from_flags(values: Mapping[str, Any]) -> Layer:
    given = (option for option in OPTIONS if values.get(option.name) not in (None, ()))
    return {option.key: _parse(option, values[option.name], option.flag) for option in given}


def layer_from_environment() -> Layer:
    names = {"MAX_ITER": BY_KEY["loop.maxRounds"]} | {option.variable: option for option in OPTIONS}
    return {
        option.key: _parse(option, value, name)
        for name, option in names.items()
        if (value := os.environ.get(name))
    }


def _layer_from_file(directory: Path) -> Layer:
    path = directory / CONFIG_FILE
    if not path.exists():
        return {}
    return {
        key: _parse(_option(key), value, f"{CONFIG_FILE}: {key}")
        for key, value in _flatten(parse_json(read_text(path), CONFIG_FILE))
    }


def merge_layers(*layers: Layer) -> Layer:
    """Merge layers so that later ones win."""
    merged: Layer = {}
    for layer in layers:
        for pair in _EXCLUSIVE_PAIRS:
            chosen = [key for key in pair if layer.get(key)]
            if len(chosen) == 2:
                raise RalphError(
                    f"{' and '.join(map(_flag_and_key, pair))} conflict.", "Give only one."
                )
            if chosen:
                merged = {key: value for key, value in merged.items() if key not in pair}
        merged |= layer
    return merged


def load_settings(directory: Path, *overrides: Layer) -> Settings:
    settings = from_layer(merge_layers(_layer_from_file(directory), *overrides))
    if bool(settings.metric) != bool(settings.target):
        raise RalphError(
            "--metric and --target go together.", "Example: --metric CMD --target '<120'"
        )
    if settings.min_iterations > settings.max_iterations:
        raise RalphError(
            f"--min-iterations {settings.min_iterations} is above the cap of "
            f"{settings.max_iterations} rounds, so the run could never be done.",
            "Raise the cap with -n.",
        )
    return settings


def _flatten(config: object) -> Iterator[tuple[str, object]]:
    if not isinstance(config, dict):
        raise RalphError(
            f"{CONFIG_FILE} has no object at its top.", 'Example: {"loop": {"maxRounds": 20}}'
        )
    for section, values in config.items():
        if isinstance(values, dict):
            yield from ((f"{section}.{key}", value) for key, value in values.items())
        elif section in _SECTIONS:
            raise RalphError(
                f'{CONFIG_FILE}: "{section}" is a section.', "Put its keys inside { }."
            )
        else:
            yield section, values


def _option(key: str) -> Option:
    if key in BY_KEY:
        return BY_KEY[key]
    spellings = {
        spelling.lower(): option.key
        for option in OPTIONS
        for spelling in (option.key, option.key.partition(".")[2], option.name)
    }
    leaf = key.rpartition(".")[2].lower()
    nearest = leaf if leaf in spellings else get_close_matches(key.lower(), spellings, 1, 0)[0]
    raise RalphError(
        f'{CONFIG_FILE}: unknown key "{one_line(key)}".',
        f'The nearest known key is "{spellings[nearest]}".',
    )


def _parse(option: Option, value: object, source: str) -> Any:
    """Parse the value of a flag, an environment variable or a config key."""
    if not option.type.many:
        return _parse_one(option, value, source)
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_parse_one(option, item, source) for item in items)


def _parse_one(option: Option, value: object, source: str) -> Any:
    try:
        return option.type.parse_one(value)
    except ValueError as expected:
        shown = one_line(json.dumps(value, ensure_ascii=False, default=str), 60)
        raise RalphError(f"{source} cannot be {shown}.", f"It takes {expected}.") from None


def _flag_and_key(key: str) -> str:
    return f"{BY_KEY[key].flag} ({key})"
