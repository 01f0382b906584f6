"""Finding a run's rounds on its branch, after anything that may have moved it."""

from ralph_git.history import commits, journal, runs
from ralph_git.history.repo import Repo
from ralph_git.rounds import Sync
from ralph_git.run import Run


def sync(repo: Repo, run: Run) -> Run:
    """Record which rounds HEAD no longer has, and which a rebase gave new commits."""
    found, reverted = _survey(repo, run)
    dropped = tuple(r.number for r in run.rounds if r.number not in found or r.number in reverted)
    rewritten = {
        number: commit
        for number, commit in found.items()
        if number < run.next_number and commit != run.commit_of(number)
    }
    if not (rewritten or run.unfinished or set(dropped) != run.dropped):
        return run
    entry = Sync(dropped=dropped, rewritten=rewritten)
    return run.after(journal.append(repo, runs.PREFIX + run.name, entry, rewritten.values()))


def last_own_tree(repo: Repo, run: Run) -> str:
    """The files as the loop last left them on this branch. What differs since is a person's."""
    for id, mark in _marked(repo, run):
        if mark.run == run.name:
            return repo.tree_of(id)
    return repo.tree_of(run.tip)  # a squash has taken the rounds' place


def _survey(repo: Repo, run: Run) -> tuple[dict[int, str], set[int]]:
    own = [(id, mark) for id, mark in _marked(repo, run) if mark.run == run.name]
    found = {mark.round: id for id, mark in own if mark.round is not None}
    return found, {mark.reverts for _, mark in own if mark.reverts}


def _marked(repo: Repo, run: Run) -> list[tuple[str, commits.Mark]]:
    before = map(str, repo.commit(run.first.commit).parent_ids)
    since = repo.commits(repo.head, *before) if repo.head else []
    return [(str(commit.id), mark) for commit in since if (mark := commits.mark(commit))]
