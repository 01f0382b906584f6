"""Fetching from remotes and pushing to them."""

import os
from collections.abc import Collection, Iterable

from ralph_git.errors import RalphError, StorageError
from ralph_git.git import refs
from ralph_git.git.command import git, git_interactively, git_text
from ralph_git.git.repo import Repo

_TIMEOUT = 300.0  # seconds


def names(repo: Repo) -> list[str]:
    return git_text(repo.top, "remote").split()


def urls(repo: Repo, remote: str) -> list[str]:
    """Return a remote's URL as it is configured, and as url.*.insteadOf rewrites it."""
    return [repo.config(f"remote.{remote}.url"), git_text(repo.top, "remote", "get-url", remote)]


def push_url(repo: Repo, remote: str) -> str:
    return git_text(repo.top, "remote", "get-url", "--push", remote)


def known_commits(repo: Repo, remote: str) -> set[str]:
    """Return commits that the remote has. For a branch that is ahead of us, the last one seen."""
    listing = _transfer(repo, "ls-remote", "--heads", "--", push_url(repo, remote))
    last_seen, known = refs.under(repo, f"refs/remotes/{remote}/"), set()
    for commit, ref in map(str.split, listing.splitlines()):
        if repo.has_object(commit):
            known.add(commit)
        elif seen := last_seen.get(ref.removeprefix("refs/heads/")):
            known.add(seen)
    return known


def fetch_tips(repo: Repo, remote: str, branches: Collection[str]) -> dict[str, str]:
    """Download these branches from where a push goes, and return their tips. No ref moves."""
    url = push_url(repo, remote)
    wanted = {f"refs/heads/{branch}": branch for branch in branches}
    listing = git(repo.top, "ls-remote", "--", url, *wanted, timeout=_TIMEOUT)
    pairs = map(str.split, os.fsdecode(listing).splitlines())
    tips = {wanted[ref]: commit for commit, ref in pairs if ref in wanted}
    if missing := [commit for commit in tips.values() if not repo.has_object(commit)]:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--")
        git(repo.top, "fetch", *options, url, *missing, timeout=_TIMEOUT)
    return tips


def push_branch(
    repo: Repo, remote: str, commit: str, branch: str, expected: str | None, *, with_hooks: bool
) -> None:
    """Push without prompts. It replaces no commits but those of `expected`, the remote's tip."""
    if not with_hooks and any(repo.common_dir.glob("lfs/objects/*")):  # its hook would do this
        git(repo.top, "lfs", "push", remote, commit, timeout=_TIMEOUT)
    ref, is_forced = f"refs/heads/{branch}", expected and not repo.contains(commit, expected)
    lease = [f"--force-with-lease={ref}:{expected}"] if is_forced else []
    arguments = ("push", "--quiet", "--no-follow-tags", *lease, remote, f"{commit}:{ref}")
    git(repo.top, *arguments, timeout=_TIMEOUT, with_hooks=with_hooks)


def fetch_branch(repo: Repo, remote: str, branch: str) -> None:
    """Update a remote-tracking branch, without hooks or prompts."""
    refspecs = [] if branch == "HEAD" else [f"+refs/heads/{branch}:refs/remotes/{remote}/{branch}"]
    git(repo.top, "fetch", "--quiet", remote, *refspecs, timeout=_TIMEOUT)


def fetch_missing_objects(repo: Repo, ids: Iterable[str]) -> None:
    """Download the objects that a partial clone lacks, in one request."""
    if missing := [id for id in ids if not repo.has_object(id)]:
        # Of the commands that read objects, pack-objects asks for all the missing ones at once.
        git(repo.top, "pack-objects", "--quiet", "--stdout", input="\n".join(missing).encode())


def fetch(repo: Repo, remote: str, refspecs: Iterable[str]) -> None:
    _transfer(repo, "fetch", "--quiet", "--no-tags", "--prune", remote, *refspecs)


def push(repo: Repo, remote: str, refspecs: Iterable[str]) -> None:
    _transfer(repo, "push", "--quiet", "--no-follow-tags", remote, *refspecs)


def _transfer(repo: Repo, *arguments: str) -> str:
    try:
        return git_interactively(repo.top, *arguments)
    except StorageError as error:
        raise RalphError(str(error), "Check that plain git can reach the remote.") from None
