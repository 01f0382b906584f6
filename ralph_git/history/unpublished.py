"""Looking at the commits that a push would be the first to publish."""

from collections.abc import Iterable

from ralph_git.errors import RalphError
from ralph_git.git import commits
from ralph_git.git.leaks import leak_in
from ralph_git.git.private_values import ProjectSecrets, env_files
from ralph_git.git.repo import Commit, Repo
from ralph_git.history.outgoing import given_to
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.run import Run
from ralph_git.text import is_listed, join_names, one_line


def refuse_leaks(repo: Repo, run: Run, candidates: Iterable[Commit]) -> None:
    if leak := first_leak(repo, run, candidates):
        raise RalphError(
            f"nothing was pushed, because of {leak}.",
            f"Have that taken out (ralph run --resume --run {run.name}), and then push one commit "
            f"in place of the rounds: ralph squash --run {run.name}",
        )


def first_leak(repo: Repo, run: Run, candidates: Iterable[Commit]) -> str:
    """Describe a run's commit with a secret, as an agent's own commit or an old run's may have."""
    secrets, ignored = secrets_of(repo, run), set(run.local_files.ignored)
    for commit in reversed(_made_by(run, candidates)):
        if leak := leak_in(repo, secrets, ignored, commit):
            return f"commit {commit.id[:10]} of {run.name}: {leak}"
    return ""


def secrets_of(repo: Repo, run: Run) -> ProjectSecrets:
    files, ignored = env_files(repo), set(run.local_files.ignored)
    if run.is_in_checkout:  # a .env that the agent made has its own defaults
        files = [path for path in files if is_listed(path, ignored)]
    secrets = ProjectSecrets(repo, files=files)
    secrets.add("secret", given_to(run))
    return secrets


def _made_by(run: Run, candidates: Iterable[Commit]) -> list[Commit]:
    """Select the commits that this run, or its agent, has made."""
    recorded = {id for round in run.rounds for id in (*round.agent_commits, round.attempt)}

    def is_own(commit: Commit) -> bool:
        if trailers := parse_trailers(commit.message):
            return trailers.run == run.name
        return commit.id in recorded or commits.is_agent(commit.committer)

    return list(filter(is_own, candidates))


def describe(some: Iterable[Commit]) -> str:
    return join_names((f'{commit.id[:7]} "{one_line(commit.subject, 50)}"' for commit in some), 3)
