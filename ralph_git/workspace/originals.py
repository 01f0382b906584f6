"""Recognizing one of the person's ignored files under another name, edited or not."""

import hashlib
import os
import posixpath
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain, islice
from pathlib import Path

from ralph_git.git import disk, excludes, saved, trees
from ralph_git.git.repo import Repo
from ralph_git.workspace.dependencies import is_dependency

_MAX_WALKED = 5000  # paths in one ignored directory
_SAMPLED_BYTES, _SAMPLED_LINES = 16_000, 64  # from the start of an original
_MAX_READ = 1_000_000  # bytes of the file that is compared
_MIN_BYTES = 8  # a shorter text, such as `{}`, is the same by chance
_MIN_SHARED = 64  # bytes, for a file that has another name
_MAX_OWNERS = 20  # a line that more originals have says nothing about any of them
_IMPORT = re.compile(rb"(import|from|use|using|package|#include|require) |#!")
_COMMON_NAME = re.compile(r"(?i)(__init__|index|main|mod|readme|license|\.gitignore)\b")
_EXAMPLE = re.compile(r"(?i)example|sample|template|\.dist$")


class Originals:
    """The ignored files of a checkout, but for dependencies and builds."""

    def __init__(self, repo: Repo, owner: str, ignored: Collection[str]) -> None:
        self._repo, self._owner, self._ignored = repo, owner, ignored
        self._digest_of = cache(_digest)
        self._committed_lines = cache(partial(trees.lines_in, repo))
        # Listed now, since an agent in the checkout can move the originals themselves.
        self._in_checkout = dict(_files(repo.home, ignored))

    def of(self, path: str, committed: str, is_gone: Callable[[str], bool]) -> str:
        """Return the path from which a file of the work tree was moved or copied, if any."""
        file = self._repo.top / path
        if not self._ignored or file.is_symlink() or not file.is_file():
            return ""
        is_new = not trees.find(self._repo, committed, path)
        namesakes = self._by_name.get(file.name, []) if is_new else []

        def may_be_from(original: str) -> bool:
            return is_new or is_gone(original)

        whole = chain(filter(may_be_from, self._identical(file)), filter(is_gone, namesakes))
        # What is committed too, such as an example of settings, is nothing private.
        if (found := next(whole, "")) and not trees.has_content_of(self._repo, committed, path):
            return found
        for original, lines in self._similar(file):
            is_example = _EXAMPLE.search(file.name) and not is_gone(original)
            least = _MIN_BYTES if original in namesakes else _MIN_SHARED
            if is_example or not may_be_from(original) or _size(lines) < least:
                continue
            if _size(lines - self._committed_lines(committed, lines)) >= least:
                return original
        return ""

    def _identical(self, file: Path) -> Iterator[str]:
        status = file.stat()
        times = self._by_size.get(status.st_size, {})
        digest = _digest(file) if times else b""
        for path, time in times.items():
            theirs = self._digest_of(self._source(path))
            # A large file has no saved copy. If it was moved, it has kept its time.
            if theirs == digest or (not theirs and time == status.st_mtime_ns):
                yield path

    def _similar(self, file: Path) -> Iterator[tuple[str, frozenset[bytes]]]:
        """Yield each original that has half of its first lines in a file, with those lines."""
        samples, by_line = self._samples
        shared = defaultdict(set)
        for line in _lines(file, _MAX_READ):
            for path in by_line.get(line, ()):
                shared[path].add(line)
        for path, lines in shared.items():
            if 2 * _size(lines) >= samples[path]:
                yield path, frozenset(lines)

    def _source(self, path: str) -> Path:
        places = (top / path for top in (self._repo.home, *self._saved))
        return next(filter(os.path.isfile, places), self._repo.home / path)

    @cached_property
    def _saved(self) -> list[Path]:
        """The copies that are made before an agent works in the checkout."""
        return sorted(saved.directory(self._repo, self._owner).glob("*"))

    @cached_property
    def _statuses(self) -> dict[str, os.stat_result]:
        copies = (each for top in self._saved for each in _files(top, self._ignored))
        return dict(copies) | self._in_checkout

    @cached_property
    def _by_size(self) -> dict[int, dict[str, int]]:
        found: dict[int, dict[str, int]] = defaultdict(dict)
        for path, status in self._statuses.items():
            found[status.st_size][path] = status.st_mtime_ns
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._statuses:
            if not _COMMON_NAME.match(name := posixpath.basename(path)):
                found[name].append(path)
        return found

    @cached_property
    def _samples(self) -> tuple[dict[str, int], dict[bytes, list[str]]]:
        """The size of each original's first lines, and the originals that have each line."""
        by_line, sizes = defaultdict(list), Counter[str]()
        for path in self._statuses:
            for line in _lines(self._source(path), _SAMPLED_BYTES)[:_SAMPLED_LINES]:
                by_line[line].append(path)
        telling = {line: paths for line, paths in by_line.items() if len(paths) <= _MAX_OWNERS}
        for line, paths in telling.items():
            sizes.update(dict.fromkeys(paths, len(line)))
        return sizes, telling


def _files(top: Path, ignored: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
    def is_rebuilt(path: str) -> bool:
        return excludes.is_never_committed(path) or is_dependency(top, path)

    for root in ignored:
        if any(map(excludes.is_built_code, root.split("/")[:-1])):
            continue
        for path, status in islice(disk.walk(top, root.rstrip("/"), is_rebuilt), _MAX_WALKED):
            if stat.S_ISREG(status.st_mode) and status.st_size >= _MIN_BYTES:
                yield path, status


def _digest(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
    return b""


def _lines(file: Path, limit: int) -> list[bytes]:
    """List the different lines. Those of a database end in a zero, and of JSON in a comma."""
    with suppress(OSError), file.open("rb") as stream:
        lines = map(bytes.strip, re.split(rb'[\r\n\0]+|,(?= ?["{])', stream.read(limit)))
        return list(
            dict.fromkeys(line for line in lines if len(line) > 3 and not _IMPORT.match(line))
        )
    return []


def _size(lines: Collection[bytes]) -> int:
    return sum(map(len, lines))
