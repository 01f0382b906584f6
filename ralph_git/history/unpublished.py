"""Looking at the commits that a push would be the first to publish."""

from collections.abc import Iterable

from ralph_git.errors import RalphError
from ralph_git.git import commits
from ralph_git.git.leaks import leak_in
from ralph_git.git.private_values import env_files, read_secrets
from ralph_git.git.repo import Commit, Repo
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.run import Run
from ralph_git.text import is_listed, join_names, one_line


def made_by(run: Run, candidates: Iterable[Commit]) -> list[Commit]:
    """Select the commits that this run, or its agent, has made."""
    recorded = {id for round in run.rounds for id in (*round.agent_commits, round.attempt)}

    def is_own(commit: Commit) -> bool:
        if trailers := parse_trailers(commit.message):
            return trailers.run == run.name
        return commit.id in recorded or commits.is_agent(commit.committer)

    return list(filter(is_own, candidates))


def refuse_leaks(repo: Repo, run: Run, candidates: Iterable[Commit]) -> None:
    """Refuse a run's commit with a secret, as an agent's own commit or an old run's may have."""
    ignored, files = set(run.local_files.ignored), env_files(repo.home)
    if not run.is_worktree_run:  # a .env that the agent made has its own defaults
        files = [path for path in files if is_listed(path, ignored)]
    secrets = read_secrets(repo.home, files)
    for commit in reversed(made_by(run, candidates)):
        if leak := leak_in(repo, secrets, ignored, commit):
            raise RalphError(
                f"nothing was pushed, because of commit {commit.id[:10]} of {run.name}: {leak}.",
                f"Take that out, and push one commit in place of the rounds: "
                f"ralph squash --run {run.name}",
            )


def describe(some: Iterable[Commit]) -> str:
    return join_names((f'{commit.id[:7]} "{one_line(commit.subject, 50)}"' for commit in some), 3)
