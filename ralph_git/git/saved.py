"""Saving what is about to be overwritten or removed: as a commit, or else as files."""

import shlex
import shutil
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from ralph_git.git import commits, refs
from ralph_git.git.repo import Repo

PREFIX = "refs/ralph/saved/"
_MAX_NAMED = 8  # paths in a command


def save_tree(repo: Repo, owner: str, tree: str, description: str) -> str:
    """Commit a tree under refs/ralph/saved/OWNER/, where gc cannot prune it."""
    name, message = f"{PREFIX}{owner}/{tree[:12]}", f"ralph saved {description}\n"
    return refs.ensure(repo, name, lambda: commits.write(repo, tree, [repo.head], message))


def save_commit(repo: Repo, owner: str, commit: str) -> None:
    refs.ensure(repo, f"{PREFIX}{owner}/{commit[:12]}", lambda: commit)


def save_files(repo: Repo, owner: str, files: Mapping[str, Path]) -> Path:
    """Move files to their paths in a new directory, and return it. They may be large or secret."""
    saved = new_directory(repo, owner)
    for path, file in files.items():
        (saved / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, saved / path)
    return saved


def new_directory(repo: Repo, owner: str) -> Path:
    (parent := directory(repo, owner)).mkdir(parents=True, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))


def command_to_show(commit: str, paths: Iterable[str]) -> str:
    """Return the command that prints one saved file, or the diff of several."""
    id, paths = commit[:10], list(paths)
    if not 0 < len(paths) <= _MAX_NAMED or not all(map(str.isprintable, paths)):
        return f"git show {id}"
    if len(paths) == 1:
        return f"git show {id}:{shlex.quote(paths[0])}"
    return shlex.join(["git", "show", id, "--", *(f":/{path}" for path in paths)])


def directory(repo: Repo, owner: str) -> Path:
    return repo.common_dir / "ralph" / "saved" / owner


def name_for_stash(commit: str) -> str:
    """Shorten an id, unless that leaves only digits, which `git stash` takes for stash@{N}."""
    return commit if commit[:10].isdigit() else commit[:10]
