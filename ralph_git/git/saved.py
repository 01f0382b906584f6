"""Saving what is about to be overwritten or removed: as a commit, or else as files."""

import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from ralph_git.git import commits, refs
from ralph_git.git.repo import Repo

PREFIX = "refs/ralph/saved/"


def save_tree(repo: Repo, owner: str, tree: str, description: str) -> str:
    """Commit a tree under refs/ralph/saved/OWNER/, where gc cannot prune it."""
    name, message = f"{PREFIX}{owner}/{tree[:12]}", f"ralph saved {description}\n"
    return refs.ensure(repo, name, lambda: commits.write(repo, tree, [repo.head], message))


def save_commit(repo: Repo, owner: str, commit: str) -> None:
    refs.ensure(repo, f"{PREFIX}{owner}/{commit[:12]}", lambda: commit)


def save_files(repo: Repo, owner: str, files: Mapping[str, Path]) -> Path:
    """Move files to their paths in a new directory, and return it. They may be large or secret."""
    (parent := directory(repo, owner)).mkdir(parents=True, exist_ok=True)
    saved = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=parent))
    for path, file in files.items():
        (saved / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(file, saved / path)
    return saved


def directory(repo: Repo, owner: str) -> Path:
    return repo.common_dir / "ralph" / "saved" / owner
