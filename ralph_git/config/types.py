"""How each type of setting is parsed. A bad value raises ValueError with what was expected."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ralph_git import hosts, units


class ValueType(NamedTuple):
    metavar: str
    from_text: Callable[[str], Any]
    many: bool = False

    def parse_one(self, value: object) -> Any:
        """Parse a setting's value, or one of its values if it takes many."""
        if isinstance(value, list | dict) or value is None:
            raise ValueError(f"one value ({self.metavar or 'true or false'})")
        if isinstance(value, bool) and self is not SWITCH:
            raise ValueError(f"a value ({self.metavar}), and not true or false")
        return self.from_text(str(value))


def _matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text, re.DOTALL) or re.search("[\0\ud800-\udfff]", text):
            raise ValueError(expected)
        return text

    return parse


def _above_zero(parse: Callable[[str], float], most: float = float("inf")) -> Callable[[str], Any]:
    def bounded(text: str) -> float:
        if not 0 < (value := parse(text)) <= most:
            raise ValueError("more than 0" + ("" if most == float("inf") else f", up to {most:g}"))
        return value

    return bounded


def _number(text: str) -> float:
    return float(_matching(units.NUMBER, "a number, such as 2.5")(text.strip().removeprefix("$")))


def _whole_number(text: str) -> int:
    return int(_matching(r"[0-9]{1,9}", "a whole number, such as 4")(text.strip()))


def _switch(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("true or false")
    return word in ("true", "yes", "on", "1")


def _target(text: str) -> str:
    units.parse_target(text)
    return text.strip()


def choice(*words: str) -> ValueType:
    check = _matching("|".join(words), "one of " + ", ".join(words))
    return ValueType("|".join(words), lambda text: check(text.strip().lower()))


def _fallback_agent(names: tuple[str, ...], text: str) -> str:
    name, colon, model = text.strip().partition(":")
    if name.lower() == "none" and not colon:
        return ""
    if name.lower() not in names or (colon and not model.strip()):
        raise ValueError(f"one of {', '.join(names)}, with :MODEL if you like")
    return f"{name.lower()}{colon}{model and _text(model.strip())}"


def agent_and_model(*names: str) -> ValueType:
    return ValueType("NAME[:MODEL]", partial(_fallback_agent, names))


_text = _matching(r"\s*\S.*", "some text")

SWITCH = ValueType("", _switch)
COUNT = ValueType("N", units.parse_count)
POSITIVE = ValueType("N", _above_zero(units.parse_count))
WORKERS = ValueType("N", _above_zero(_whole_number, most=256))
SHARE = ValueType("0..1", _above_zero(_number, most=1))
DOLLARS = ValueType("USD", _above_zero(_number))
MEGABYTES = ValueType("MB", _above_zero(_number))
DURATION = ValueType("TIME", units.parse_duration)
TIMEOUT = ValueType("TIME", _above_zero(units.parse_duration))
TARGET = ValueType("TARGET", _target)
NAME = ValueType("NAME", _text)
ADDRESS = ValueType("ADDRESS", lambda text: "" if text.lower() == "none" else _text(text))
LINE = ValueType("TEXT", _matching(r"\S([^\n]*\S)?", "one line of text, with no space around it"))
SUBJECT = ValueType(
    "FORMAT",
    _matching(r"([^{}\n]|\{(round|summary|run)\})+", "one line with {round}, {summary} or {run}"),
)
PATH = ValueType("PATH", _text)
DIRECTORY = ValueType("DIR", _text)
PATHS = ValueType("PATH", _text, many=True)
HOSTS = ValueType("HOST", lambda text: str(hosts.parse_host(text)), many=True)
VARIABLES = ValueType("NAME", _matching(r"[^\W\d]\w*", "a variable's name alone"), many=True)
GLOBS = ValueType("GLOB", _text, many=True)
PATTERNS = ValueType("PATTERN", _text, many=True)
COMMAND = ValueType("CMD", _text)
COMMANDS = ValueType("CMD", _text, many=True)
ARGUMENTS = ValueType("ARG", _matching(".*", "some text"), many=True)
ASSIGNMENTS = ValueType("KEY=VALUE", _matching(r"[^\W\d]\w*=.*", "KEY=VALUE"), many=True)
