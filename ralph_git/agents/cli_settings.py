"""Reading an agent CLI's own settings and arguments."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ralph_git.agents.stream import Json

Variables = Mapping[str, Any]

_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/|,(?=\s*[}\]])', re.DOTALL)


class AgentConfig(NamedTuple):
    """What configures a CLI, apart from its own files."""

    models: tuple[str, ...]  # for the rounds, the planner and the reviewer
    arguments: tuple[str, ...]
    variables: Variables
    directories: tuple[Path, ...]  # the project's; it runs in the last

    def project_files(self, *names: str) -> list[Path]:
        return [directory / name for directory in self.directories for name in names]

    def values_of(self, *flags: str) -> list[str]:
        return take_flag(self.arguments, *flags)[0]


def take_flag(arguments: Iterable[str], *spellings: str) -> tuple[list[str], list[str]]:
    """Return the values of one flag, and all other arguments."""
    values, others, words = list[str](), list[str](), iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if word in spellings:
            values += islice(words, 1)
        elif equals and flag in spellings and flag.startswith("--"):
            values.append(value)
        else:
            others.append(word)
    return values, others


def parse_jsonc(text: str) -> Any:
    return json.loads(_STRING_OR_COMMENT.sub(lambda match: match[1] or "", text))


def read_settings(sources: Iterable[Path | str], parse: Callable[[str], Any] = parse_jsonc) -> Json:
    """Merge files and texts, so that later ones win. A broken one is for the CLI to report."""
    settings: Json = {}
    for source in sources:
        with suppress(OSError, ValueError, RecursionError):
            parsed = parse(source.read_text("utf-8-sig") if isinstance(source, Path) else source)
            settings = merged(settings, parsed) if isinstance(parsed, dict) else settings
    return settings


def merged(earlier: Any, later: Any) -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: merged(earlier.get(key), value) for key, value in later.items()}
    return earlier + later if isinstance(earlier, list) and isinstance(later, list) else later
