"""Linked work trees. Those that ralph adds lie outside the user's checkout."""

import hashlib
import os
from contextlib import AbstractContextManager
from pathlib import Path

from ralph_git.git import refs
from ralph_git.git.command import git, git_text
from ralph_git.git.locks import lock
from ralph_git.git.repo import Repo, open_repo


def state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "ralph-git"


def add(repo: Repo, name: str, branch: str, base: str | None = None) -> Repo:
    """Add a work tree for a branch. With `base`, the branch is created there."""
    project = hashlib.sha256(os.fsencode(repo.common_dir)).hexdigest()[:8]
    path = state_directory() / "worktrees" / f"{repo.home.name}-{project}" / name
    options = ["--no-track", "-b", branch] if base else []
    with _locked(repo):
        options += [] if path.exists() else ["--force"]  # git may still list a deleted one
        git(repo.top, "worktree", "add", "--quiet", *options, str(path), base or branch)
    added = open_repo(path)
    added.private_file("home").write_bytes(os.fsencode(repo.home))
    return added


def remove(repo: Repo, path: Path | None, branch: str = "") -> None:
    if path:
        with _locked(repo):
            git(repo.top, "worktree", "remove", "--force", "--force", str(path))
    if branch:
        refs.delete(repo, refs.of_branch(branch))


def paths(repo: Repo) -> list[Path]:
    return [Path(entry["worktree"]) for entry in _list(repo) if "worktree" in entry]


def paths_by_branch(repo: Repo) -> dict[str, Path]:
    return {
        entry["branch"].removeprefix("refs/heads/"): Path(entry["worktree"])
        for entry in _list(repo)
        if "branch" in entry and "prunable" not in entry
    }


def _list(repo: Repo) -> list[dict[str, str]]:
    with _locked(repo):
        blocks = git_text(repo.top, "worktree", "list", "--porcelain").split("\n\n")
    return [dict(line.partition(" ")[::2] for line in block.splitlines()) for block in blocks]


def _locked(repo: Repo) -> AbstractContextManager[None]:
    """Lock out other runs: git fails if it reads a work tree's half-written record."""
    return lock(repo.shared_file("worktrees.lock"))
