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
from ralph_git.git.repo import Repo
from ralph_git.model.journal import Entry

FORMAT = 1

AnyEntry = TypeVar("AnyEntry", bound=Entry)


def append(repo: Repo, ref: str, entry: AnyEntry, keep: Iterable[str | None] = ()) -> AnyEntry:
    entry = msgspec.structs.replace(entry, at=time.time())
    kind = type(entry).__name__.lower()
    message = f"ralph journal: {kind}\n\n{msgspec.json.encode(entry).decode()}\n"

    def on_top_of(tip: str | None) -> str:
        root = f"ralph journal: {ref}\n\nRalph-Format: {FORMAT}\n"
        tip = tip or commits.write(repo, repo.empty_tree, [], root)
        return commits.write(repo, repo.empty_tree, [tip, *keep], message)

    refs.update(repo, ref, on_top_of, kind)
    return entry


def read(repo: Repo, tip: str | None, of_type: Any) -> list[Any]:
    if tip is None:
        return []
    *bodies, root = _bodies(repo, tip)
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


def last_written(repo: Repo, tip: str) -> float:
    return msgspec.json.decode(next(_bodies(repo, tip)), type=_Timestamp).at


class _Timestamp(msgspec.Struct):
    at: float


def _bodies(repo: Repo, tip: str) -> Iterator[str]:
    commit = repo.commit(tip)
    while True:
        yield commit.message.partition("\n\n")[2]
        if not commit.parents:
            return
        commit = repo.commit(commit.parents[0])
