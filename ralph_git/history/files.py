"""A run's files under .ralph/: prompts, transcripts, and copies of the notes for people to edit."""

import re
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ralph_git.text import plain, read_text

PROMPT, SYSTEM, OUTPUT, MESSAGE = "prompt.md", "system.md", "output.log", "message.md"
CHECKS, REFLECTION, DECISION = "check.log", "reflection.md", "decision.md"

# The checksum tells an edit of the file from an edit of the note, which leaves the file behind.
_STAMP = "<!-- Edit freely: the next round uses what stands here. {:08x} -->\n"
_ANY_STAMP = re.compile(r"<!-- Edit freely: [^>]* ([0-9a-f]{8}) -->\n?")


@dataclass(frozen=True)
class RunFiles:
    home: Path
    run: str

    @property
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
        path.write_text(text, encoding="utf-8", errors="replace")
        return path

    def attach(self, name: str, text: str) -> None:
        make_ignored(self.directory)
        (self.directory / name).write_text(text, encoding="utf-8")

    def offer_for_editing(self, number: int, kind: str, text: str) -> None:
        draft = self.write(number, f"{kind}.tmp", _STAMP.format(_checksum(text)) + text + "\n")
        draft.replace(self.path(number, kind))  # half a file would read as an edit

    def edit_of(self, number: int, kind: str) -> str | None:
        """What the file says now, if a person has changed it."""
        path = self.path(number, kind)
        if not path.is_file():
            return None
        whole = plain(read_text(path))
        text, stamp = _ANY_STAMP.sub("", whole).strip(), _ANY_STAMP.search(whole)
        return None if stamp and int(stamp[1], 16) == _checksum(text) else text

    def remove(self) -> None:
        """And the directories above, as far as that leaves them empty."""
        for directory in (self.directory, self.archives):
            shutil.rmtree(directory, ignore_errors=True)
            with suppress(OSError):
                directory.parent.rmdir()
                directory.parent.parent.rmdir()

    def loose(self) -> dict[Path, int]:
        """The rounds' files that are not archived away, each with its round."""
        found = (
            (p, re.fullmatch(r"round_(\d+)_\w+\.\w+", p.name)) for p in self.directory.glob("*")
        )
        return {path: int(match[1]) for path, match in sorted(found) if match}


def make_ignored(directory: Path) -> None:
    """Git overlooks the directory by itself, so the project's .gitignore need not change."""
    marker = directory / ".gitignore"
    if not marker.exists():
        directory.mkdir(parents=True, exist_ok=True)
        marker.write_text("*\n")


def _checksum(text: str) -> int:
    return zlib.crc32(text.strip().encode())
