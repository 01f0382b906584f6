"""Reading refs, and moving them by compare-and-swap."""

import time
from collections.abc import Callable
from pathlib import Path

from ralph_git.errors import StorageError
from ralph_git.history.locks import holding
from ralph_git.history.repo import Repo

_STALE_AFTER = 3.0  # seconds; git holds a ref's lock file for milliseconds


def target(repo: Repo, name: str) -> str | None:
    ref = repo.store.references.get(name)
    return str(ref.target) if ref else None


def under(repo: Repo, prefix: str) -> dict[str, str]:
    """The refs below a prefix, by the rest of their names."""
    lines = repo.git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
    return {name.removeprefix(prefix): id for name, id in map(str.split, lines)}


def of_branch(branch: str) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def update(repo: Repo, name: str, change: Callable[[str | None], str], why: str) -> str:
    """Point a ref at change(its present target). Other runs wait meanwhile, so none is lost."""
    with holding(repo.shared("refs.lock")):
        ref = repo.store.references.get(name)
        new = change(str(ref.target) if ref else None)
        _outwait(repo, name)
        if ref:
            ref.set_target(new, f"ralph: {why}")  # libgit2 fails if it has moved since the read
        else:
            repo.store.create_reference_direct(name, new, False, f"ralph: {why}")
        return new


def move(repo: Repo, name: str, old: str | None, new: str, why: str) -> None:
    def swap(present: str | None) -> str:
        if present != old:
            raise StorageError(f"{name} was moved by another program while ralph wrote to it.")
        return new

    update(repo, name, swap, why)


def ensure(repo: Repo, name: str, make: Callable[[], str]) -> str:
    return target(repo, name) or update(repo, name, lambda present: present or make(), "create")


def delete(repo: Repo, name: str) -> None:
    with holding(repo.shared("refs.lock")):
        if name in repo.store.references:
            _outwait(repo, name)
            outwait(repo.common_dir / "packed-refs.lock")
            repo.store.references.delete(name)


def point_head(repo: Repo, branch: str, commit: str) -> None:
    """Put HEAD on a branch, or with none, detach it at the commit. No file changes."""
    _outwait(repo, "HEAD")
    repo.store.set_head(of_branch(branch) if branch else repo.commit(commit).id)


def _outwait(repo: Repo, name: str) -> None:
    """A kill in mid-write leaves a lock file that would block the ref for ever."""
    lock = (repo.git_dir if name == "HEAD" else repo.common_dir) / f"{name}.lock"
    outwait(lock)


def outwait(lock: Path) -> None:
    deadline = time.monotonic() + _STALE_AFTER
    while lock.exists():
        if time.monotonic() > deadline:
            lock.unlink(missing_ok=True)
        time.sleep(0.02)
