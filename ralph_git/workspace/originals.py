"""Recognizing one of the person's ignored files under another name, edited or not."""

import hashlib
import os
import posixpath
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from ralph_git.git import disk, excludes, saved, trees
from ralph_git.git.private_values import holds_settings
from ralph_git.git.repo import Repo
from ralph_git.workspace import fingerprints
from ralph_git.workspace.dependencies import is_dependency

_MAX_WALKED = 5000  # paths in one ignored directory
_MAX_SAMPLED = 1000  # originals, taken from each directory in turn
_SAMPLED_BYTES = 16_000  # from the start of an original
_MAX_READ = 1_000_000  # bytes of the file that is compared
_MIN_BYTES = 8  # a shorter text, such as `{}`, is the same by chance
_MIN_SHARED = 64  # bytes, for a file that has another name
_MIN_RESEMBLANCE = 60  # percent, for a file with the name of one that is gone
_MAX_OWNERS = 20  # a piece that more originals have says nothing about any of them
_COMMON_NAME = re.compile(r"(?i)(__init__|index|main|mod|readme|license|\.gitignore)\b")
_DUMP = re.compile(r"(?i)backup|dump|\.(bak|sql)$")
_EXAMPLE = re.compile(r"(?i)example|sample|template|\.dist$")


class _Sample(NamedTuple):
    path: str
    part: int


class Originals:
    """The ignored files of a checkout, but for dependencies and builds."""

    def __init__(self, repo: Repo, owner: str, ignored: Collection[str]) -> None:
        self._repo, self._owner, self._ignored = repo, owner, ignored
        self._digest_of = cache(_digest)
        self._committed = cache(partial(trees.lines_in, repo))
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
            # Of settings, an example may have all but the secrets.
            is_example = _EXAMPLE.search(file.name) and holds_settings(original)
            return (is_new or is_gone(original)) and not is_example

        moved = (each for each in namesakes if is_gone(each) and self._resembles(file, each))
        whole = filter(may_be_from, chain(self._identical(file), moved))
        # What is committed too is nothing private.
        if (found := next(whole, "")) and not trees.has_content_of(self._repo, committed, path):
            return found
        for original, pieces, is_all in self._similar(file):
            is_backup = file.name.startswith(f"{posixpath.basename(original)}.")
            is_named = is_backup or original in namesakes or (is_all and _DUMP.search(file.name))
            least = _MIN_BYTES if is_new and is_named else _MIN_SHARED
            if not may_be_from(original) or _size(pieces) < least:
                continue
            if _size(pieces - self._committed(committed, pieces)) >= least:
                return original
        return ""

    def _identical(self, file: Path) -> Iterator[str]:
        status = file.stat()
        same_size = self._by_size.get(status.st_size, {})
        digest = _digest(file) if same_size else b""
        for path, theirs in same_size.items():
            # A large file that an agent has moved in the checkout has no saved copy to read.
            if os.path.samestat(status, theirs) or self._digest_of(self._source(path)) == digest:
                yield path

    def _resembles(self, file: Path, original: str) -> bool:
        from rapidfuzz.fuzz import ratio

        theirs = _start_of(self._source(original))
        return not theirs or ratio(_start_of(file), theirs) >= _MIN_RESEMBLANCE

    def _similar(self, file: Path) -> Iterator[tuple[str, frozenset[bytes], bool]]:
        """Yield each original with half a sample in a file: the pieces, and if they are all."""
        sizes, by_piece = self._samples
        shared = defaultdict(set)
        for piece in chain.from_iterable(fingerprints.parts(file, _MAX_READ)):
            for sample in by_piece.get(piece, ()):
                shared[sample].add(piece)
        for sample, pieces in shared.items():
            if 2 * _size(pieces) >= sizes[sample]:
                yield sample.path, frozenset(pieces), _size(pieces) == sizes[sample]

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
    def _by_size(self) -> dict[int, dict[str, os.stat_result]]:
        found: dict[int, dict[str, os.stat_result]] = defaultdict(dict)
        for path, status in self._statuses.items():
            found[status.st_size][path] = status
        return found

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._statuses:
            if not _COMMON_NAME.match(name := posixpath.basename(path)):
                found[name].append(path)
        return found

    @cached_property
    def _samples(self) -> tuple[dict[_Sample, int], dict[bytes, list[_Sample]]]:
        """The size of each sample, and the samples that have each piece."""
        by_piece, sizes = defaultdict(list), Counter[_Sample]()
        for path in islice(_by_turns(self._statuses), _MAX_SAMPLED):
            for number, pieces in enumerate(fingerprints.parts(self._source(path), _SAMPLED_BYTES)):
                for piece in pieces[: fingerprints.SAMPLED]:
                    by_piece[piece].append(_Sample(path, number))
        telling = {piece: each for piece, each in by_piece.items() if len(each) <= _MAX_OWNERS}
        for piece, samples in telling.items():
            sizes.update(dict.fromkeys(samples, len(piece)))
        return sizes, telling


def _files(top: Path, ignored: Collection[str]) -> Iterator[tuple[str, os.stat_result]]:
    def is_rebuilt(path: str) -> bool:
        return excludes.is_never_committed(path) or is_dependency(top, path)

    def is_of_tracked_file(root: str) -> bool:
        """An editor and a merge tool leave old versions."""
        base, suffix = posixpath.splitext(root)
        is_leftover = suffix in (".orig", ".rej") and base not in ignored and (top / base).exists()
        return is_leftover or root.startswith(".history/")

    for root in ignored:
        if is_of_tracked_file(root) or any(map(excludes.is_built_code, root.split("/")[:-1])):
            continue
        for path, status in islice(disk.walk(top, root.rstrip("/"), is_rebuilt), _MAX_WALKED):
            if stat.S_ISREG(status.st_mode) and status.st_size >= _MIN_BYTES:
                yield path, status


def _by_turns(paths: Iterable[str]) -> Iterator[str]:
    """Yield one path of each directory, and then the next, so that no data set comes first."""
    folders = defaultdict(list)
    for path in sorted(paths, key=lambda path: path.count("/")):
        folders[posixpath.dirname(path)].append(path)
    return filter(None, chain.from_iterable(zip_longest(*folders.values())))


def _start_of(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(_SAMPLED_BYTES)
    return b""


def _digest(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
    return b""


def _size(pieces: Collection[bytes]) -> int:
    return sum(map(len, pieces))
