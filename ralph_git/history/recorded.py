"""Telling the commits that ralph wrote from others with its trailers: amended or squashed ones."""

from ralph_git.git import commits
from ralph_git.git.repo import Commit, Repo
from ralph_git.history import runs
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.journal import CheckoutState, Rollback, Round, RunEntry, Start


class RecordedCommits:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._by_message: dict[str, dict[str, str]] = {}  # for each run that was read

    def has(self, commit: Commit) -> bool:
        """Return whether a journal has this commit, or one that a rebase has turned into it."""
        if not (trailers := parse_trailers(commit.message)):
            return False
        if not (original := self._of_run(trailers.run).get(commit.message.strip())):
            return False
        patches = (commits.patch_id(self._repo, id) for id in (original, commit.id))
        return commit.id == original or len(set(patches)) == 1

    def _of_run(self, name: str) -> dict[str, str]:
        if name not in self._by_message:
            found = self._by_message[name] = {}
            for entry in runs.entries(self._repo, name) if runs.exists(self._repo, name) else ():
                if id := _commit_of(entry):
                    found.setdefault(self._repo.commit(id).message.strip(), id)
        return self._by_message[name]


def _commit_of(entry: RunEntry) -> str:
    match entry:
        case Start(commit=id) | Round(commit=id) | Rollback(after=CheckoutState(head=id)):
            return id
    return ""
