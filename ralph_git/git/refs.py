"""Reading refs, and moving them by compare-and-swap."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import pygit2

from ralph_git.errors import StorageError
from ralph_git.git.command import git_text
from ralph_git.git.locks import lock
from ralph_git.git.repo import Repo

_LOCK_TIMEOUT = 3.0  # seconds; git holds a ref's lock file for milliseconds


def target(repo: Repo, name: str) -> str | None:
    ref = repo.libgit2.references.get(name)
    return str(ref.target) if ref else None


def under(repo: Repo, prefix: str) -> dict[str, str]:
    """Return the targets of the refs below a prefix, by the rest of their names."""
    listing = git_text(repo.top, "for-each-ref", "--format=%(refname) %(objectname)", prefix)
    return {name.removeprefix(prefix): id for name, id in map(str.split, listing.splitlines())}


def of_branch(branch: str) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def write_lock(repo: Repo) -> AbstractContextManager[None]:
    """Return the lock that all runs in a repository take to write refs or git's config."""
    return lock(repo.shared_file("refs.lock"))


def update(repo: Repo, name: str, change: Callable[[str | None], str], reason: str) -> str:
    """Point a ref at `change(current target)`, under a lock that all runs share."""
    with write_lock(repo):
        ref = repo.libgit2.references.get(name)
        new = change(str(ref.target) if ref else None)
        _wait_for_ref(repo, name)
        if ref:
            ref.set_target(new, f"ralph: {reason}")  # libgit2 fails if it has moved since the read
        else:
            repo.libgit2.create_reference_direct(name, new, False, f"ralph: {reason}")
        return new


def move(repo: Repo, name: str, old: str | None, new: str, reason: str) -> None:
    def if_unmoved(current: str | None) -> str:
        if current != old:
            raise StorageError(f"{name} was moved by another program while ralph wrote to it.")
        return new

    update(repo, name, if_unmoved, reason)


def ensure(repo: Repo, name: str, make: Callable[[], str]) -> str:
    """Return a ref's target, after pointing it at `make()` if the ref does not exist."""
    return target(repo, name) or update(repo, name, lambda current: current or make(), "create")


def delete(repo: Repo, name: str) -> None:
    with write_lock(repo):
        if name in repo.libgit2.references:
            _wait_for_ref(repo, name)
            wait_for_lock(repo.common_dir / "packed-refs.lock")
            repo.libgit2.references.delete(name)


def point_head(repo: Repo, branch: str, commit: str) -> None:
    """Put HEAD on a branch, or detach it at the commit if there is none. No file changes."""
    _wait_for_ref(repo, "HEAD")
    repo.libgit2.set_head(of_branch(branch) if branch else repo.commit(commit).id)


def is_valid_name(name: str) -> bool:
    return pygit2.reference_is_valid_name(name)


def written_since(repo: Repo, branch: str, timestamp: float) -> bool:
    """Return whether HEAD or the branch was written after this Unix time."""
    loose = (repo.git_dir / "HEAD", repo.common_dir / of_branch(branch))
    files = [file if file.exists() else repo.common_dir / "packed-refs" for file in loose]
    return any(file.exists() and file.stat().st_mtime > timestamp for file in files)


def _wait_for_ref(repo: Repo, name: str) -> None:
    wait_for_lock((repo.git_dir if name == "HEAD" else repo.common_dir) / f"{name}.lock")


def wait_for_lock(file: Path) -> None:
    """Wait for one of git's lock files to go, and delete it as stale after the timeout."""
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while file.exists():
        if time.monotonic() > deadline:
            file.unlink(missing_ok=True)
        time.sleep(0.02)
