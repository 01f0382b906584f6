"""Telling a run's commits from a person's, which may have its trailers if amended or squashed."""

from collections.abc import Iterable, Iterator

from ralph_git.git import commits
from ralph_git.git.repo import Commit, Repo
from ralph_git.history import runs
from ralph_git.history.trailers import parse_trailers, run_names
from ralph_git.model.journal import Job, Rollback, Round
from ralph_git.model.run import Run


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


def commits_by_people(repo: Repo, tip: str, *excluded: str) -> list[Commit]:
    """Return the commits up to `tip` that neither ralph nor an agent made."""
    every = list(repo.walk(tip, *excluded))
    rounds = (round for run in runs_of(repo, every) for round in run.rounds)
    by_agents = {id for round in rounds for id in round.agent_commits}
    recorded = RecordedCommits(repo)
    return [commit for commit in every if commit.id not in by_agents and not recorded.has(commit)]


def runs_of(repo: Repo, written: Iterable[Commit]) -> list[Run]:
    """Return the known runs that wrote any of these commits."""
    known = (name for name in run_names(written) if runs.exists(repo, name))
    return [runs.load_without_notes(repo, name) for name in known]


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
