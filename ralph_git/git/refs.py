"""Reading refs, and moving them by compare-and-swap. No other file writes a ref."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import pygit2

from ralph_git.errors import StorageError
from ralph_git.git.command import git_text
from ralph_git.git.git_locks import write_locked
from ralph_git.git.ref_stores import CommandRefs
from ralph_git.git.repo import Repo


class RefMoved(StorageError):
    """Another program has moved a ref since it was read."""


def target(repo: Repo, name: str) -> str | None:
    return repo.ref_store.target(name)


def under(repo: Repo, prefix: str) -> dict[str, str]:
    """Return the targets of the refs below a prefix, by the rest of their names."""
    listing = git_text(repo.top, "for-each-ref", "--format=%(refname) %(objectname)", prefix)
    return {name.removeprefix(prefix): id for name, id in map(str.split, listing.splitlines())}


def of_branch(branch: str) -> str:
    return f"refs/heads/{branch}" if branch else "HEAD"


def update(repo: Repo, name: str, change: Callable[[str | None], str], reason: str) -> str:
    """Point a ref at `change(current target)`, unless an object that this reaches is missing.

    `change` is called again if the ref moves, or if gc prunes what it wrote.
    """
    store = repo.ref_store

    def write() -> str:
        new = change(old := target(repo, name))
        put_back = partial(store.write, name, new, old or "", "ralph: undo")
        undo = put_back if old else partial(_delete, repo, name)
        repo.gc.write_ref(new, partial(store.write, name, old, new, f"ralph: {reason}"), undo)
        return new

    return write_locked(repo, _lock_files(repo, name), lambda: repo.gc.retry(write))


def move(repo: Repo, name: str, old: str | None, new: str, reason: str) -> None:
    def if_unmoved(current: str | None) -> str:
        if current != old:
            raise RefMoved(f"{name} was moved by another program while ralph wrote to it.")
        return new

    update(repo, name, if_unmoved, reason)


def ensure(repo: Repo, name: str, make: Callable[[], str]) -> str:
    """Return a ref's target, after pointing it at `make()` if the ref does not exist."""
    return target(repo, name) or update(repo, name, lambda current: current or make(), "create")


def delete(repo: Repo, name: str) -> None:
    def write() -> None:
        if target(repo, name):
            _delete(repo, name)

    write_locked(repo, [*_lock_files(repo, name), repo.common_dir / "packed-refs.lock"], write)


def point_head(repo: Repo, branch: str, commit: str) -> None:
    """Put HEAD on a branch, or detach it at the commit if there is none. No file changes."""
    write = partial(repo.ref_store.point_head, branch and of_branch(branch), commit)
    write_locked(repo, _lock_files(repo, "HEAD"), write)


def is_valid_name(name: str) -> bool:
    return pygit2.reference_is_valid_name(name)


def _delete(repo: Repo, name: str) -> None:
    """Leave a packed ref to the git command.

    libgit2 reads packed-refs before it locks it, so beside a `git gc` it can move others back.
    """
    packed = repo.common_dir / "packed-refs"
    is_packed = packed.exists() and f" {name}\n".encode() in packed.read_bytes()
    (CommandRefs(repo.top) if is_packed else repo.ref_store).delete(name)


@lru_cache(maxsize=64)
def _lock_files(repo: Repo, name: str) -> list[Path]:
    directory = repo.git_dir if name == "HEAD" else repo.common_dir
    return [directory / f"{name}.lock", directory / "reftable/tables.list.lock"]
