"""Telling the commits that ralph wrote from others with its trailers: amended or squashed ones."""

from collections.abc import Iterator

from ralph_git.git import commits
from ralph_git.git.repo import Commit, Repo
from ralph_git.history import runs
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.journal import Job, Rollback, Round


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
            written = map(self._repo.commit, _written_commits(self._repo, name))
            self._by_message[name] = {commit.message.strip(): commit.id for commit in written}
        return self._by_message[name]


def _written_commits(repo: Repo, name: str) -> Iterator[str]:
    """Yield the commits of a run's start, rounds, merges and reverts."""
    for position, entry in enumerate(runs.entries(repo, name) if runs.exists(repo, name) else ()):
        if position == 0 or isinstance(entry, Round):
            yield entry.commit
        elif isinstance(entry, Job):
            yield from filter(None, (entry.tip, entry.merge))
        elif isinstance(entry, Rollback) and not entry.undo:
            commit = repo.commit(entry.after.head)
            trailers = parse_trailers(commit.message)
            if trailers and trailers.reverts and commit.parents == (entry.before.head,):
                yield commit.id
