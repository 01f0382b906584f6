"""Reading and writing a few files of a work tree, at a cost that the other files do not raise.

`git merge --ff-only` looks at every file. With an index of the changed ones alone, git still
applies the filters, and still refuses to overwrite a file that was edited after it was read.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pygit2

from ralph_git.git import trees
from ralph_git.git.command import git, split_paths
from ralph_git.git.repo import Repo
from ralph_git.git.trees import File

_MAX_PATHSPECS = 200  # each is compared with every entry
_PATHS_PER_COMMAND = 500
_SMALL = 100_000  # bytes; up to here, reading an index costs less than starting git
_PLAIN = ("-c", "index.sparse=false", "-c", "core.splitIndex=false")
CONFLICT = File(0, "")


class IndexEntry(NamedTuple):
    file: File  # CONFLICT if it is unmerged
    is_sparse: bool  # git expects no file on disk


def entries(repo: Repo, index: Path, paths: Collection[str]) -> dict[str, IndexEntry]:
    """Return an index's entries for these paths."""
    only = paths if len(paths) <= _MAX_PATHSPECS else ()
    listing = git(repo.top, "ls-files", "-tsz", "--", *only, env=_using(index)) if paths else b""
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
    for paths in _batches(list(files)):
        known = _cache_info({path: files[path] for path in paths})
        arguments = ("--add", "--remove", *options, *known, *_literal(paths))
        git(repo.top, *_PLAIN, "update-index", *arguments, env=_using(index))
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


def write_files(repo: Repo, index: Path, files: Mapping[str, File | None]) -> None:
    """Turn the files of an index that `read_files` made into these."""

    def write() -> None:
        tree = trees.edit(repo, repo.empty_tree, files)
        git(repo.top, *_PLAIN, "read-tree", "-m", "-u", tree, env=_using(index))

    repo.gc.retry(write)


def stage(
    repo: Repo, index: Path, files: Mapping[str, File | None], written: Collection[str]
) -> None:
    """Set entries of a whole index. Those that were `written` get the times of their files."""
    for paths in _batches(list(files)):
        new = {path: files[path] for path in paths if files[path]}
        checked_out = [path for path in new if path in written]
        sparse = [path for path in checked_out if not os.path.lexists(repo.top / path)]
        arguments = [*_cache_info(new), *_literal([p for p in checked_out if p not in sparse])]
        arguments += ["--force-remove", *_literal([path for path in paths if path not in new])]
        git(repo.top, "update-index", "--add", "--replace", *arguments, env=_using(index))
        if sparse:
            git(repo.top, "update-index", "--skip-worktree", *_literal(sparse), env=_using(index))


def _using(index: Path) -> dict[str, str]:
    return {"GIT_INDEX_FILE": str(index)}


def _batches(paths: Sequence[str]) -> Iterator[Sequence[str]]:
    for start in range(0, len(paths), _PATHS_PER_COMMAND):
        yield paths[start : start + _PATHS_PER_COMMAND]


def _cache_info(files: Mapping[str, File | None]) -> Iterator[str]:
    for path, file in files.items():
        if file:
            yield from ("--cacheinfo", f"{file.mode:o},{file.id},{path}")


def _literal(paths: Sequence[str]) -> list[str]:
    return [f"./{path}" for path in paths]  # no option starts like this
