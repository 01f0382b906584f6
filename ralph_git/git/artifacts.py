"""Telling the untracked files that checks left behind from work."""

import json
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec
from msgspec import structs

from ralph_git.git import excludes
from ralph_git.git.repo import Repo
from ralph_git.text import write_atomically


class _Stored(msgspec.Struct, frozen=True):
    stamps: dict[str, str] = {}  # each file's size and mtime, as a check left it
    owner: str = ""  # the run whose checks wrote the reports
    reports: frozenset[str] = frozenset()


class CheckArtifacts:
    """A file is an artifact until someone edits it. A report is one for the rest of its run."""

    def __init__(self, repo: Repo) -> None:
        self._top = repo.top
        self._file = repo.private_file("litter.json")  # its name in format 1
        self._stored = _Stored()
        with suppress(FileNotFoundError):
            self._stored = msgspec.convert(json.loads(self._file.read_bytes()), _Stored)
        present = ((path, old, self._stamp(path)) for path, old in self._stored.stamps.items())
        # Format 1 has "*" in place of some stamps.
        stamps = {path: now if old == "*" else old for path, old, now in present if now}
        self._save(structs.replace(self._stored, stamps=stamps))

    @property
    def paths(self) -> list[str]:
        return sorted(self._stored.stamps)

    @property
    def is_empty(self) -> bool:
        return not (self._stored.stamps or self._stored.reports)

    def has(self, path: str, owner: str) -> bool:
        if owner == self._stored.owner and path in self._stored.reports:
            return True
        return path in self._stored.stamps and self._stored.stamps[path] == self._stamp(path)

    def add(self, paths: Collection[str], owner: str) -> list[str]:
        """Record these files as they are now, and return those that were not known."""
        stored, stamps = self._stored, {path: self._stamp(path) for path in paths}
        written = (path for path in paths if stamps[path] != stored.stamps.get(path))
        reports = stored.reports if owner == stored.owner else frozenset()
        reports = reports.union(filter(excludes.is_build_output, written))
        self._save(_Stored(stored.stamps | stamps, owner, reports))
        return sorted(stamps.keys() - stored.stamps.keys())

    def keep_only(self, paths: Iterable[str]) -> None:
        kept = {path: self._stored.stamps[path] for path in paths if path in self._stored.stamps}
        self._save(structs.replace(self._stored, stamps=kept))

    def _stamp(self, path: str) -> str:
        with suppress(OSError):
            status = (self._top / path).lstat()
            return f"{status.st_size} {status.st_mtime_ns}"
        return ""

    def _save(self, stored: _Stored) -> None:
        if stored != self._stored and (stored.stamps or self._stored.stamps):
            # Unlike msgspec, json can write a name that is not UTF-8.
            write_atomically(self._file, json.dumps(msgspec.to_builtins(stored)).encode())
        self._stored = stored
