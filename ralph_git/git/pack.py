"""Sending a tree to another repository."""

from pathlib import Path

from ralph_git.git import commits, refs
from ralph_git.git.command import git
from ralph_git.git.repo import Repo, create_repo


def pack_tree(repo: Repo, tree: str) -> bytes:
    """Pack a tree's objects. The pack has no commit, and so reveals no history."""
    arguments = ("pack-objects", "--quiet", "--revs", "--stdout")
    return git(repo.top, *arguments, input=f"{tree}\n".encode())


def unpack_tree(directory: Path, pack: bytes, tree: str) -> Repo:
    """Create a repository whose only commit has this tree, and check it out."""
    repo = create_repo(directory)
    git(directory, "config", "commit.gpgsign", "false")
    git(directory, "index-pack", "--stdin", input=pack)
    refs.move(repo, "refs/heads/main", None, commits.write(repo, tree, [], "The task\n"), "task")
    git(directory, "read-tree", "--reset", "-u", tree)
    return repo
