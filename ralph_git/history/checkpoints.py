"""The tags refs/tags/ralph/RUN/N, which mark a run's checkpoints."""

import re
from functools import partial

from ralph_git.git import commits, refs
from ralph_git.git.repo import Repo
from ralph_git.model.run import Run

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


def latest(run: Run) -> int:
    """Return the round that came to the run's branch last, even if it was dropped since."""
    if not run.jobs:
        return run.last_number
    return max((0, *(r.number for r in run.rounds if not r.unmerged)), key=partial(position, run))


def position(run: Run, number: int) -> tuple[float, int]:
    """Order rounds as they came to the branch. Jobs land in any order."""
    if not (run.jobs and (round := run.round(number))):
        return 0, number
    return run.jobs[round.job].at if round.job else round.at, number


def numbers(repo: Repo, run: str) -> list[int]:
    return sorted(int(name) for name in refs.under(repo, f"{TAGS}{run}/") if name.isdecimal())
