"""Cleaning what leaves the machine: journals, notes, reports, pull requests, commit messages.

Text must be cleaned before it is shortened or escaped, which would hide a secret from the rules.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, structs

from ralph_git.git import worktrees
from ralph_git.git.private_values import SECRET_NAME, URL_PASSWORD, could_be_secret, read_secrets
from ralph_git.git.repo import Repo
from ralph_git.git.secrets import Secrets
from ralph_git.model.run import Run

Value = TypeVar("Value")

_VALUE = r"""["']?(?![$\[-])(?P<secret>(?<=")[^"\n]{1,500}|(?<=')[^'\n]{1,500}|[^\s"'&;`]+)"""
# These are too common in code to hold a file back. Text that leaves can do without them.
_IN_ANY_TEXT = (
    URL_PASSWORD,
    re.compile(r"://[^\s/:@]*:(?P<secret>[^\s/@…]+)…"),  # in a line that was stored shortened
    re.compile(r"://(?P<secret>[\w.~-]{16,})@"),
    re.compile(rf"{SECRET_NAME}={_VALUE}"),
    re.compile(rf"(?i)[?&][\w-]{{0,40}}(?:{SECRET_NAME}|sig|signature)={_VALUE}"),
    re.compile(r"(?:Bearer|Authorization: (?:Basic|[Tt]oken)) (?P<secret>[\w.~+/=-]{16,})"),
    re.compile(r"(?<![\w-])(?P<secret>eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)"),
)
# In prose, these would take the next word for a secret.
_IN_A_COMMAND = (
    re.compile(rf"(?i)--[\w-]{{0,40}}{SECRET_NAME}[= ]{_VALUE}"),
    re.compile(rf"(?i){SECRET_NAME}(?:=|: ){_VALUE}"),
    re.compile(r"""(?:-u|--user) ["']?[^\s:]+:(?P<secret>[^\s"']+)"""),
)
_OBJECT_ID = re.compile("[0-9a-f]{40}")
_FIXED_WORDS = ("kind", "outcome", "state", "price")  # fields that take only the words of a list


class Cleaner:
    """Returns any value without secrets, private values, passwords and local paths in its texts."""

    def __init__(self, repo: Repo, run: Run | None = None, secrets: Secrets | None = None) -> None:
        known = (secrets or read_secrets(repo.home)).values
        given = dict.fromkeys(_given_to(run) if run else (), "secret")
        self._secrets = Secrets({**given, **known})
        self._repo, self._paths = repo, _local_paths(repo)
        self._cached = cache(self._clean)

    def __call__(self, value: Value) -> Value:
        cleaned: Value = map_texts(value, self._cached)
        return cleaned

    def _clean(self, text: str) -> str:
        if _OBJECT_ID.fullmatch(text) and self._repo.has_object(text):
            return text
        text = self._secrets.redact(text)
        for pattern in _IN_ANY_TEXT:
            text = pattern.sub(_without_secret, text)
        for pattern, stand_in in self._paths:
            text = pattern.sub(stand_in, text)
        return text


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of plain data in which each string is changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(each, change) for key, each in value.items()}
    if isinstance(value, tuple | list | frozenset):
        make = getattr(value, "_make", type(value))  # a named tuple has the first
        return make(map_texts(each, change) for each in value)
    if isinstance(value, Struct):
        names = [name for name in value.__struct_fields__ if name not in _FIXED_WORDS]
        return structs.replace(value, **{n: map_texts(getattr(value, n), change) for n in names})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        changed = {name: map_texts(getattr(value, name), change) for name in names}
        return dataclasses.replace(value, **changed)
    return value


def _given_to(run: Run) -> Iterator[str]:
    """Yield the secrets in a run's goal and commands, which an agent or a check may repeat bare."""
    for start in run.starts:
        yield from _secrets_in(start.goal, _IN_ANY_TEXT)
        for value in start.settings.values():
            command = " ".join(value) if isinstance(value, tuple | list) else str(value)
            yield from _secrets_in(command, (*_IN_ANY_TEXT, *_IN_A_COMMAND))


def _secrets_in(text: str, patterns: tuple[re.Pattern[str], ...]) -> Iterator[str]:
    found = (match["secret"] for pattern in patterns for match in pattern.finditer(text))
    return (secret for secret in found if could_be_secret(secret) and secret[0] != "[")


def _without_secret(match: re.Match[str]) -> str:
    if match["secret"][0] in "[$":
        return match[0]
    start, end = match.span("secret")
    return f"{match.string[match.start() : start]}[secret]{match.string[end : match.end()]}"


def _local_paths(repo: Repo) -> list[tuple[re.Pattern[str], str]]:
    """Return a pattern for each directory that names this machine or its user, the inner first."""
    state = re.escape(str(worktrees.state_directory()))
    homes = {Path.home(), Path.home().resolve()} - {Path("/")}
    places = [
        (rf"{state}/worktrees/[^/\s]+/[\w.+-]*\w", "."),
        (re.escape(str(repo.home)), "."),
        *((re.escape(str(home)), "~") for home in sorted(homes)),
    ]
    return [(re.compile(rf"(?<![\w.~-]){path}(?![\w-]|\.\w)"), short) for path, short in places]
