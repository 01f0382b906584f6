"""Reading and writing one ref: with libgit2, which is faster, or else with the git command."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import pygit2

from ralph_git.errors import StorageError
from ralph_git.git.command import git, git_text


class RefStore(Protocol):
    def head_ref(self) -> str:
        """Return the ref that HEAD names, or an empty string if HEAD is detached."""

    def target(self, name: str) -> str | None: ...

    def write(self, name: str, old: str | None, new: str, reason: str) -> None:
        """Point a ref at `new`. Fails if it is not at `old`."""

    def delete(self, name: str) -> None: ...

    def point_head(self, ref: str, commit: str) -> None:
        """Point HEAD at a ref, or at the commit if `ref` is empty."""


@dataclass(frozen=True)
class LibraryRefs:
    libgit2: pygit2.Repository

    def head_ref(self) -> str:
        target = self.libgit2.references["HEAD"].target
        return target if isinstance(target, str) else ""

    def target(self, name: str) -> str | None:
        ref = self.libgit2.references.get(name)
        if ref and isinstance(ref.target, str):
            return self.target(ref.target)
        return str(ref.target) if ref else None

    def write(self, name: str, old: str | None, new: str, reason: str) -> None:
        if old is None:
            self.libgit2.create_reference_direct(name, new, False, reason)
        elif (ref := self.libgit2.references.get(name)) and str(ref.target) == old:
            ref.set_target(new, reason)  # libgit2 fails if it has moved since the read
        else:
            raise StorageError(f"{name} is not at {old}.")

    def delete(self, name: str) -> None:
        self.libgit2.references.delete(name)

    def point_head(self, ref: str, commit: str) -> None:
        self.libgit2.set_head(ref or pygit2.Oid(hex=commit))


@dataclass(frozen=True)
class CommandRefs:
    """For a repository that libgit2 cannot open, such as one with reftable."""

    top: Path

    def head_ref(self) -> str:
        return self._query("symbolic-ref", "--quiet", "HEAD") or ""

    def target(self, name: str) -> str | None:
        return self._query("rev-parse", "--verify", "--quiet", "--end-of-options", name)

    def write(self, name: str, old: str | None, new: str, reason: str) -> None:
        git(self.top, "update-ref", "--no-deref", "-m", reason, name, new, old or "")

    def delete(self, name: str) -> None:
        git(self.top, "update-ref", "--no-deref", "-d", name)

    def point_head(self, ref: str, commit: str) -> None:
        if ref:
            git(self.top, "symbolic-ref", "HEAD", ref)
        else:
            git(self.top, "update-ref", "--no-deref", "HEAD", commit)

    def _query(self, *arguments: str) -> str | None:
        with suppress(StorageError):
            return git_text(self.top, *arguments)
        return None
