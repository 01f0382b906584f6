"""Fetching from remotes and pushing to them."""

from collections.abc import Iterable

from ralph_git.errors import RalphError, StorageError
from ralph_git.git.command import git, git_text, git_with_hooks
from ralph_git.git.repo import Repo

_FETCH_TIMEOUT = 300.0  # seconds


def names(repo: Repo) -> list[str]:
    return git_text(repo.top, "remote").split()


def fetch_branch(repo: Repo, remote: str, branch: str) -> None:
    """Update a remote-tracking branch, without hooks or prompts."""
    refspecs = [] if branch == "HEAD" else [f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"]
    git(repo.top, "fetch", "--quiet", remote, *refspecs, timeout=_FETCH_TIMEOUT)


def fetch_missing_objects(repo: Repo, ids: Iterable[str]) -> None:
    """Download the objects that a partial clone lacks, in one request."""
    if missing := [id for id in ids if not repo.has_object(id)]:
        # Of the commands that read objects, pack-objects asks for all the missing ones at once.
        git(repo.top, "pack-objects", "--quiet", "--stdout", input="\n".join(missing).encode())


def fetch(repo: Repo, remote: str, refspecs: Iterable[str]) -> None:
    _transfer(repo, "fetch", "--quiet", "--no-tags", "--prune", remote, *refspecs)


def push(repo: Repo, remote: str, refspecs: Iterable[str]) -> None:
    _transfer(repo, "push", "--quiet", "--no-follow-tags", remote, *refspecs)


def _transfer(repo: Repo, *arguments: str) -> None:
    try:
        git_with_hooks(repo.top, *arguments)
    except StorageError as error:
        raise RalphError(str(error), "Check that plain git can reach the remote.") from None
