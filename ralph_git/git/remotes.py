"""Fetching from remotes and pushing to them."""

from collections.abc import Iterable

from ralph_git.errors import RalphError, StorageError
from ralph_git.git.command import git, git_with_hooks
from ralph_git.git.repo import Repo

_FETCH_TIMEOUT = 300.0  # seconds


def names(repo: Repo) -> list[str]:
    return list(map(str, repo.libgit2.remotes.names()))


def fetch_branch(repo: Repo, remote: str, branch: str) -> None:
    """Update a remote-tracking branch, without hooks or prompts."""
    refspecs = [] if branch == "HEAD" else [f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"]
    git(repo.top, "fetch", "--quiet", remote, *refspecs, timeout=_FETCH_TIMEOUT)


def fetch(repo: Repo, remote: str, refspecs: Iterable[str]) -> None:
    _transfer(repo, "fetch", "--quiet", "--no-tags", "--prune", remote, *refspecs)


def push(repo: Repo, remote: str, refspecs: Iterable[str]) -> None:
    _transfer(repo, "push", "--quiet", "--no-follow-tags", remote, *refspecs)


def _transfer(repo: Repo, *arguments: str) -> None:
    try:
        git_with_hooks(repo.top, *arguments)
    except StorageError as error:
        raise RalphError(str(error), "Check that plain git can reach the remote.") from None
