"""What a run has changed, for its report: the diff file by file, and the agent's closing notes."""

import re
from typing import NamedTuple

from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.history.outgoing import Cleaner
from ralph_git.model.journal import Round
from ralph_git.model.run import Run
from ralph_git.report.findings import DiffExcerpt
from ralph_git.text import sanitize, shorten
from ralph_git.workspace.dependencies import is_generated_lock

_MAX_CHARACTERS = 1_000_000  # of a whole diff; `ralph diff` has all
_MAX_ROUND_LINES = 300
_MAX_NOTES = 5
_FILE_START = re.compile(r"(?m)^(?=diff --git |Large file )")
_HEADERS = ("index ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null")


class WholeDiff(NamedTuple):
    files: list[list[str]]  # the lines of each
    left_out: int  # files


def whole_diff(repo: Repo, clean: Cleaner, old: str, new: str) -> WholeDiff:
    """Lock files are left out, and whatever would exceed the limit."""
    parts = _FILE_START.split(trees.diff(repo, old, new))[1:]
    shown, room = [], _MAX_CHARACTERS
    for part in parts:
        if len(part) <= room and not is_generated_lock(part.partition("\n")[0]):
            shown.append(part.rstrip("\n"))
            room -= len(part)
    cleaned = _FILE_START.split(clean("\n".join(shown)))[1:]
    return WholeDiff([_lines(part) for part in cleaned], len(parts) - len(shown))


def round_diff(repo: Repo, clean: Cleaner, round: Round) -> DiffExcerpt:
    lines = _lines(clean(trees.diff(repo, round.before, round.tree))) if round.changed else []
    return DiffExcerpt(lines[:_MAX_ROUND_LINES], max(len(lines) - _MAX_ROUND_LINES, 0))


def closing_notes(parts: list[Run]) -> list[Round]:
    """Return the rounds whose notes are about finished work: each promise, and the last round."""
    rounds = [round for part in parts for round in part.rounds if round.kept and not round.unmerged]
    closing = (round for round in rounds if round.reply.promised or round is rounds[-1])
    by_text = {round.reply.notes: round for round in closing if round.reply.notes}
    return list(by_text.values())[-_MAX_NOTES:]


def _lines(diff: str) -> list[str]:
    lines = (line for line in diff.splitlines() if not line.startswith(_HEADERS))
    return [sanitize(shorten(line, 400)) for line in lines]
