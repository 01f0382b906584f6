"""Temporary refs that keep trees and commits from `git gc` until they are recorded."""

from collections.abc import Callable
from itertools import count, takewhile

from ralph_git.git import refs
from ralph_git.git.repo import Repo


class Pins:
    """The refs refs/ralph/pins/OWNER/N. They belong to whoever has locked that workspace."""

    def __init__(self, repo: Repo, owner: str) -> None:
        self._repo, self.owner, self._prefix = repo, owner, f"refs/ralph/pins/{owner}/"
        self._pinned: set[str] = set()

    def add(self, write: Callable[[], str]) -> str:
        """Write a tree or commit, pin it, and return its id. After a prune, write it again."""

        def attempt() -> str:
            if (id := write()) not in self._pinned:
                refs.update(self._repo, f"{self._prefix}{len(self._pinned)}", lambda _: id, "pin")
                self._pinned.add(id)
            return id

        return self._repo.gc.retry(attempt)

    def release(self) -> None:
        """Delete the refs, also those that a killed process left."""
        self._pinned.clear()
        names = (f"{self._prefix}{number}" for number in count())
        for name in reversed(list(takewhile(self._repo.ref_store.target, names))):
            refs.delete(self._repo, name)
