"""The private values in a project's .env files and in ralph's own environment.

A .env file has plain settings too, which honest code repeats. docs/secrets.md has the rules.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ralph_git.git import excludes, secrets
from ralph_git.git.command import git, split_paths

URL_PASSWORD = re.compile(r"://[^\s/:@]*:(?P<secret>[^\s/]+)@")
SECRET_NAME = (
    r"(?:PASS(?:WORD|WD|PHRASE)?|_PWD?|SECRET|TOKEN|KEY|KEY_BASE|SALT|CREDENTIALS?|_AUTH|_DSN)"
)

_MIN_LENGTH = 6
_MIN_UNNAMED_LENGTH = 12  # of a value whose name does not call it a secret
_ENV_FILE = re.compile(r"(?i)(^|/)(\.envrc|[^/]*\.env|\.env\.[^/]+)$")
_IS_SECRET = re.compile(rf"(?i){SECRET_NAME}(_?\d+)?$|WEBHOOK")
_IS_SETTING = re.compile(
    r"(?i)(^|_)(ENV|ENVIRONMENT|MODE|LEVEL|HOSTS?|ORIGINS?|REGION|MODEL|NAME|TITLE|LANG|LOCALE|TZ"
    r"|TIME_?ZONE|PATH|DIR|FILE|BACKEND|DRIVER|MODULE|VERSION|BRANCH|SHA|COMMIT|OPTIONS|FORMAT)$"
    r"|PUBLIC|PUBLISHABLE"
)
# A word, a local address, or an address with no more than a short path such as /v1.
_PLAIN = re.compile(
    r"[a-z]+|(sqlite|file):.*"
    r"|[\w+]+://(localhost|127\.0\.0\.1)(:\d+)?(/[\w/.-]*)?"
    r"|[\w+]+://[\w.-]+(:\d+)?(/[\w/]{0,7})?"
)
_PLACEHOLDERS = {
    *("password", "passwd", "secret", "changeme", "change-me", "change_me", "example", "default"),
    *("postgres", "mariadb", "mongodb", "rabbitmq", "minioadmin", "localhost", "123456"),
    *("development", "production", "testing", "disabled", "enabled", "required"),
}


def env_files(top: Path) -> list[str]:
    """List the .env files that git does not track, also those right inside an untracked folder."""
    untracked = split_paths(git(top, "ls-files", "-z", "--others", "--directory"))
    folders = [p for p in untracked if p.endswith("/") and not excludes.is_never_committed(p)]
    inside = [folder + file.name for folder in folders for file in (top / folder).glob("*env*")]
    found = filter(_ENV_FILE.search, (*untracked, *inside))
    return [path for path in found if secrets.is_credential_store(path) and (top / path).is_file()]


def read_secrets(top: Path, files: Iterable[str] | None = None) -> secrets.Secrets:
    """Read a checkout's .env files, or only the ones given."""
    files = env_files(top) if files is None else files
    variables = [(name, value) for name, value in os.environ.items() if _IS_SECRET.search(name)]
    variables += (variable for path in files for variable in _variables(top / path))
    values = {part: name for name, value in variables for part in _private_parts(name, value)}
    return secrets.Secrets(values)


def could_be_secret(value: str) -> bool:
    """Return False for a value that ordinary text has too often to be looked for."""
    return len(value) >= _MIN_LENGTH and value.lower() not in _PLACEHOLDERS and value[0] != "$"


def _variables(file: Path) -> Iterator[tuple[str, str]]:
    from dotenv.parser import parse_stream  # unlike dotenv_values, it logs nothing

    with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as stream:
        for binding in parse_stream(io.StringIO(stream.read(secrets.SCANNED_BYTES))):
            if binding.key and binding.value:
                yield binding.key, binding.value.strip()


def _private_parts(name: str, value: str) -> Iterator[str]:
    if passwords := URL_PASSWORD.findall(value):
        yield from filter(could_be_secret, {*passwords, *map(unquote, passwords)})
    elif could_be_secret(value) and _is_private(name, value):
        yield value


def _is_private(name: str, value: str) -> bool:
    if _IS_SETTING.search(name):
        return False
    if _IS_SECRET.search(name):
        return True
    return len(value) >= _MIN_UNNAMED_LENGTH and not _PLAIN.fullmatch(value)
