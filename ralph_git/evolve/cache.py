"""Results by a fingerprint of all that they depend on, each in a file that is whole or absent."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

T = TypeVar("T")


class Cache:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def get(self, key: str, of_type: type[T]) -> T | None:
        file = self._directory / f"{key}.json"
        return msgspec.json.decode(file.read_bytes(), type=of_type) if file.exists() else None

    def put(self, key: str, value: object) -> None:
        self._directory.mkdir(exist_ok=True)
        draft = self._directory / f"{key}.{os.getpid()}.tmp"
        draft.write_bytes(msgspec.json.encode(value))
        draft.replace(self._directory / f"{key}.json")

    def once(self, key: str, of_type: type[T], make: Callable[[], T]) -> T:
        if (value := self.get(key, of_type)) is None:
            self.put(key, value := make())
        return value

    def every(self, prefix: str, of_type: type[T]) -> Iterator[T]:
        for file in sorted(
            self._directory.glob(f"{prefix}*.json"), key=lambda f: f.stat().st_mtime
        ):
            yield msgspec.json.decode(file.read_bytes(), type=of_type)
