"""Writing commits, signed or not."""

import re
from collections.abc import Iterable
from functools import lru_cache

import pygit2

from ralph_git.errors import StorageError, Warn
from ralph_git.git.command import git, git_text
from ralph_git.git.repo import Repo

_AGENT_SUFFIX = " (ralph agent)"
_SIGNING_TIMEOUT = 20.0  # seconds; so that a passphrase prompt cannot hang the run


def write(repo: Repo, tree: str, parents: Iterable[str | None], message: str) -> str:
    """Write a commit without moving a ref. It runs no hook and needs no key or identity."""
    author, committer = (pygit2.Signature(*identity) for identity in _identities(repo))
    ids = list(dict.fromkeys(filter(None, parents)))
    return repo.written(repo.libgit2.create_commit(None, author, committer, message, tree, ids))


class Signer:
    """Writes commits for a branch, signed if the repository asks for that and signing works."""

    def __init__(self, repo: Repo, warn: Warn) -> None:
        self._repo, self._warn = repo, warn
        self._signing = repo.config("commit.gpgsign", "--type=bool") == "true"

    def write(self, tree: str, parents: Iterable[str | None], message: str) -> str:
        ids = [parent for parent in parents if parent]
        if self._signing:
            try:
                return self._write_signed(tree, ids, message)
            except StorageError as error:
                self._signing = False
                self._warn(f"commits are not signed, since signing failed: {error}")
        return write(self._repo, tree, ids, message)

    def _write_signed(self, tree: str, parents: list[str], message: str) -> str:
        arguments = ["commit-tree", "-S", tree, *(f"-p{parent}" for parent in parents)]
        output = git(self._repo.top, *arguments, input=message.encode(), timeout=_SIGNING_TIMEOUT)
        return output.decode().strip()


def agent_identity(repo: Repo) -> dict[str, str]:
    """Return the variable that marks an agent's commits and reflog entries as its own."""
    return {"GIT_COMMITTER_NAME": _identities(repo)[1][0] + _AGENT_SUFFIX}


def is_agent(committer: str) -> bool:
    return committer.endswith(_AGENT_SUFFIX)


def is_own_name(repo: Repo, committer: str) -> bool:
    """Return whether ralph, or its agent, commits under this name here."""
    return committer.removesuffix(_AGENT_SUFFIX) == _identities(repo)[1][0]


def patch_id(repo: Repo, commit: str) -> str:
    """Return a hash of a commit's changes that a rebase keeps."""
    patch = git(repo.top, "diff-tree", "--patch", "--unified=0", "--full-index", "--root", commit)
    return git(repo.top, "patch-id", "--stable", input=patch).decode().partition(" ")[0]


@lru_cache(maxsize=16)
def _identities(repo: Repo) -> list[tuple[str, str]]:
    return [_identity(repo, role) for role in ("AUTHOR", "COMMITTER")]


def _identity(repo: Repo, role: str) -> tuple[str, str]:
    try:
        match = re.match(r"(.+) <(.+)>", git_text(repo.top, "var", f"GIT_{role}_IDENT"))
    except StorageError:
        match = None
    return (match[1], match[2]) if match else ("ralph", "ralph@localhost")
