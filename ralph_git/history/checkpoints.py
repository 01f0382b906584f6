"""Checkpoint tags."""

import re

from ralph_git.history import commits, refs
from ralph_git.history.repo import Repo

TAGS = "refs/tags/ralph/"


def tag_name(run: str, number: int) -> str:
    return f"ralph/{run}/{number}"


def parse_tag(text: str) -> tuple[str, int] | None:
    match = re.fullmatch(r"(?:refs/tags/)?ralph/([^/]+)/([0-9]{1,9})", text)
    return (match[1], int(match[2])) if match else None


def tag(repo: Repo, run: str, number: int, commit: str) -> None:
    """On a child off the branch, where `git describe --tags` and so setuptools-scm never see it."""

    def child() -> str:
        return commits.write(repo, repo.tree_of(commit), [commit], f"ralph checkpoint {number}\n")

    refs.ensure(repo, f"{TAGS}{run}/{number}", child)


def numbers(repo: Repo, run: str) -> list[int]:
    return sorted(int(name) for name in refs.under(repo, f"{TAGS}{run}/") if name.isdecimal())
