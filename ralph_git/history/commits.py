"""Writing commits, and reading the trailers that mark them as ours."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

import pygit2

from ralph_git.errors import StorageError
from ralph_git.events import Alert, Tell
from ralph_git.history import refs
from ralph_git.history.command import git
from ralph_git.history.repo import Repo

SAVED = "refs/ralph/saved/"
_SIGNING_PATIENCE = 20.0  # seconds; a passphrase prompt that nobody answers


class Mark(NamedTuple):
    """What a commit's trailers say that it is."""

    run: str
    round: int | None
    reverts: int | None
    squashes: str  # the commit whose files it has


def write(repo: Repo, tree: str, parents: Iterable[str | None], message: str) -> str:
    """A commit on no branch. Nothing stands in its way: no hook, no key, no missing identity."""
    author, committer = (pygit2.Signature(*who) for who in _identities(repo))
    ids = list(dict.fromkeys(filter(None, parents)))
    return str(repo.store.create_commit(None, author, committer, message, tree, ids))


class Signer:
    """Writes the commits that go on a branch, signed if the repository asks for that."""

    def __init__(self, repo: Repo, tell: Tell) -> None:
        self._repo, self._tell = repo, tell
        self._signing = repo.config("commit.gpgsign", "--type=bool") == "true"

    def write(self, tree: str, parents: Iterable[str | None], message: str) -> str:
        ids = [parent for parent in parents if parent]
        if self._signing:
            try:
                return self._signed(tree, ids, message)
            except StorageError as error:
                self._signing = False
                self._tell(Alert(f"commits are not signed, since signing failed: {error}"))
        return write(self._repo, tree, ids, message)

    def _signed(self, tree: str, parents: list[str], message: str) -> str:
        arguments = ["commit-tree", "-S", tree, *(f"-p{parent}" for parent in parents)]
        output = git(self._repo.top, *arguments, input=message.encode(), timeout=_SIGNING_PATIENCE)
        return output.decode().strip()


def save(repo: Repo, run: str, tree: str, what: str) -> str:
    """Keep a tree that is about to be overwritten where gc cannot take it."""
    name = f"{SAVED}{run}/{tree[:12]}"
    return refs.ensure(repo, name, lambda: write(repo, tree, [repo.head], f"ralph saved {what}\n"))


def keep(repo: Repo, run: str, commit: str) -> None:
    refs.ensure(repo, f"{SAVED}{run}/{commit[:12]}", lambda: commit)


def message(subject: str, trailers: Mapping[str, object], body: str = "") -> str:
    facts = "".join(f"Ralph-{key}: {value}\n" for key, value in trailers.items() if value != "")
    return "\n\n".join(part for part in (subject, body, facts) if part)


def mark(commit: pygit2.Commit) -> Mark | None:
    return read_mark(commit.raw_message.decode(errors="replace"))


def read_mark(text: str) -> Mark | None:
    """Only the last paragraph counts, and no agent's words ever stand there."""
    _, gap, last = text.strip().rpartition("\n\n")
    trailers = dict(re.findall(r"^Ralph-(\w+): (\S+)$", last, re.MULTILINE))
    if not gap or "Run" not in trailers:
        return None
    numbers = (re.fullmatch("[0-9]{1,9}", trailers.get(key, "")) for key in ("Round", "Revert"))
    round, reverts = (int(number[0]) if number else None for number in numbers)
    squashes = re.fullmatch("[0-9a-f]{40,64}", trailers.get("Squash", ""))
    return Mark(trailers["Run"], round, reverts, squashes[0] if squashes else "")


@cache
def _identities(repo: Repo) -> list[tuple[str, str]]:
    return [_identity(repo, role) for role in ("AUTHOR", "COMMITTER")]


def _identity(repo: Repo, role: str) -> tuple[str, str]:
    try:
        match = re.match(r"(.+) <(.+)>", repo.git("var", f"GIT_{role}_IDENT"))
    except StorageError:
        match = None
    return (match[1], match[2]) if match else ("ralph", "ralph@localhost")
