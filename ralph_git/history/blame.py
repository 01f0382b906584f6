"""Finding the round that wrote a line, for `ralph why`."""

import os
from pathlib import Path
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.git.blame import blame_line
from ralph_git.git.repo import Commit, Repo
from ralph_git.history import runs
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.journal import Round
from ralph_git.text import one_line


class LineOrigin(NamedTuple):
    text: str
    source: str  # the run's name, or else a description of where the line is from
    round: Round | None = None


def line_origin(repo: Repo, file: Path, number: int) -> LineOrigin:
    line = blame_line(repo, os.path.relpath(file.resolve(), repo.top), number)
    text = one_line(line.text)
    if not line.commit:
        return LineOrigin(text, "a change that is not committed")
    commit = repo.commit(line.commit)
    trailers = parse_trailers(commit.message)
    if trailers and not runs.exists(repo, trailers.run):
        raise RalphError(
            f"the line is from {trailers.run}, whose journal is not here.", "Try: ralph fetch"
        )
    if trailers and trailers.squashes and repo.has_object(trailers.squashes):
        unsquashed = blame_line(repo, line.path, line.number, trailers.squashes)
        commit = repo.commit(unsquashed.commit or commit.id)
    if found := _round_of(repo, commit):
        name, round_number = found
        return LineOrigin(text, name, runs.load(repo, name).rounds[round_number - 1])
    return LineOrigin(text, f"{commit.id[:7]} ({one_line(commit.subject)})")


def _round_of(repo: Repo, commit: Commit) -> tuple[str, int] | None:
    if trailers := parse_trailers(commit.message):
        name, number = trailers.run, trailers.round
        is_known = number and number < runs.load_without_notes(repo, name).next_number
        return (name, number) if number and is_known else None
    rounds = ((run.name, round) for run in runs.newest_first(repo) for round in run.rounds)
    return next(((name, r.number) for name, r in rounds if commit.id in r.agent_commits), None)
