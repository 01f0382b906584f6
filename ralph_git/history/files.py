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

from ralph_git.text import plain, read_text

PROMPT, SYSTEM, OUTPUT, MESSAGE = "prompt.md", "system.md", "output.log", "message.md"
CHECKS, REFLECTION, DECISION = "check.log", "reflection.md", "decision.md"
NOTES = (REFLECTION, DECISION)

# The checksum tells an edit of the file from an edit of the note, which leaves the file behind.
_STAMP = "<!-- Edit freely: the next round uses what stands here. {:08x} -->\n"
_ANY_STAMP = re.compile(r"<!-- Edit freely: [^>]* ([0-9a-f]{8}) -->\n?")


@dataclass(frozen=True)
class RunFiles:
    home: Path
    run: str
    _offered: dict[str, int] = field(default_factory=dict)  # when, so as not to read them again

    @cached_property
    def directory(self) -> Path:
        return self.home / ".ralph" / "runs" / self.run

    @property
    def archives(self) -> Path:
        return self.home / ".ralph" / "archive" / self.run

    @property
    def console_log(self) -> Path:
        return self.directory / "console.log"

    def path(self, number: int, kind: str) -> Path:
        return self.directory / f"round_{number}_{kind}"

    def create(self, number: int, kind: str) -> Path:
        """The path, ready to be written: an agent may have deleted the directory at any time."""
        make_ignored(self.directory)
        return self.path(number, kind)

    def write(self, number: int, kind: str, text: str) -> Path:
        path = self.create(number, kind)
        path.write_bytes(text.encode(errors="replace"))
        return path

    def attach(self, name: str, text: str) -> None:
        make_ignored(self.directory)
        (path := self.directory / name).unlink(missing_ok=True)  # truncating it would flush it
        path.write_bytes(text.encode(errors="replace"))

    def offer_for_editing(self, number: int, kind: str, text: str) -> None:
        draft = self.write(number, f"{kind}.tmp", _STAMP.format(_checksum(text)) + text + "\n")
        path = draft.replace(self.path(number, kind))  # half a file would read as an edit
        self._offered[path.name] = path.stat().st_mtime_ns

    def edits(self) -> dict[int, dict[str, str]]:
        """By round and kind: what those files say now that a person has changed."""
        found: dict[int, dict[str, str]] = {}
        for entry, number, kind in self._listing():
            if kind in NOTES and entry.stat().st_mtime_ns != self._offered.get(entry.name):
                whole = plain(read_text(Path(entry)))
                text, stamp = _ANY_STAMP.sub("", whole).strip(), _ANY_STAMP.search(whole)
                if not (stamp and int(stamp[1], 16) == _checksum(text)):
                    found.setdefault(number, {})[kind] = text
        return found

    def remove(self) -> None:
        """And the directories above, as far as that leaves them empty."""
        for directory in (self.directory, self.archives):
            shutil.rmtree(directory, ignore_errors=True)
            with suppress(OSError):
                directory.parent.rmdir()
                directory.parent.parent.rmdir()

    def loose(self) -> dict[Path, int]:
        """The rounds' files that are not archived away, each with its round."""
        return dict(sorted((Path(entry), number) for entry, number, _ in self._listing()))

    def _listing(self) -> Iterator[tuple[os.DirEntry[str], int, str]]:
        for entry in list(os.scandir(self.directory)) if self.directory.is_dir() else ():
            if match := re.fullmatch(r"round_(\d+)_(\w+\.\w+)", entry.name):
                yield entry, int(match[1]), match[2]


def make_ignored(directory: Path) -> None:
    """Git overlooks the directory by itself, so the project's .gitignore need not change."""
    marker = directory / ".gitignore"
    if not marker.exists():
        directory.mkdir(parents=True, exist_ok=True)
        marker.write_text("*\n")


def _checksum(text: str) -> int:
    return zlib.crc32(text.strip().encode())
