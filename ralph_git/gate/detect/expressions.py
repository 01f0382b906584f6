"""Evaluating the expressions of GitHub Actions, as far as their values are known here."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from ralph_git.gate.detect.steps import SECRET, UNKNOWN

_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w.*-]+|[=!<>]=|&&|\|\||\S")
_MAX_TOKENS = 300
_EMBEDDED = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_FUNCTIONS: dict[str, Callable[..., bool]] = {
    "contains": lambda whole, part: part in whole,
    "startswith": str.startswith,
    "endswith": str.endswith,
    "success": lambda: True,
    "always": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
}

# Values by context. What a closed context lacks is empty, and what another lacks is unknown.
Contexts = Mapping[str, Mapping[str, Any]]
_CLOSED = ("matrix", "inputs")


def render(text: str, contexts: Contexts) -> str:
    return _EMBEDDED.sub(lambda match: evaluate(match[1], contexts), text)


def may_hold(condition: str, contexts: Contexts) -> bool:
    """Return whether an `if` holds, or depends on what is not known."""
    expression = condition.replace("${{", "").replace("}}", "")
    return not expression.strip() or _is_true(evaluate(expression, contexts))


def evaluate(expression: str, contexts: Contexts) -> str:
    tokens = deque(_TOKEN.findall(expression))
    try:
        value = _Reader(tokens, contexts).either() if len(tokens) < _MAX_TOKENS else UNKNOWN
    except (IndexError, TypeError, RecursionError):
        return UNKNOWN
    return UNKNOWN if tokens else value


class _Reader:
    """Every value is text, as in the YAML that it comes from."""

    def __init__(self, tokens: deque[str], contexts: Contexts) -> None:
        self._tokens, self._contexts = tokens, contexts

    def either(self) -> str:
        value = self._both()
        while self._takes("||"):
            other = self._both()
            value = value if _is_true(value) else other
        return value

    def _both(self) -> str:
        value = self._comparison()
        while self._takes("&&"):
            other = self._comparison()
            if _is_true(value) and not (value == UNKNOWN and _is_true(other)):
                value = other
        return value

    def _comparison(self) -> str:
        left = self._value()
        if not (operator := self._takes("==", "!=", "<", ">", "<=", ">=")):
            return left
        right = self._value()
        if operator not in ("==", "!=") or "${{" in left + right:
            return UNKNOWN
        is_equal = left.lower() == right.lower() or not (_is_true(left) or _is_true(right))
        return _text(is_equal == (operator == "=="))

    def _value(self) -> str:
        token = self._tokens.popleft()
        if token == "!":
            value = self._value()
            return UNKNOWN if value == UNKNOWN else _text(not _is_true(value))
        if token == "(":
            return self._arguments()[0]
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if self._takes("("):
            return _call(token.lower(), self._arguments())
        if token[0].isdigit() or token in ("true", "false", "null"):
            return token.removeprefix("null")
        return self._look_up(token)

    def _arguments(self) -> list[str]:
        found = []
        while not self._takes(")"):
            found.append(self.either())
            self._takes(",")
        return found

    def _look_up(self, path: str) -> str:
        context, _, rest = path.partition(".")
        if context == "secrets":
            return SECRET
        value: Any = self._contexts.get(context, {})
        for key in [rest] if rest in value else rest.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        if value is None and context in _CLOSED:
            return ""
        return value if isinstance(value, str) else UNKNOWN

    def _takes(self, *tokens: str) -> str:
        return self._tokens.popleft() if self._tokens and self._tokens[0] in tokens else ""


def _call(name: str, arguments: list[str]) -> str:
    if any("${{" in each for each in arguments):
        return UNKNOWN
    if name == "format":
        return re.sub(r"\{(\d)\}", lambda match: arguments[int(match[1]) + 1], arguments[0])
    if name in _FUNCTIONS:
        return _text(_FUNCTIONS[name](*(each.lower() for each in arguments)))
    return UNKNOWN


def _is_true(value: str) -> bool:
    return value.lower() not in ("", "false", "0")


def _text(value: bool) -> str:
    return "true" if value else "false"
