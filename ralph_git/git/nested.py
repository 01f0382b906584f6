"""Submodules and other repositories inside the work tree.

They are read with pygit2, which runs no program that their config names. An agent may have written
that config.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pygit2
from pygit2.enums import RepositoryOpenFlag

from ralph_git.git import excludes


def has_commit(directory: Path) -> bool:
    with suppress(pygit2.GitError):
        return not pygit2.Repository(directory, RepositoryOpenFlag.NO_SEARCH).head_is_unborn
    return False


def uncommitted_files(top: Path, repositories: Iterable[str]) -> Iterator[str]:
    for path in repositories:
        with suppress(pygit2.GitError):  # a submodule that is not checked out
            status = pygit2.Repository(top / path, RepositoryOpenFlag.NO_SEARCH).status()
            yield from (f"{path}/{file}" for file in status if not excludes.is_cache(file))
