"""Cleaning what leaves the machine: journals, notes, reports, pull requests, commit messages.

Text must be cleaned before it is shortened or escaped, which would hide a secret from the rules.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, TypeVar, get_origin

from msgspec import Struct, structs

from ralph_git.git import secret_values, trees, worktrees
from ralph_git.git.private_values import ProjectSecrets
from ralph_git.git.repo import Repo
from ralph_git.git.secrets import Secrets, replace_fragments, replace_secrets
from ralph_git.model.run import Run

Value = TypeVar("Value")

_WEBHOOK = re.compile(r"""https?://[^\s/]+/[^\s"'$\\]{4,}""")
_OBJECT_ID = re.compile("[0-9a-f]{40}")


class Cleaner:
    """Returns any value without secrets, private values, passwords and local paths in its texts."""

    def __init__(
        self, repo: Repo, run: Run | None = None, own: ProjectSecrets | None = None
    ) -> None:
        own = own or ProjectSecrets(repo)
        # What the project had before the run is no secret, as a password that is its name.
        tree = (run and run.start_tree) or repo.tree_of(repo.head)
        is_public = cache(partial(trees.has_text, repo, tree))
        given = dict.fromkeys(given_to(run) if run else (), "secret")
        self._secrets = Secrets(given | own.private | own.values, is_public)
        self._repo, self._paths = repo, _local_paths(repo)
        self._cached = cache(self._clean)

    def __call__(self, value: Value) -> Value:
        cleaned: Value = map_texts(value, self._cached)
        return cleaned

    def _clean(self, text: str) -> str:
        if _OBJECT_ID.fullmatch(text) and self._repo.has_object(text):
            return text
        text = self._secrets.redact(text)
        for pattern in secret_values.IN_ANY_TEXT:
            text = pattern.sub(_without_secret, text)
        text = replace_secrets(text, dict.fromkeys(secret_values.in_text(text), "secret"))
        for pattern, stand_in in self._paths:
            text = pattern.sub(stand_in, text)
        return replace_fragments(text, str(self._repo.home), ".")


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
        names = _free_fields(type(value))
        return structs.replace(value, **{n: map_texts(getattr(value, n), change) for n in names})
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in dataclasses.fields(value)]
        changed = {name: map_texts(getattr(value, name), change) for name in names}
        return dataclasses.replace(value, **changed)
    return value


@cache
def _free_fields(kind: type[Struct]) -> list[str]:
    """Leave out the fields that take only the words of a list, or the copy could not be read."""
    return [field.name for field in structs.fields(kind) if get_origin(field.type) is not Literal]


def given_to(run: Run) -> Iterator[str]:
    """Yield the secrets in a run's goal and commands, which an agent or a check may repeat bare."""
    for start in run.starts:
        yield from secret_values.in_text(start.goal)
        yield from _WEBHOOK.findall(start.settings.get("execution.notify", ""))
        for value in start.settings.values():
            command = " ".join(value) if isinstance(value, tuple | list) else str(value)
            yield from secret_values.in_command(command)


def _without_secret(match: re.Match[str]) -> str:
    if match["secret"][0] in "[$":
        return match[0]
    start, end = match.span("secret")
    return f"{match.string[match.start() : start]}[secret]{match.string[end : match.end()]}"


def _local_paths(repo: Repo) -> list[tuple[re.Pattern[str], str]]:
    """Return a pattern for each directory that names this machine or its user, the inner first."""
    homes = {Path.home(), Path.home().resolve()} - {Path("/")}
    places = [
        *((rf"{re.escape(str(root))}/[^/\s]+/[\w.+-]*\w", ".") for root in worktrees.roots()),
        (re.escape(str(repo.home)), "."),
        *((re.escape(str(home)), "~") for home in sorted(homes)),
    ]
    return [(re.compile(rf"(?<![\w.~-]){path}(?![\w-]|\.\w)"), short) for path, short in places]
