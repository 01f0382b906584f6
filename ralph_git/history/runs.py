"""Finding runs, and reading them back from their journals and notes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce
from typing import Any

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.git import notes, refs
from ralph_git.git.repo import Commit, Repo
from ralph_git.history import journal
from ralph_git.history.journal import AnyEntry
from ralph_git.history.notes import parse_note
from ralph_git.history.old_formats import upgraded
from ralph_git.model import replay
from ralph_git.model.journal import Round, RunEntry
from ralph_git.model.run import Run
from ralph_git.text import one_line

PREFIX = "refs/ralph/runs/"


def names(repo: Repo) -> list[str]:
    """List the runs, starting with the one that was written to last."""
    tips = refs.under(repo, PREFIX)
    return sorted(tips, key=lambda name: journal.written_at(repo.commit(tips[name])), reverse=True)


def exists(repo: Repo, name: str) -> bool:
    return is_valid_name(name) and refs.target(repo, PREFIX + name) is not None


def is_valid_name(text: str) -> bool:
    """Return whether the text can be used in a ref, a directory name and a trailer."""
    return bool(re.fullmatch(r"\w[\w-]*(\.[\w-]+)*", text)) and not text.endswith(".lock")


def append(repo: Repo, name: str, entry: AnyEntry, keep: Iterable[str | None] = ()) -> AnyEntry:
    return journal.append(repo, PREFIX + name, entry, keep)


def newest_first(repo: Repo) -> Iterator[Run]:
    """Yield every run, without its notes or inherited rounds."""
    return (load_without_notes(repo, name) for name in names(repo))


def entries(repo: Repo, name: str) -> list[Any]:
    return list(map(upgraded, journal.read(repo, refs.target(repo, PREFIX + name), RunEntry)))


def entry_commits(repo: Repo, name: str) -> list[Commit]:
    return journal.entry_commits(repo, refs.target(repo, PREFIX + name))


def load_without_notes(repo: Repo, name: str) -> Run:
    start, *rest = entries(repo, name)
    return reduce(replay.apply, rest, replay.from_start(name, start))


def load(repo: Repo, name: str) -> Run:
    run = load_without_notes(repo, name)
    inherited = _inherited_rounds(repo, run.first_start.inherits)
    return replay.with_inherited(replace(run, rounds=_with_notes(repo, run)), inherited)


def _inherited_rounds(repo: Repo, ancestors: tuple[str, ...]) -> tuple[Round, ...]:
    remaining = (load_without_notes(repo, name) for name in ancestors if exists(repo, name))
    return tuple(round for run in remaining for round in _with_notes(repo, run))


def load_or_latest(repo: Repo, name: str | None) -> Run:
    """Load the named run, or the latest if there is no name."""
    if name and exists(repo, name):
        return load(repo, name)
    if not (known := names(repo)):
        raise RalphError(
            "this repository has no run yet.",
            'Start one (ralph run "GOAL"), or get others\' with `ralph fetch`.',
        )
    if name:
        raise RalphError(
            f'there is no run "{one_line(name)}".',
            f"The nearest is {get_close_matches(name, known, 1, 0)[0]}; `ralph runs` lists all.",
        )
    return load(repo, known[0])


def _with_notes(repo: Repo, run: Run) -> tuple[Round, ...]:
    tip = notes.tip(repo)

    def with_note(round: Round) -> Round:
        reflection, decision = parse_note(notes.read(repo, tip, round.commit) or "")
        reply = structs.replace(round.reply, reflection=reflection, decision=decision)
        return structs.replace(round, reply=reply)

    return tuple(map(with_note, run.rounds))
