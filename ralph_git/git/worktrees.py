"""Linked work trees. Those that ralph adds lie outside the user's checkout."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ralph_git.errors import StorageError
from ralph_git.git import disk, refs
from ralph_git.git.command import git, git_text, split_paths
from ralph_git.git.locks import lock
from ralph_git.git.repo import Repo, open_repo


def state_directory() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "ralph-git"


def add(repo: Repo, name: str, branch: str, base: str | None = None) -> Repo:
    """Add a work tree for a branch. With `base`, the branch is created there."""
    options = ["--no-track", "-b", branch] if base else []
    return _add(repo, _directory(repo) / name, options, base or branch)


@contextmanager
def scratch(repo: Repo, commit: str) -> Iterator[Repo]:
    """Yield a temporary work tree at a commit. The caller must have locked `repo`'s work tree."""
    remove_scratch(repo)
    try:
        yield _add(repo, _scratch_path(repo), ["--detach"], commit)
    finally:
        remove_scratch(repo)


def remove_scratch(repo: Repo) -> None:
    """Remove the temporary work tree, which a kill may have left."""
    if (path := _scratch_path(repo)).exists():
        with suppress(StorageError):  # git may never have finished adding it
            remove(repo, path)
        disk.remove(path)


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


def submodules(directory: Path) -> list[tuple[str, str]]:
    """Return the name and path of each entry of .gitmodules."""
    with suppress(StorageError):
        query = ("--file", ".gitmodules", "-z", "--get-regexp", r"^submodule\..*\.path$")
        entries = (entry.partition("\n") for entry in split_paths(git(directory, "config", *query)))
        return [(key[len("submodule.") : -len(".path")], path) for key, _, path in entries]
    return []


def _add(repo: Repo, path: Path, options: list[str], revision: str) -> Repo:
    with _locked(repo):
        force = [] if path.exists() else ["--force", "--force"]  # git may still list a deleted one
        git(repo.top, "worktree", "add", "--quiet", *options, *force, str(path), revision)
    added = open_repo(path)
    added.private_file("home").write_bytes(os.fsencode(repo.home))
    _clone_submodules(path, (repo.top, repo.home))
    return added


def _clone_submodules(directory: Path, sources: Sequence[Path]) -> None:
    """Check out the submodules that one of the source checkouts has, from there."""
    for name, path in submodules(directory):
        inner = [source / path for source in sources if (source / path / ".git").exists()]
        for source in inner:
            config = (f"submodule.{name}.url={source}", "protocol.file.allow=always")
            options = (word for entry in config for word in ("-c", entry))
            with suppress(StorageError):  # that checkout lacks the commit
                git(directory, *options, "submodule", "update", "--quiet", "--checkout", "--", path)
                _clone_submodules(directory / path, inner)
                break


def _directory(repo: Repo) -> Path:
    project = hashlib.sha256(os.fsencode(repo.common_dir)).hexdigest()[:8]
    return state_directory() / "worktrees" / f"{repo.home.name}-{project}"


def _scratch_path(repo: Repo) -> Path:
    return _directory(repo) / f"scratch@{repo.work_tree_id}"  # no run can have this name


def _list(repo: Repo) -> list[dict[str, str]]:
    with _locked(repo):
        blocks = git_text(repo.top, "worktree", "list", "--porcelain").split("\n\n")
    return [dict(line.partition(" ")[::2] for line in block.splitlines()) for block in blocks]


def _locked(repo: Repo) -> AbstractContextManager[int]:
    """Lock out other runs: git fails if it reads a work tree's half-written record."""
    return lock(repo.shared_file("worktrees.lock"))
