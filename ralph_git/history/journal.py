"""A journal is a chain of commits under refs/ralph/, each with one JSON entry as its message.

An entry's other parents are the commits that it refers to. So one ref keeps all of a run reachable,
whatever happens to the branch, and reading a run never walks the project's history.
"""

import re
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from ralph_git.errors import RalphError
from ralph_git.git import commits, refs
from ralph_git.git.repo import Commit, Repo
from ralph_git.model.journal import Entry

FORMAT = 1

AnyEntry = TypeVar("AnyEntry", bound=Entry)


def append(repo: Repo, ref: str, entry: AnyEntry, keep: Iterable[str | None] = ()) -> AnyEntry:
    entry = msgspec.structs.replace(entry, at=time.time())
    kind = type(entry).__name__.lower()
    refs.update(repo, ref, lambda tip: write(repo, ref, tip, message_of(entry), keep), kind)
    return entry


def message_of(entry: Entry) -> str:
    kind = type(entry).__name__.lower()
    return f"ralph journal: {kind}\n\n{msgspec.json.encode(entry).decode()}\n"


def write(repo: Repo, ref: str, tip: str | None, message: str, keep: Iterable[str | None]) -> str:
    """Write an entry's commit on top of a tip, or as a journal's first. No ref moves."""
    root = f"ralph journal: {ref}\n\nRalph-Format: {FORMAT}\n"
    tip = tip or commits.write(repo, repo.empty_tree, [], root)
    return commits.write(repo, repo.empty_tree, [tip, *keep], message)


def entry_commits(repo: Repo, tip: str | None) -> list[Commit]:
    """Return the commit of each entry, oldest first."""
    return list(_chain(repo, tip))[-2::-1] if tip else []


def written_at(commit: Commit) -> float:
    """Return an entry's time, which tells it from all others even in a cleaned copy."""
    return msgspec.json.decode(_body(commit), type=_Timestamp).at


def read(repo: Repo, tip: str | None, of_type: Any) -> list[Any]:
    if tip is None:
        return []
    *bodies, root = map(_body, _chain(repo, tip))
    version = re.fullmatch(r"Ralph-Format: (\d+)\n", root)
    if version and int(version[1]) > FORMAT:
        raise RalphError(
            f"this run is stored in format {int(version[1])}; this ralph reads up to {FORMAT}.",
            "Upgrade ralph-git.",
        )
    try:
        return [msgspec.json.decode(body, type=of_type) for body in reversed(bodies)]
    except msgspec.DecodeError as error:
        raise RalphError(
            f"the journal at {tip[:12]} cannot be read ({error}).",
            f"Look at it with: git log --first-parent {tip[:12]}",
        ) from None


class _Timestamp(msgspec.Struct):
    at: float


def _chain(repo: Repo, tip: str) -> Iterator[Commit]:
    commit = repo.commit(tip)
    yield commit
    while commit.parents:
        commit = repo.commit(commit.parents[0])
        yield commit


def _body(commit: Commit) -> str:
    return commit.message.partition("\n\n")[2]
