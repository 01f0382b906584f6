"""Bubblewrap's options for showing and hiding paths."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_EMPTY_CONTENT = {".json": "{}\n", ".gitignore": ".gitignore\n"}


def writable(paths: Iterable[Path]) -> list[str]:
    return _mount("--bind", paths)


def read_only(paths: Iterable[Path]) -> list[str]:
    return _mount("--ro-bind", paths)


def hidden(paths: Iterable[Path]) -> Iterator[str]:
    for path in sorted({os.path.realpath(path) for path in paths}, reverse=True):  # inner first
        if os.path.isdir(path):  # noqa: PTH112 (pathlib raises where a parent is unreadable)
            yield from ("--tmpfs", path)
        elif os.path.lexists(path):
            yield from ("--ro-bind", os.devnull, path)


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike `resolve`, it never raises


def is_below(path: Path, places: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, places))


def create_if_missing(parent: Path, name: str) -> Path:
    """Create an empty file, or a directory if the name ends in /, unless the path exists."""
    path = parent / name.strip("/")
    if not os.path.lexists(path):
        with suppress(OSError):  # what we cannot make, the agent cannot either
            (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                path.write_text(_EMPTY_CONTENT.get(path.suffix or path.name, ""))
    return path


def _mount(how: str, paths: Iterable[Path]) -> list[str]:
    found = (os.path.realpath(path) for path in paths if exists(path))
    return [word for path in found for word in (how, path, path)]
