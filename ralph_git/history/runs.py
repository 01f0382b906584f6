"""Finding runs, and reading them back from their journals and notes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import reduce

from msgspec import structs

from ralph_git.errors import Refusal
from ralph_git.history import journal, notes, refs
from ralph_git.history.repo import Repo
from ralph_git.rounds import Round, RunEntry
from ralph_git.run import Run
from ralph_git.text import one_line

PREFIX = "refs/ralph/runs/"


def names(repo: Repo) -> list[str]:
    """The one that was last written to comes first."""
    tips = refs.under(repo, PREFIX)
    return sorted(tips, key=lambda name: journal.last_written(repo, tips[name]), reverse=True)


def exists(repo: Repo, name: str) -> bool:
    return is_name(name) and refs.target(repo, PREFIX + name) is not None


def is_name(text: str) -> bool:
    """Fit for a ref, a directory and a trailer."""
    return bool(re.fullmatch(r"\w[\w-]*(\.[\w-]+)*", text)) and not text.endswith(".lock")


def each(repo: Repo) -> Iterator[Run]:
    """Latest first, with the facts alone: no notes and no inherited memory."""
    return (facts(repo, name) for name in names(repo))


def facts(repo: Repo, name: str) -> Run:
    start, *rest = journal.read(repo, refs.target(repo, PREFIX + name), RunEntry)
    return reduce(Run.after, rest, Run.begin(name, start))


def load(repo: Repo, name: str) -> Run:
    run = facts(repo, name)
    return replace(run, rounds=_with_notes(repo, run), inherited=legacy(repo, run.first.inherits))


def legacy(repo: Repo, ancestors: tuple[str, ...]) -> tuple[Round, ...]:
    remaining = (facts(repo, name) for name in ancestors if exists(repo, name))
    return tuple(round for run in remaining for round in _with_notes(repo, run))


def choose(repo: Repo, name: str | None) -> Run:
    """The run that --run names, or the latest."""
    if name and exists(repo, name):
        return load(repo, name)
    if not (known := names(repo)):
        raise Refusal(
            "this repository has no run yet.",
            'Start one (ralph run "GOAL"), or get others\' with `ralph fetch`.',
        )
    if name:
        raise Refusal(
            f'there is no run "{one_line(name)}".',
            f"The nearest is {get_close_matches(name, known, 1, 0)[0]}; `ralph runs` lists all.",
        )
    return load(repo, known[0])


def _with_notes(repo: Repo, run: Run) -> tuple[Round, ...]:
    tip = refs.target(repo, notes.REF)

    def noted(round: Round) -> Round:
        reflection, decision = notes.parse(notes.read(repo, tip, round.commit) or "")
        reply = structs.replace(round.reply, reflection=reflection, decision=decision)
        return structs.replace(round, reply=reply)

    return tuple(map(noted, run.rounds))
