"""Writing and parsing the Ralph-* trailers of commit messages."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ralph_git.git.repo import Commit
from ralph_git.history.outgoing import Cleaner
from ralph_git.model.run import Run
from ralph_git.text import one_line, without_closing_keywords, without_mentions


class Trailers(NamedTuple):
    run: str
    round: int | None
    reverts: int | None  # a round
    squashes: str  # the commit whose tree this one has


def run_names(commits: Iterable[Commit]) -> list[str]:
    """Return the runs that made these commits, each once."""
    parsed = (parse_trailers(commit.message) for commit in commits)
    return list(dict.fromkeys(trailers.run for trailers in parsed if trailers))


def subject_text(run: Run, clean: Cleaner, text: str) -> str:
    """Return clean text that closes no issue and, with --issue or --pr, mentions nobody."""
    text, is_for_github = one_line(clean(text)), run.settings.pr or run.first_start.issue
    return without_closing_keywords(without_mentions(text) if is_for_github else text)


def commit_message(subject: str, trailers: Mapping[str, object], body: str = "") -> str:
    lines = "".join(f"Ralph-{key}: {value}\n" for key, value in trailers.items() if value != "")
    return "\n\n".join(part for part in (subject, body, lines) if part)


def is_for_a_run(commit: Commit) -> bool:
    """Return whether ralph has made this commit of a person's edits, which a run was to take."""
    return "\n\nRalph-For: " in commit.message


def parse_trailers(message: str) -> Trailers | None:
    """Read the last paragraph only, since an agent's text can appear anywhere above it."""
    _, gap, last = message.strip().rpartition("\n\n")
    values = dict(re.findall(r"^Ralph-(\w+): (\S+)$", last, re.MULTILINE))
    if not gap or "Run" not in values:
        return None
    numbers = (re.fullmatch("[0-9]{1,9}", values.get(key, "")) for key in ("Round", "Revert"))
    round, reverts = (int(number[0]) if number else None for number in numbers)
    squashes = re.fullmatch("[0-9a-f]{40,64}", values.get("Squash", ""))
    return Trailers(values["Run"], round, reverts, squashes[0] if squashes else "")
