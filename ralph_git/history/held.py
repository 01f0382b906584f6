"""Which new files are held back from every commit. Files that git already tracks never are."""

import os
import re
import stat
from pathlib import Path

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
# At the start of a line, or as a service account holds it; code that mentions the header is fine.
_PRIVATE_KEY = re.compile(rb'(^|"private_key": ?")-----BEGIN [A-Z0-9 ]*PRIVATE KEY', re.MULTILINE)


def is_cache(path: str) -> bool:
    return bool(_CACHE.search(path))


def objection(file: Path) -> str:
    """Why this file must not be committed, if it must not."""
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
