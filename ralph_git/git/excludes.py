"""The rules by which files stay out of commits. docs/history.md states them."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

from ralph_git.errors import StorageError
from ralph_git.git import secrets
from ralph_git.git.command import git

MAX_NEW_FILE_BYTES = 50_000_000
EXTENSION_MODULES = (".so", ".node")  # compiled, and then loaded like source

_CACHE = re.compile(
    r"(^|/)(__pycache__|\.hypothesis|\.(pytest|mypy|ruff)_cache)(/|$)"
    r"|(^|/)(\.turbo|\.parcel-cache)(/|$)|(^|/)(\.DS_Store|\.coverage|\.eslintcache)$"
)
_NEVER_COMMITTED = re.compile(
    r"(^|/)(node_modules|\.venv|\.tox|\.nox|\.gradle|\.ralph|[^/]+\.egg-info)(/|$)"
    r"|(^|/)([^/]+\.pyc|\.[^/]+\.sw[op])$"
)
# An agent that runs the checks itself rewrites these, which does not make them its work.
_BUILD_OUTPUT = re.compile(
    r"(^|/)(target|build|dist|out|coverage|htmlcov|reports?|test-results)(/|$)"
    r"|(^|/)\.(next|nuxt|svelte-kit)(/|$)"
    r"|\.(xml|log|out|tmp|o|tsbuildinfo)$|(^|/)(coverage|lcov)\.\w+$"
)
_BUILT_CODE = re.compile(
    r"(^|/)(dist|build|lib|out|obj|bin|target|\.next|\.output|cmake-build-[^/]+)$"
)


def is_cache(path: str) -> bool:
    """Return whether a tool makes this path again when it is missing."""
    return bool(_CACHE.search(path))


def is_never_committed(path: str) -> bool:
    """Return whether a new file is left out without a warning: caches, dependencies and such."""
    return is_cache(path) or bool(_NEVER_COMMITTED.search(path))


def is_built_code(directory: str) -> bool:
    """Return whether a directory that git ignores is likely to hold the project's code, built."""
    return bool(_BUILT_CODE.search(directory))


def is_build_output(path: str) -> bool:
    return bool(_BUILD_OUTPUT.search(path))


def new_file_reason(top: Path, path: str) -> str:
    """Return why a new file must not be committed whatever it holds, or an empty string."""
    if (size := _size_if_regular(file := top / path)) is None:
        return ""
    if size > MAX_NEW_FILE_BYTES:
        return "is over 50 MB"
    if secrets.holds_credentials(path, scanned_part(top, path)):
        return "looks like a secret"
    return "" if os.access(file, os.R_OK) else "cannot be read"


def scanned_part(top: Path, path: str) -> bytes:
    """Return as much of a file as is searched for secrets."""
    if _size_if_regular(file := top / path):
        with suppress(OSError), file.open("rb") as stream:
            return stream.read(secrets.SCANNED_BYTES)
    return b""


def is_gitignore(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def is_ignored(top: Path, path: str) -> bool:
    """Return whether git ignores an untracked path of a checkout, which need not exist."""
    with suppress(StorageError):  # it fails if it finds nothing
        return bool(git(top, "--no-literal-pathspecs", "check-ignore", "--", f"./{path}"))
    return False


def _size_if_regular(file: Path) -> int | None:
    with suppress(OSError):
        return status.st_size if stat.S_ISREG((status := file.lstat()).st_mode) else None
    return None
