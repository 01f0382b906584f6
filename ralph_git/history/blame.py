"""Which round wrote a line."""

import os
from pathlib import Path
from typing import NamedTuple

from ralph_git.errors import Refusal, StorageError
from ralph_git.history import commits, runs
from ralph_git.history.command import git
from ralph_git.history.repo import Repo
from ralph_git.rounds import Round
from ralph_git.text import one_line


class Origin(NamedTuple):
    line: str
    source: str  # the run, or else what the line is from
    round: Round | None = None


def origin(repo: Repo, file: Path, number: int) -> Origin:
    path = os.path.relpath(file.resolve(), repo.top)
    id, line_then, path_then, text = _blame(repo, path, number)
    if not id.strip("0"):
        return Origin(text, "a change that is not committed")
    mark = commits.mark(repo.commit(id))
    if mark and not runs.exists(repo, mark.run):
        raise Refusal(f"the line is from {mark.run}, whose record is not here.", "Try: ralph fetch")
    if mark and mark.squashes and mark.squashes in repo.store:  # with the same files
        id = _blame(repo, path_then, line_then, mark.squashes)[0]
    if found := _round_of(repo, id):
        return Origin(text, found[0], runs.load(repo, found[0]).rounds[found[1] - 1])
    commit = repo.commit(id)
    return Origin(text, f"{commit.short_id} ({one_line(commit.message.partition(chr(10))[0])})")


def _blame(repo: Repo, path: str, number: int, *revision: str) -> tuple[str, int, str, str]:
    arguments = ("--porcelain", f"-L{number},{number}", *revision, "--", path)
    try:
        output = os.fsdecode(git(repo.top, "-c", "core.quotePath=false", "blame", *arguments))
    except StorageError as error:
        cause = str(error).rpartition("fatal: ")[2]
        raise Refusal(f"{cause}.", "Name a line of a committed file.") from None
    head, _, text = output.partition("\n\t")
    id, line_then, *_ = head.split(maxsplit=2)
    return id, int(line_then), head.rpartition("\nfilename ")[2], one_line(text)


def _round_of(repo: Repo, id: str) -> tuple[str, int] | None:
    if mark := commits.mark(repo.commit(id)):
        is_known = mark.round and mark.round < runs.facts(repo, mark.run).next_number
        return (mark.run, mark.round) if mark.round and is_known else None
    own = ((run, round) for run in runs.each(repo) for round in run.rounds)
    return next(((run.name, r.number) for run, r in own if id in r.agent_commits), None)
