"""Moving the rounds' files into one archive for each checkpoint, and reading them back."""

import os
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import zstandard

from ralph_git.errors import StorageError
from ralph_git.history.files import CHECKS, DECISION, REFLECTION, RunFiles, create_ignored_directory

KEPT_ROUNDS = 3  # the latest rounds, whose note files stay on disk for editing
_NAME = re.compile(r"checkpoint-(\d+)\.tar(\.zst)?")


def pack(files: RunFiles, number: int, compress: bool) -> int:
    """Archive the files up to this round, and return the archive's size.

    A file is deleted only after it was read back from the archive, so this is safe to repeat after
    a kill.
    """
    sources = {
        path.name: (path, round) for path, round in files.unarchived().items() if round <= number
    }
    archive = files.archives / f"checkpoint-{number}.tar{'.zst' if compress else ''}"
    if not archive.exists():
        _write(archive, [path for path, _ in sources.values()])
    to_delete = {
        name: path
        for name, (path, round) in sources.items()
        if not _is_kept_on_disk(path, number - round)
    }
    members = ((name, stream) for name, stream in _members(archive) if name in to_delete)
    archived = [name for name, stream in members if _equals(stream, to_delete[name])]
    for name in archived:
        to_delete[name].unlink()
    return archive.stat().st_size


def _is_kept_on_disk(path: Path, age: int) -> bool:
    if path.name.endswith(CHECKS):
        return age == 0  # the next prompt names it
    return path.name.endswith((REFLECTION, DECISION)) and age < KEPT_ROUNDS


@contextmanager
def open_file(files: RunFiles, number: int, kind: str) -> Iterator[IO[bytes] | None]:
    """Open one of a round's files, from disk or from its archive."""
    path = files.path(number, kind)
    if path.exists():
        with path.open("rb") as stream:
            yield stream
        return
    later = (archive for at, archive in by_round(files).items() if at >= number)
    found = (s for archive in later for name, s in _members(archive) if name == path.name)
    yield next(found, None)


def by_round(files: RunFiles) -> dict[int, Path]:
    """Return a run's archives in order, by their checkpoint's round."""
    names = ((_NAME.fullmatch(path.name), path) for path in files.archives.glob("*"))
    return dict(sorted((int(match[1]), path) for match, path in names if match))


def prune(files: RunFiles, megabytes: float) -> tuple[int, float]:
    """Delete the oldest archives of all runs until the rest fit, but never the newest.

    Returns how many were deleted, and how many bytes are left under the limit.
    """
    archives = (p for p in files.archives.parent.glob("*/checkpoint-*") if _NAME.fullmatch(p.name))
    found = sorted(((p.stat(), p) for p in archives), key=lambda pair: pair[0].st_mtime_ns)
    excess = sum(status.st_size for status, _ in found) - megabytes * 1e6
    removed = 0
    for status, path in found[:-1]:
        if excess > 0:
            path.unlink(missing_ok=True)
            removed += 1
            excess -= status.st_size
    return removed, -excess


def _write(archive: Path, sources: list[Path]) -> None:
    create_ignored_directory(archive.parent)
    temporary = archive.with_name("draft.tmp")
    with temporary.open("wb") as file:
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        sink: Any = nullcontext(file)
        if archive.suffix == ".zst":
            sink = compressor.stream_writer(file, closefd=False)
        with (
            sink as stream,
            tarfile.open(fileobj=stream, mode="w|", format=tarfile.GNU_FORMAT) as tar,
        ):
            for source in sources:
                with source.open("rb") as content:
                    tar.addfile(_header(source), content)
        file.flush()
        os.fsync(file.fileno())  # its sources are about to be deleted
    temporary.replace(archive)


def _members(archive: Path) -> Iterator[tuple[str, IO[bytes]]]:
    opener: Any = zstandard.open if archive.suffix == ".zst" else open
    try:
        with opener(archive, "rb") as file, tarfile.open(fileobj=file, mode="r|") as tar:
            for member in tar:
                if stream := tar.extractfile(member):
                    yield member.name, stream
    except (tarfile.TarError, zstandard.ZstdError) as error:
        raise StorageError(f"{archive} is damaged ({error}). Move it away.") from None


def _header(file: Path) -> tarfile.TarInfo:
    """Return a tar header with no owner, which is private and slow to look up."""
    header, status = tarfile.TarInfo(file.name), file.stat()
    header.size, header.mtime = status.st_size, int(status.st_mtime)
    return header


def _equals(stream: IO[bytes], file: Path) -> bool:
    with file.open("rb") as other:
        while chunk := stream.read(1 << 20):
            if chunk != other.read(len(chunk)):
                return False
        return not other.read(1)
