"""What this clone last saw of a run's pull request, so that `ralph status` needs no request."""

from pathlib import Path
from typing import NamedTuple

from ralph_git.git.repo import Repo
from ralph_git.text import read_text, write_atomically


class PullRequestLink(NamedTuple):
    url: str = ""
    commit: str = ""  # that ralph pushed there
    status: str = ""  # open, closed or merged

    def has_merged(self, repo: Repo, commit: str) -> bool:
        """Return whether it was merged with the same files as this commit has."""
        is_merged = self.status == "merged" and self.commit and repo.has_object(self.commit)
        return bool(is_merged) and repo.tree_of(self.commit) == repo.tree_of(commit)


def read_link(repo: Repo, run: str) -> PullRequestLink:
    file = _file(repo, run)
    return PullRequestLink(*read_text(file).split("\n")[:3] if file.is_file() else ())


def write_link(repo: Repo, run: str, link: PullRequestLink) -> None:
    _file(repo, run).parent.mkdir(exist_ok=True)
    write_atomically(_file(repo, run), "\n".join(link).encode(errors="replace"))


def _file(repo: Repo, run: str) -> Path:
    return repo.common_dir / "ralph" / f"pull-request-{run}.txt"
