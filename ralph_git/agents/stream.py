"""Reading the JSON lines that the agent CLIs print and write."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def json_lines(lines: bytes) -> Iterator[Json]:
    for line in lines.split(b"\n"):
        try:
            if line.startswith(b"{"):
                yield json.loads(line.decode(errors="replace"))
        except (ValueError, RecursionError):
            continue


class JsonlReader:
    """Reads the new lines of JSON Lines files that another program is appending to."""

    def __init__(self) -> None:
        self._offsets: dict[Path, int] = {}

    def read_new(self, paths: Iterable[Path]) -> Iterator[Json]:
        for path in filter(Path.is_file, paths):
            with suppress(OSError), path.open("rb") as file:
                file.seek(self._offsets.get(path, 0))
                while (line := file.readline()).endswith(b"\n"):
                    self._offsets[path] = file.tell()
                    yield from json_lines(line)


def int_at(values: object, *path: str) -> int:
    return int(number_at(values, *path))


def object_at(values: object, *path: str) -> Json:
    """Return the object at a path in nested objects, or an empty one."""
    found = _value_at(values, path)
    return found if isinstance(found, dict) else {}


def number_at(values: object, *path: str) -> float:
    """Return the number at a path in nested objects, or 0 if there is no plausible one."""
    found = _value_at(values, path)
    return found if isinstance(found, int | float) and 0 <= found < 1e15 else 0


def _value_at(values: object, path: Iterable[str]) -> object:
    for key in path:
        values = values.get(key) if isinstance(values, dict) else None
    return values
