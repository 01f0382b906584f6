"""Feedback for the agent from people and reviewers, kept in a journal of its own."""

from collections.abc import Iterable
from functools import lru_cache

from ralph_git.git import refs
from ralph_git.git.locks import lock
from ralph_git.git.repo import Repo
from ralph_git.history import journal
from ralph_git.model.journal import Feedback
from ralph_git.model.run import Run

REF = "refs/ralph/feedback"


def load_all(repo: Repo) -> list[Feedback]:
    return _read(repo, refs.target(repo, REF))


def open_for(repo: Repo, run: Run) -> list[Feedback]:
    return run.open_feedback(load_all(repo))


@lru_cache(maxsize=1)
def _read(repo: Repo, tip: str | None) -> list[Feedback]:
    """Read the journal. A later entry replaces an earlier one with the same id."""
    return list({entry.id: entry for entry in journal.read(repo, tip, Feedback)}.values())


def add(repo: Repo, text: str, run: str = "") -> Feedback:
    with lock(repo.shared_file("feedback.lock")):
        item = Feedback(id=f"F{len(load_all(repo)) + 1}", text=text, run=run)
        return journal.append(repo, REF, item)


def resolve(repo: Repo, items: Iterable[Feedback], by: str) -> None:
    for item in items:
        resolved = Feedback(id=item.id, text=item.text, run=item.run, resolved_by=by)
        journal.append(repo, REF, resolved)
