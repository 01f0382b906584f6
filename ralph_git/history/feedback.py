"""Feedback for the agent from people and reviewers, kept in a journal of its own."""

import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import lru_cache

from msgspec import structs

from ralph_git.git import refs
from ralph_git.git.locks import lock
from ralph_git.git.repo import Repo
from ralph_git.history import journal, runs
from ralph_git.history.branch import as_on_branch
from ralph_git.model.journal import Feedback
from ralph_git.model.run import Run

REF = "refs/ralph/feedback"
_BY_ROUND = re.compile(r"round (\d+) of (\S+)")


def load_all(repo: Repo, current: Run | None = None) -> list[Feedback]:
    """Return every item. One that a round resolved is open again while that round is dropped."""

    def dropped_rounds(name: str) -> frozenset[int]:
        if current and name == current.name:
            return current.dropped
        return _dropped_rounds(repo, name, refs.target(repo, runs.PREFIX + name))

    def still_holds(entry: Feedback) -> bool:
        match = _BY_ROUND.fullmatch(entry.resolved_by)
        return not match or int(match[1]) not in dropped_rounds(match[2])

    entries = _read(repo, refs.target(repo, REF))
    return list({entry.id: entry for entry in filter(still_holds, entries)}.values())


def by_round(run: Run, number: int) -> str:
    return f"round {number} of {run.name}"


def open_for(repo: Repo, run: Run) -> list[Feedback]:
    return [item for item in run.own_feedback(load_all(repo, run)) if not item.resolved_by]


def claim(repo: Repo, run: Run) -> None:
    """Give this run the open items that waited for any run, so that they end with its goal."""
    if not all(item.run for item in open_for(repo, run)):
        with lock(repo.shared_file("feedback.lock")):
            for item in (item for item in open_for(repo, run) if not item.run):
                journal.append(repo, REF, structs.replace(item, run=run.name))


@lru_cache(maxsize=1)
def _read(repo: Repo, tip: str | None) -> list[Feedback]:
    return journal.read(repo, tip, Feedback)


@lru_cache(maxsize=256)
def _dropped_rounds(repo: Repo, name: str, journal_tip: str | None) -> frozenset[int]:
    run = as_on_branch(repo, runs.load_without_notes(repo, name)) if journal_tip else None
    return run.dropped if run else frozenset()


def add(repo: Repo, text: str, run: str = "", source: str = "") -> Feedback:
    with lock(repo.shared_file("feedback.lock")):
        item = Feedback(id=f"F{len(load_all(repo)) + 1}", text=text, run=run, source=source)
        return journal.append(repo, REF, item)


def resolve(repo: Repo, items: Iterable[Feedback], by: str) -> None:
    for item in items:
        journal.append(repo, REF, structs.replace(item, resolved_by=by))


def steering_lock(repo: Repo) -> AbstractContextManager[object]:
    """While this is held, no task and no feedback arrives, so a run cannot end and miss it."""
    return lock(repo.shared_file("plan.lock"))
