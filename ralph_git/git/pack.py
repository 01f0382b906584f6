"""Sending trees and commits to another repository, which shares no disk with this one."""

from collections.abc import Iterable
from pathlib import Path

from ralph_git.git import commits, refs
from ralph_git.git.command import git
from ralph_git.git.repo import Repo, create_repo, open_repo


def pack(repo: Repo, wanted: Iterable[str], known: Iterable[str] = (), cut_at: str = "") -> bytes:
    """Pack all that `wanted` reaches and `known` does not, without the history before `cut_at`.

    The pack of a tree has no commit, and so reveals no history.
    """
    shallow = [f"--shallow {cut_at}"] if cut_at else []
    lines = [*shallow, *wanted, *(f"^{id}" for id in known)]
    request = "".join(f"{line}\n" for line in lines).encode()
    return git(repo.top, "pack-objects", "--quiet", "--revs", "--stdout", input=request)


def unpack(repo: Repo, data: bytes) -> None:
    if data:
        git(repo.top, "unpack-objects", "-q", input=data)


def unpack_tree(directory: Path, data: bytes, tree: str) -> Repo:
    """Create a repository whose only commit has this tree, and check it out."""
    repo = _create_from(directory, data)
    return _check_out(repo, "main", commits.write(repo, tree, [], "The task\n"))


def unpack_commit(directory: Path, data: bytes, branch: str, commit: str) -> Repo:
    """Create a shallow repository whose history starts at this commit, and check it out."""
    (_create_from(directory, data).git_dir / "shallow").write_text(f"{commit}\n")
    return _check_out(open_repo(directory), branch, commit)


def _create_from(directory: Path, data: bytes) -> Repo:
    repo = create_repo(directory)
    git(directory, "config", "commit.gpgsign", "false")
    git(directory, "index-pack", "--stdin", input=data)
    return repo


def _check_out(repo: Repo, branch: str, commit: str) -> Repo:
    if branch:
        refs.move(repo, refs.of_branch(branch), None, commit, "task")
    refs.point_head(repo, branch, commit)
    git(repo.top, "read-tree", "--reset", "-u", commit)
    return repo
