"""Which untracked files stay out of commits. A file that git already tracks never does."""

import json
import os
import re
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from ralph_git.git.repo import Repo
from ralph_git.text import write_atomically

MAX_NEW_FILE_BYTES = 50_000_000

_CACHE = re.compile(
    r"(^|/)(__pycache__|node_modules|\.venv|\.tox|\.nox|\.gradle|\.hypothesis|\.ralph"
    r"|\.(pytest|mypy|ruff)_cache|[^/]+\.egg-info)(/|$)"
    r"|(^|/)(\.DS_Store|\.coverage|[^/]+\.pyc|\.[^/]+\.sw[op])$"
)
_SECRET_NAME = re.compile(
    r"\.envrc|.*\.env|\.env\..+|\.netrc|\.pypirc|\.git-credentials"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.+\.(p12|pfx|ppk|jks|keystore)",
    re.IGNORECASE,
)
_SAMPLE_NAME = re.compile(r"\b(example|sample|template|dist|defaults)\b", re.IGNORECASE)
# At the start of a line, or as in a service account's JSON; code may mention the header.
_PRIVATE_KEY = re.compile(rb'(^|"private_key": ?")-----BEGIN [A-Z0-9 ]*PRIVATE KEY', re.MULTILINE)
# An agent that runs the checks itself rewrites these, which does not make them its work.
_BUILD_OUTPUT = re.compile(
    r"(^|/)(target|build|dist|out|coverage|htmlcov|reports?|test-results)/|\.(xml|log|out|tmp|o)$"
    r"|(^|/)(coverage|lcov)\.\w+$"
)
_ALWAYS = "*"  # in place of a size and mtime: excluded even if it is edited


def is_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def is_build_output(path: str) -> bool:
    return bool(_BUILD_OUTPUT.search(path))


def exclusion_reason(file: Path) -> str:
    """Return why a new file must not be committed, or an empty string if it may be."""
    if not os.path.lexists(file) or not stat.S_ISREG((status := file.lstat()).st_mode):
        return ""
    if status.st_size > MAX_NEW_FILE_BYTES:
        return "is over 50 MB"
    if _SECRET_NAME.fullmatch(file.name) and not _SAMPLE_NAME.search(file.name):
        return "looks like a secret"
    try:
        with file.open("rb") as stream:
            return "holds a private key" if _PRIVATE_KEY.search(stream.read(16_384)) else ""
    except OSError:
        return "cannot be read"


class CheckArtifacts:
    """The files that checks left behind, and the paths that git ignored at the start.

    Each artifact is stored with its size and mtime. Once someone edits it, it counts as work.
    """

    def __init__(self, repo: Repo) -> None:
        self._top = repo.top
        self._file = repo.private_file("litter.json")  # its name in format 1
        stored = json.loads(self._file.read_text()) if self._file.exists() else {}
        self._stats: dict[str, str] = stored.get("stamps", {})
        self._ignored: set[str] = set(stored.get("ignored", ()))

    @property
    def paths(self) -> Collection[str]:
        return self._stats

    def remember_ignored(self, paths: Iterable[str]) -> None:
        """Keep these paths out of commits even if the rule that ignores them is removed."""
        self._save(self._stats, {path.rstrip("/") for path in paths})

    def was_ignored(self, path: str) -> bool:
        return not self._ignored.isdisjoint((path, *parent_directories(path)))

    def update(self, untracked: Collection[str], add_new: bool) -> list[str]:
        """Drop artifacts that were edited or deleted, and return the paths that were added."""
        stats = {}
        for path in untracked:
            known = self._stats.get(path)
            if known == _ALWAYS or self.was_ignored(path):
                stats[path] = _ALWAYS
            elif add_new:
                stats[path] = _ALWAYS if is_build_output(path) else self._stat(path)
            elif known and known == self._stat(path):
                stats[path] = known
        added = sorted(stats.keys() - self._stats.keys())
        self._save(stats, self._ignored)
        return added

    def _stat(self, path: str) -> str:
        try:
            status = (self._top / path).lstat()
        except OSError:
            return "gone"
        return f"{status.st_size} {status.st_mtime_ns}"

    def _save(self, stats: dict[str, str], ignored: set[str]) -> None:
        if (stats, ignored) != (self._stats, self._ignored):
            self._stats, self._ignored = stats, ignored
            stored = {"stamps": stats, "ignored": sorted(ignored)}
            write_atomically(self._file, json.dumps(stored).encode())


def parent_directories(path: str) -> list[str]:
    return [path[:position] for position, char in enumerate(path) if char == "/"]
