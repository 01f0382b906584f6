"""A run's files under .ralph/: prompts, transcripts, and copies of the notes for people to edit."""

import os
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ralph_git.text import read_text, sanitize

PROMPT, SYSTEM, OUTPUT, MESSAGE = "prompt.md", "system.md", "output.log", "message.md"
CHECKS, REFLECTION, DECISION = "check.log", "reflection.md", "decision.md"
_EDITABLE = (REFLECTION, DECISION)

# The checksum tells a user's edit of the file from a stale copy of an edited note.
_HEADER = "<!-- Edit freely: the next round uses what is written here. {:08x} -->\n"
_ANY_HEADER = re.compile(r"<!-- Edit freely: [^>]* ([0-9a-f]{8}) -->\n?")


@dataclass(frozen=True)
class RunFiles:
    home: Path
    run: str
    _written_at: dict[str, int] = field(default_factory=dict)  # so unedited files are not read

    @cached_property
    def directory(self) -> Path:
        return self.home / ".ralph" / "runs" / self.run

    @property
    def archives(self) -> Path:
        return self.home / ".ralph" / "archive" / self.run

    @property
    def console_log(self) -> Path:
        return self.directory / "console.log"

    def service_log(self, number: int) -> Path:
        create_ignored_directory(self.directory)
        return self.directory / f"service_{number}.log"

    def job_log(self, name: str, service: int = 0) -> Path:
        """Return the log of a worker's set-up and checks, or of one of its services."""
        create_ignored_directory(self.directory)
        return self.directory / (f"{name}_service_{service}.log" if service else f"{name}.log")

    def path(self, number: int, kind: str) -> Path:
        return self.directory / f"round_{number}_{kind}"

    def writable_path(self, number: int, kind: str) -> Path:
        """Return a round's file with its directory in place, since an agent may delete that."""
        create_ignored_directory(self.directory)
        return self.path(number, kind)

    def write(self, number: int, kind: str, text: str) -> Path:
        path = self.writable_path(number, kind)
        path.write_bytes(text.encode(errors="replace"))
        return path

    def write_attachment(self, name: str, text: str) -> None:
        create_ignored_directory(self.directory)
        (path := self.directory / name).unlink(missing_ok=True)  # truncating it would flush it
        path.write_bytes(text.encode(errors="replace"))

    def write_editable(self, number: int, kind: str, text: str) -> None:
        temporary = self.write(number, f"{kind}.tmp", _HEADER.format(_checksum(text)) + text + "\n")
        path = temporary.replace(self.path(number, kind))  # half a file would read as an edit
        self._written_at[path.name] = path.stat().st_mtime_ns

    def edits(self) -> dict[int, dict[str, str]]:
        """Return the text of each note file that a person has edited, by round and kind."""
        found: dict[int, dict[str, str]] = {}
        for entry, number, kind in self._round_files():
            if kind in _EDITABLE and entry.stat().st_mtime_ns != self._written_at.get(entry.name):
                whole = sanitize(read_text(Path(entry)))
                text, header = _ANY_HEADER.sub("", whole).strip(), _ANY_HEADER.search(whole)
                if not (header and int(header[1], 16) == _checksum(text)):
                    found.setdefault(number, {})[kind] = text
        return found

    def remove(self) -> None:
        """Delete the run's files and archives, and any parent that this leaves empty."""
        for directory in (self.directory, self.archives):
            shutil.rmtree(directory, ignore_errors=True)
            with suppress(OSError):
                directory.parent.rmdir()
                directory.parent.parent.rmdir()

    def unarchived(self) -> dict[Path, int]:
        """Return the rounds' files that are still on disk, each with its round's number."""
        return dict(sorted((Path(entry), number) for entry, number, _ in self._round_files()))

    def _round_files(self) -> Iterator[tuple[os.DirEntry[str], int, str]]:
        for entry in list(os.scandir(self.directory)) if self.directory.is_dir() else ():
            if match := re.fullmatch(r"round_(\d+)_(\w+\.\w+)", entry.name):
                yield entry, int(match[1]), match[2]


def create_ignored_directory(directory: Path) -> None:
    """Create a directory that ignores itself, so that the project's .gitignore need not change."""
    marker = directory / ".gitignore"
    if not (marker.exists() and marker.stat().st_size):  # a full disk leaves it empty
        directory.mkdir(parents=True, exist_ok=True)
        marker.write_text("*\n")


def _checksum(text: str) -> int:
    return zlib.crc32(text.strip().encode())
