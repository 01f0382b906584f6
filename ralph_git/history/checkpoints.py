"""The tags refs/tags/ralph/RUN/N, which mark a run's checkpoints."""

import re

from ralph_git.git import commits, refs
from ralph_git.git.repo import Repo

TAGS = "refs/tags/ralph/"


def tag_name(run: str, number: int) -> str:
    return f"ralph/{run}/{number}"


def parse_tag(text: str) -> tuple[str, int] | None:
    match = re.fullmatch(r"(?:refs/tags/)?ralph/([^/]+)/([0-9]{1,9})", text)
    return (match[1], int(match[2])) if match else None


def tag(repo: Repo, run: str, number: int, commit: str) -> None:
    """Tag an empty child of the commit, so that `git describe --tags` does not pick the tag up."""

    def child() -> str:
        return commits.write(repo, repo.tree_of(commit), [commit], f"ralph checkpoint {number}\n")

    refs.ensure(repo, f"{TAGS}{run}/{number}", child)


def numbers(repo: Repo, run: str) -> list[int]:
    return sorted(int(name) for name in refs.under(repo, f"{TAGS}{run}/") if name.isdecimal())
