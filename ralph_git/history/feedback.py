"""What people and reviewers tell the agent, kept in a journal of its own."""

from collections.abc import Iterable
from functools import lru_cache

from ralph_git.history import journal, refs
from ralph_git.history.locks import holding
from ralph_git.history.repo import Repo
from ralph_git.rounds import Feedback

REF = "refs/ralph/feedback"


def every(repo: Repo) -> list[Feedback]:
    return _as_of(repo, refs.target(repo, REF))


@lru_cache(maxsize=1)
def _as_of(repo: Repo, tip: str | None) -> list[Feedback]:
    """A later entry with the same id replaces the earlier one."""
    return list({entry.id: entry for entry in journal.read(repo, tip, Feedback)}.values())


def add(repo: Repo, text: str, run: str = "") -> Feedback:
    with holding(repo.shared("feedback.lock")):
        return journal.append(
            repo, REF, Feedback(id=f"F{len(every(repo)) + 1}", text=text, run=run)
        )


def resolve(repo: Repo, items: Iterable[Feedback], by: str) -> None:
    for item in items:
        journal.append(
            repo, REF, Feedback(id=item.id, text=item.text, run=item.run, resolved_by=by)
        )
