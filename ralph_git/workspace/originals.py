"""Recognizing one of the person's ignored files under another name."""

import hashlib
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from ralph_git.git import disk, excludes
from ralph_git.workspace.dependencies import is_dependency

_MAX_WALKED = 5000  # paths in one ignored directory
_MIN_BYTES = 8  # a shorter file, such as `{}`, is the same by chance


class Originals:
    """The ignored files of a checkout, but dependencies and builds, as they are now."""

    def __init__(self, top: Path, ignored: Iterable[str]) -> None:
        def is_rebuilt(path: str) -> bool:
            return excludes.is_never_committed(path) or is_dependency(top, path)

        self._top, self._digest_of = top, cache(_digest)
        self._by_size: dict[int, dict[str, int]] = {}  # the time of each path
        for root in (path.rstrip("/") for path in ignored if not _is_built(path)):
            for path, status in islice(disk.walk(top, root, is_rebuilt), _MAX_WALKED):
                if stat.S_ISREG(status.st_mode) and status.st_size >= _MIN_BYTES:
                    self._by_size.setdefault(status.st_size, {})[path] = status.st_mtime_ns

    def of(self, file: Path) -> str:
        """Return the path from which a file was moved or copied, or an empty string."""
        with suppress(OSError):
            status = file.lstat()
            if stat.S_ISREG(status.st_mode) and (paths := self._by_size.get(status.st_size)):
                digest = _digest(file)
                for path, time in paths.items():
                    theirs = self._digest_of(f"{self._top}/{path}")
                    # It is gone if an agent in the checkout has moved it, which keeps its time.
                    if theirs == digest or (not theirs and time == status.st_mtime_ns):
                        return path
        return ""


def _digest(file: Path | str) -> bytes:
    with suppress(OSError), Path(file).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
    return b""


def _is_built(path: str) -> bool:
    return any(map(excludes.is_built_code, path.split("/")[:-1]))
