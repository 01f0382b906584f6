"""Moving the rounds' files into one archive for each checkpoint, and reading them back."""

import hashlib
import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import zstandard

from ralph_git.errors import StorageError
from ralph_git.history.files import CHECKS, DECISION, REFLECTION, RunFiles, make_ignored

KEPT_ROUNDS = 3  # whose reflections and decisions stay in place


def pack(files: RunFiles, number: int, compress: bool) -> None:
    """Safe to repeat after a kill: a file goes only once it has been read back from the archive."""
    sources = {path: round for path, round in files.loose().items() if round <= number}
    archive = files.archives / f"checkpoint-{number}.tar{'.zst' if compress else ''}"
    if not archive.exists():
        _write(archive, list(sources))
    stored = {name: _digest(stream) for name, stream in _members(archive)}
    for path, round in sources.items():
        if not _stays(path, number - round):
            with path.open("rb") as stream:
                if stored.get(path.name) == _digest(stream):
                    path.unlink()


def _stays(path: Path, age: int) -> bool:
    if path.name.endswith(CHECKS):
        return age == 0  # the next prompt names it
    return path.name.endswith((REFLECTION, DECISION)) and age < KEPT_ROUNDS


@contextmanager
def open_file(files: RunFiles, number: int, kind: str) -> Iterator[IO[bytes] | None]:
    """One of a round's files, wherever it is by now."""
    path = files.path(number, kind)
    if path.exists():
        with path.open("rb") as stream:
            yield stream
        return
    later = (archive for at, archive in of_run(files).items() if at >= number)
    found = (s for archive in later for name, s in _members(archive) if name == path.name)
    yield next(found, None)


def of_run(files: RunFiles) -> dict[int, Path]:
    names = ((_NAME.fullmatch(path.name), path) for path in files.archives.glob("*"))
    return dict(sorted((int(match[1]), path) for match, path in names if match))


def prune(files: RunFiles, megabytes: float) -> list[Path]:
    """Delete the oldest archives of all runs until the rest fit. The newest always stays."""
    ours = (p for p in files.archives.parent.glob("*/checkpoint-*") if _NAME.fullmatch(p.name))
    found = sorted(((p.stat(), p) for p in ours), key=lambda pair: pair[0].st_mtime_ns)
    excess = sum(status.st_size for status, _ in found) - megabytes * 1e6
    removed = []
    for status, path in found[:-1]:
        if excess > 0:
            path.unlink(missing_ok=True)
            removed.append(path)
            excess -= status.st_size
    return removed


_NAME = re.compile(r"checkpoint-(\d+)\.tar(\.zst)?")


def _write(archive: Path, sources: list[Path]) -> None:
    make_ignored(archive.parent)
    draft = archive.with_name("draft.tmp")
    with draft.open("wb") as file:
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        sink: Any = nullcontext(file)
        if archive.suffix == ".zst":
            sink = compressor.stream_writer(file, closefd=False)
        with sink as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
            for source in sources:
                tar.add(source, arcname=source.name)
        file.flush()
        os.fsync(file.fileno())  # its sources are about to go
    draft.replace(archive)


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    opener: Any = zstandard.open if archive.suffix == ".zst" else open
    try:
        with opener(archive, "rb") as file, tarfile.open(fileobj=file, mode="r|") as tar:
            for member in tar:
                if stream := tar.extractfile(member):
                    yield member.name, stream
    except (tarfile.TarError, zstandard.ZstdError) as error:
        raise StorageError(f"{archive} is damaged ({error}). Move it away.") from None


def _digest(stream: Any) -> bytes:
    return hashlib.file_digest(stream, "sha256").digest()
