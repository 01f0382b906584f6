"""Finding the round that wrote a line, for `ralph why`."""

import os
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.git import trees
from ralph_git.git.blame import BlamedLine, blame_line
from ralph_git.git.repo import Commit, Repo
from ralph_git.git.trees import File
from ralph_git.history import runs
from ralph_git.history.recorded import RecordedCommits
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.journal import Round
from ralph_git.text import one_line

# Anywhere in a message, since a squash merge quotes the messages that it combines.
_RUN_TRAILER = re.compile(r"^\s*Ralph-Run: (\S+)\s*$", re.MULTILINE)
_NO_ROUND = "No round wrote this line. It is from"


class LineOrigin(NamedTuple):
    text: str
    source: str  # the run's name, or else a sentence on where the line is from
    round: Round | None = None


def line_origin(repo: Repo, file: Path, number: int) -> LineOrigin:
    line = blame_line(repo, os.path.relpath(file.resolve(), repo.top), number)
    text = one_line(line.text)
    if not line.commit:
        return LineOrigin(text, f"{_NO_ROUND} a change that is not committed.")
    commit = repo.commit(line.commit)
    named = list(dict.fromkeys(_RUN_TRAILER.findall(commit.message)))
    if missing := [name for name in named if not runs.exists(repo, name)]:
        raise RalphError(
            f"the line may be from {one_line(missing[0])}, whose journal is not here.",
            "Try: ralph fetch",
        )
    if found := _round_of(repo, commit) or _round_before_squash(repo, commit, line, named):
        name, round_number = found
        return LineOrigin(text, name, runs.load(repo, name).round(round_number))
    source = f"{commit.id[:7]} ({one_line(commit.subject)})"
    if named and not RecordedCommits(repo).has(commit):
        return LineOrigin(text, f"The round is unknown, since {source} was amended or squashed.")
    return LineOrigin(text, f"{_NO_ROUND} {source}.")


def _round_of(repo: Repo, commit: Commit) -> tuple[str, int] | None:
    if trailers := parse_trailers(commit.message):
        is_round = trailers.round and RecordedCommits(repo).has(commit)
        return (trailers.run, trailers.round) if trailers.round and is_round else None
    rounds = ((run.name, round) for run in runs.newest_first(repo) for round in run.rounds)
    return next(((name, r.number) for name, r in rounds if commit.id in r.agent_commits), None)


def _round_before_squash(
    repo: Repo, commit: Commit, line: BlamedLine, named: list[str]
) -> tuple[str, int] | None:
    """Blame the line in the history that this commit may have squashed or amended."""
    file = trees.find(repo, commit.tree, line.path)
    for tip in _possible_sources(repo, commit, named):
        other = trees.find(repo, repo.tree_of(tip), line.path)
        if other == file:
            number: int | None = line.number
        else:  # a squash that names no run is trusted only if it has the very same file
            number = _same_line(repo, file, other, line.number) if named else None
        origin = number and blame_line(repo, line.path, number, tip).commit
        if origin and (found := _round_of(repo, repo.commit(origin))):
            return found
    return None


def _possible_sources(repo: Repo, commit: Commit, named: list[str]) -> Iterator[str]:
    trailers = parse_trailers(commit.message)
    if trailers and trailers.squashes and repo.has_object(trailers.squashes):
        yield trailers.squashes
    for name in named or runs.names(repo):
        run = runs.load_without_notes(repo, name)
        yield from (job.merge for job in run.landed_jobs[-1:])
        yield from (round.commit for round in run.own_rounds[-1:])


def _same_line(repo: Repo, file: File | None, other: File | None, number: int) -> int | None:
    """Return the number that a line has in another version of its file."""
    ours, theirs = (trees.content(repo, each).split(b"\n") for each in (file, other))
    blocks = SequenceMatcher(None, ours, theirs).get_matching_blocks()
    return next((number - a + b for a, b, size in blocks if a < number <= a + size), None)
