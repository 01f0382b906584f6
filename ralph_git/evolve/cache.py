"""A cache of results on disk. Each file is written atomically."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from ralph_git.text import write_atomically

T = TypeVar("T")


class Cache:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get(self, key: str, of_type: type[T]) -> T | None:
        file = self._directory / f"{key}.json"
        return msgspec.json.decode(file.read_bytes(), type=of_type) if file.exists() else None

    def put(self, key: str, value: object) -> None:
        self._directory.mkdir(exist_ok=True)
        write_atomically(self._directory / f"{key}.json", msgspec.json.encode(value))

    def get_or_create(self, key: str, of_type: type[T], make: Callable[[], T]) -> T:
        if (value := self.get(key, of_type)) is None:
            self.put(key, value := make())
        return value

    def with_prefix(self, prefix: str, of_type: type[T]) -> Iterator[T]:
        files = self._directory.glob(f"{prefix}*.json")
        for file in sorted(files, key=lambda file: file.stat().st_mtime):
            yield msgspec.json.decode(file.read_bytes(), type=of_type)
