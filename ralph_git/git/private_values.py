"""A project's own secrets: those in its .env files, its remotes' URLs and ralph's environment."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from urllib.parse import quote

from ralph_git.git import excludes, secret_values, trees
from ralph_git.git.command import git, split_paths
from ralph_git.git.repo import Repo
from ralph_git.git.secrets import ENV_FILE, SCANNED_BYTES, Secrets, is_credential_store
from ralph_git.text import is_listed

_ENV_FILE = re.compile(rf"(?i)(^|/)({ENV_FILE})$")
_RAILS_FILE = re.compile(r"(^|/)config/(master\.key|database\.yml|secrets\.yml)$")
_SETTINGS_FILE = re.compile(
    r"(?i)(config|settings|secrets?|credentials|local(?![ei])|override)[^/]*"
    r"\.((?P<code>py|[cm]?[jt]s|php|rb|exs)|ya?ml|json|toml|ini|cfg|conf|properties)$"
)
# A line that is commented out may hold a live secret, and some loaders read `NAME: value`.
_ASSIGNMENT = re.compile(r"(?m)^[# \t]*((?:export )?\w+)(?: ?=|: )")

_MAX_SETTINGS = 20  # files
_DEFAULT = re.compile(r"\$\{\w+:?-([^{}]+)\}")  # as in ${NAME:-default}


class ProjectSecrets(Secrets):
    """A value that `tree` has is no secret, such as a password that is the project's name."""

    def __init__(self, repo: Repo, tree: str = "", files: Iterable[str] | None = None) -> None:
        super().__init__({}, cache(partial(trees.has_text, repo, tree or repo.empty_tree)))
        self.private: dict[str, str] = {}  # values that may be committed, but are not passed on
        self._files = [repo.home / path for path in (env_files(repo) if files is None else files)]
        self._texts: dict[Path, str] = {}
        self.add("secret", secret_values.in_text(_read(repo.common_dir / "config")))
        for name, value in os.environ.items():
            if secret_values.has_secret_name(name):
                self.add(name, secret_values.in_variable(name, value))
        self.refresh()

    def watch_copies(self, checkout: Path, top: Path) -> None:
        """Also read the copies that a private work tree was lent, which an agent may add to."""
        self._files += [
            top / f.relative_to(checkout) for f in self._files if f.is_relative_to(checkout)
        ]

    def refresh(self) -> None:
        """Add what the files have gained. What they have lost is a secret still."""
        for file in self._files:
            text = _read(file)
            if text == self._texts.get(file):
                continue
            self._texts[file] = text
            if settings := _as_settings(file):
                for name, value in secret_values.in_settings(text, bool(settings["code"])):
                    self.add(name, [value])
                continue
            if file.name == "master.key":
                text = f"RAILS_MASTER_KEY={text}"
            for name, value in _variables(text):
                self.add(name, secret_values.in_variable(name, value))
                if secret_values.is_private(name, value):
                    self.private[value] = name

    def add(self, name: str, values: Iterable[str]) -> None:
        """Add values, also as JSON and a URL would write them."""
        for value in values:
            escaped = json.dumps(value)[1:-1], quote(value, safe="", errors="replace")
            self.values |= dict.fromkeys((value, *escaped), name)


def env_files(repo: Repo) -> list[str]:
    """List the untracked .env files and their like, also right inside an untracked folder."""
    top = repo.home
    untracked = split_paths(git(top, "ls-files", "-z", "--others", "--directory"))
    folders = [p for p in untracked if p.endswith("/") and not excludes.is_never_committed(p)]
    inside = [folder + file.name for folder in folders for file in (top / folder).glob("*env*")]
    found = filter(_ENV_FILE.search, (*untracked, *inside))
    paths = [*filter(is_credential_store, found), *filter(_RAILS_FILE.search, untracked)]
    settings = (path for path in untracked if _as_settings(Path(path)))
    paths += islice(filter(partial(excludes.is_ignored, top), settings), _MAX_SETTINGS)
    # cookiecutter-django has one file for each service, as in .envs/.production/.postgres.
    in_envs = (str(file.relative_to(top)) for file in top.glob(".envs/*/*"))
    paths += (path for path in in_envs if is_listed(path, untracked))
    return [path for path in paths if (top / path).is_file()]


def holds_settings(path: str) -> bool:
    """Return whether a file is of a kind in which `ProjectSecrets` looks for secrets."""
    return any(kind.search(path) for kind in (_ENV_FILE, _RAILS_FILE, _SETTINGS_FILE))


def _as_settings(file: Path) -> re.Match[str] | None:
    is_env = _ENV_FILE.search(file.name) or _RAILS_FILE.search(file.as_posix())
    return None if is_env else _SETTINGS_FILE.search(file.name)


def _read(file: Path) -> str:
    with suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(SCANNED_BYTES).replace("\0", "")  # as PowerShell's UTF-16 has
    return ""


def _variables(text: str) -> Iterator[tuple[str, str]]:
    from dotenv.parser import parse_stream  # unlike dotenv_values, it logs nothing

    # Both, since a comment's stray quote would hide the lines below it.
    versions = (text, _ASSIGNMENT.sub(r"\1=", text))
    for binding in chain.from_iterable(map(parse_stream, map(io.StringIO, versions))):
        if binding.key and binding.value:
            value = _DEFAULT.sub(r"\1", binding.value.strip().strip("`"))
            yield binding.key, value.replace("\\$", "$")
