"""Replacing the user's index together with a ref, so that no commit is made between the two."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ralph_git.git.git_locks import wait_until_gone
from ralph_git.git.repo import Repo

_TIMEOUT = 2.0  # seconds; `git commit` holds the lock for as long as its editor is open
_MARK = b"ralph "


@contextmanager
def replacing_index(repo: Repo, commit: str) -> Iterator[Path]:
    """Hold index.lock. Yield the path of a new index, which is used if HEAD moves to `commit`."""
    lock = _lock_file(repo)
    wait_until_gone([lock], _TIMEOUT)
    with suppress(FileExistsError), lock.open("xb", buffering=0) as file:
        try:
            file.write(_MARK + commit.encode())
        except OSError:  # the disk is full, and without its mark the lock would stay
            lock.unlink()
            raise
    try:
        yield _next_index(repo)
    finally:
        _finish(repo, commit)


def is_held(repo: Repo) -> bool:
    """Return whether `replacing_index` has the lock, and did not give up waiting for it."""
    return bool(_own_lock(repo))


def recover(repo: Repo) -> None:
    """Finish a replacement that was killed, which the lock's content shows."""
    if commit := _own_lock(repo):
        _finish(repo, commit)
    _next_index(repo).unlink(missing_ok=True)


def _finish(repo: Repo, commit: str) -> None:
    with suppress(FileNotFoundError):
        if repo.head == commit:
            _next_index(repo).replace(repo.git_dir / "index")
        else:
            _next_index(repo).unlink()
    if _own_lock(repo):
        _lock_file(repo).unlink()


def _own_lock(repo: Repo) -> str:
    """Return the commit in index.lock if ralph wrote that file, or else an empty string."""
    with suppress(FileNotFoundError), _lock_file(repo).open("rb") as file:
        return file.read(64).decode() if file.read(len(_MARK)) == _MARK else ""
    return ""


def _lock_file(repo: Repo) -> Path:
    return repo.git_dir / "index.lock"


def _next_index(repo: Repo) -> Path:
    return repo.private_file("next-index")
