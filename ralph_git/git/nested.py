"""Submodules and other repositories inside the work tree.

An agent may have written their config, which can name programs. So git either runs a command there
that starts none, or runs with the outer repository's config.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ralph_git.errors import StorageError
from ralph_git.git import excludes
from ralph_git.git.command import git, git_text, split_paths
from ralph_git.git.repo import Repo

_OFFLINE = {"GIT_ALLOW_PROTOCOL": ""}  # a partial clone would fetch, with its own ssh command


def head(directory: Path) -> str:
    """Return the commit that a repository is at, or an empty string."""
    with suppress(StorageError):
        return _git(directory, "rev-parse", "--verify", "HEAD").decode().strip()
    return ""


def uncommitted_files(repo: Repo, repositories: Iterable[str]) -> Iterator[str]:
    for path in repositories:
        with suppress(StorageError):  # a submodule that is not checked out
            files = sorted(_changed_files(repo, repo.top / path))
            yield from (f"{path}/{file}" for file in files if not excludes.is_never_committed(file))


def _changed_files(outer: Repo, directory: Path) -> set[str]:
    staged = _git(directory, "diff-index", "--cached", "--name-only", "-z", "HEAD")
    new = _git(directory, "ls-files", "-z", "--others", "--exclude-standard")
    git_dir = git_text(directory, "--git-dir=.git", "rev-parse", "--absolute-git-dir")
    variables = {
        "GIT_DIR": str(outer.git_dir),  # comparing a file runs the filters of the config
        "GIT_WORK_TREE": str(directory),
        "GIT_INDEX_FILE": f"{git_dir}/index",
    }
    edited = git(directory, "ls-files", "-z", "--modified", env=variables)
    return set(split_paths(staged + new + edited))


def _git(directory: Path, *arguments: str) -> bytes:
    return git(directory, "--git-dir=.git", "--work-tree=.", *arguments, env=_OFFLINE)
