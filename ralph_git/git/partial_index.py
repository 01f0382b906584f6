"""Reading a few files of a work tree into an index of their own, whatever the size of the rest."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pygit2

from ralph_git.git.command import git, split_paths
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File

_MAX_PATHSPECS = 200  # each is compared with every entry
_PATHS_PER_COMMAND = 500
_SMALL = 100_000  # bytes; up to here, reading an index costs less than starting git
PLAIN = ("-c", "index.sparse=false", "-c", "core.splitIndex=false")
CONFLICT = File(0, "")


class IndexEntry(NamedTuple):
    file: File  # CONFLICT if it is unmerged
    is_sparse: bool  # git expects no file on disk


def entries(repo: Repo, index: Path, paths: Collection[str]) -> dict[str, IndexEntry]:
    """Return an index's entries for these paths."""
    only = paths if len(paths) <= _MAX_PATHSPECS else ()
    listing = git(repo.top, "ls-files", "-tsz", "--", *only, env=using(index)) if paths else b""
    found = {}
    for line in split_paths(listing):
        fields, path = line.split("\t", 1)
        tag, mode, id, stage = fields.split()
        if path in paths:
            found[path] = IndexEntry(
                File(int(mode, 8), id) if stage == "0" else CONFLICT, tag == "S"
            )
    return found


def read_files(
    repo: Repo, index: Path, files: Mapping[str, File | None], with_blobs: bool = False
) -> dict[str, File]:
    """Make a new index of these files as they are on disk, and return them.

    Each comes with its committed version, from which git may take its mode and its line ends.
    """
    index.unlink(missing_ok=True)
    options = () if with_blobs else ("--info-only",)
    for paths in batches(list(files)):
        known = cache_info({path: files[path] for path in paths})
        arguments = ("--add", "--remove", *options, *known, *literal(paths))
        git(repo.top, *PLAIN, "update-index", *arguments, env=using(index))
    if (found := read_if_small(index, files)) is not None:
        return found
    return {path: entry.file for path, entry in entries(repo, index, files).items()}


def read_if_small(file: Path, paths: Collection[str]) -> dict[str, File] | None:
    """Return an index's entries for these paths, or None if the git command has to read them."""
    with suppress(FileNotFoundError, pygit2.GitError, UnicodeError):  # split, sparse, an odd name
        if is_small(file):
            index = pygit2.Index(str(file))
            return {p: File(index[p].mode, str(index[p].id)) for p in paths if p in index}
    return None


def is_small(index: Path) -> bool:
    return index.stat().st_size < _SMALL


def using(index: Path) -> dict[str, str]:
    return {"GIT_INDEX_FILE": str(index)}


def batches(paths: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(paths), _PATHS_PER_COMMAND):
        yield paths[start : start + _PATHS_PER_COMMAND]


def cache_info(files: Mapping[str, File | None]) -> Iterator[str]:
    for path, file in files.items():
        if file:
            yield from ("--cacheinfo", f"{file.mode:o},{file.id},{path}")


def literal(paths: Sequence[str]) -> list[str]:
    return [f"./{path}" for path in paths]  # no option starts like this
