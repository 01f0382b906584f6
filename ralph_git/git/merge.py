"""Three-way merges in memory, so that a conflict changes no file."""

import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import Any

import pygit2
from pygit2.enums import FileMode, MergeFavor, MergeFlag

from ralph_git.errors import StorageError
from ralph_git.git import remotes, trees
from ralph_git.git.command import git
from ralph_git.git.repo import Repo
from ralph_git.git.trees import FileChange
from ralph_git.text import MAX_FILE_BYTES, is_listed, parent_directories

_REGULAR = (FileMode.BLOB, FileMode.BLOB_EXECUTABLE)
_LFS_POINTER = b"version https://git-lfs."


class MergeConflict(Exception):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


def merge_commits(repo: Repo, ours: str, theirs: str, bases: list[str]) -> str:
    """Return the merged tree of two commits with these merge bases, or raise MergeConflict."""
    base, our_tree, their_tree = map(repo.tree_of, (bases[0], ours, theirs))
    if bases[1:]:  # libgit2 first merges the bases with each other
        for other in map(repo.tree_of, (*bases[1:], ours, theirs)):
            remotes.fetch_missing_objects(repo, _blobs(trees.changes(repo, base, other)))
        return _as_tree(repo, repo.libgit2.merge_commits(ours, theirs))
    return merge_trees(repo, base, our_tree, their_tree)


def merge_trees(repo: Repo, base: str, ours: str, theirs: str) -> str:
    return _merge_trees(repo, base, ours, theirs, lambda _merged: None)


def merge_with_markers(repo: Repo, base: str, ours: str, theirs: str) -> tuple[str, list[str]]:
    """Return the merged tree with git's conflict markers in it, and the files that conflict.

    Of a file that cannot take markers it has our version, or theirs if we have deleted it.
    """
    marked: list[str] = []
    try:
        return _merge_trees(repo, base, ours, theirs, partial(_mark, repo, marked)), marked
    except MergeConflict as conflict:  # a large file, or a file against a directory
        clashing = {f"{path}/" for path in conflict.paths}
        paths = [p for p in trees.changed_paths(repo, base, theirs) if is_listed(p, clashing)]
        if not paths:
            return ours, conflict.paths
        tree, marked = merge_with_markers(
            repo, base, ours, trees.copy_paths(repo, theirs, base, paths)
        )
        return tree, [*conflict.paths, *marked]


def has_markers(data: bytes) -> bool:
    """Return whether a file has any of the conflict markers that `merge_with_markers` writes."""
    return bool(re.search(rb"(?m)^(<{7} (branch|run)|\|{7} base|>{7} (agent|task))\r?$", data))


def marker_lines(data: bytes) -> list[int]:
    """Return the number of each line at which anyone's conflict markers open a conflict."""
    if not re.search(rb"\n>{7} ", data):
        return []
    return [n for n, line in enumerate(data.split(b"\n"), 1) if line.startswith(b"<<<<<<< ")]


def revert_diff(repo: Repo, old: str, new: str, onto: str) -> str:
    """Return the tree `onto` without the change from `old` to `new`, or raise MergeConflict."""
    return _merge_trees(repo, new, onto, old, partial(_resolve_adjacent_edits, repo))


def apply_diff(repo: Repo, old: str, new: str, onto: str) -> str:
    """Return the tree `onto` with the change from `old` to `new`. In a conflict, `onto` wins."""
    large = _large_files_in_conflict(repo, old, onto, new)
    new = trees.copy_paths(repo, new, old, large)
    options = {"favor": MergeFavor.OURS, "flags": MergeFlag(0)}
    try:
        return _merge_trees(repo, old, onto, new, _keep_ours, **options)
    except MergeConflict:  # a file against a directory
        return onto


def _merge_trees(
    repo: Repo,
    base: str,
    ours: str,
    theirs: str,
    resolve: Callable[[pygit2.Index], None],
    **options: Any,
) -> str:
    """Merge three trees. libgit2 reads each file whole, so it gets only those that may conflict."""
    if large := _large_files_in_conflict(repo, base, ours, theirs):
        raise MergeConflict(large)
    sides = trees.changes(repo, base, ours), trees.changes(repo, base, theirs)
    contested = _contested_paths(repo, *sides)
    our_part, their_part = ([c for c in side if c.path in contested] for side in sides)
    remotes.fetch_missing_objects(repo, _blobs([*our_part, *their_part]))
    before = {change.path: change.old for change in (*our_part, *their_part)}
    versions = (before | {c.path: c.new for c in part} for part in ([], our_part, their_part))
    part_base, part_ours, part_theirs = (trees.edit(repo, repo.empty_tree, v) for v in versions)
    merged = repo.libgit2.merge_trees(part_base, part_ours, part_theirs, **options)
    resolve(merged)
    result = trees.changes(repo, part_ours, _as_tree(repo, merged))
    for blob in _blobs(result):
        repo.written(blob)
    uncontested = (change for change in sides[1] if change.path not in contested)
    return trees.edit(repo, ours, {change.path: change.new for change in (*uncontested, *result)})


def _contested_paths(repo: Repo, ours: list[FileChange], theirs: list[FileChange]) -> set[str]:
    """Return the paths that the sides changed differently, and where one may have moved them."""
    same, contested = set(ours) & set(theirs), set[str]()
    for side, other in ((ours, theirs), (theirs, ours)):
        changed = {change.path for change in other if change not in same or not change.new}
        for change in side:
            if overlap := changed.intersection((change.path, *parent_directories(change.path))):
                contested |= {change.path, *overlap}
    for side in (ours, theirs):
        if any(change.path in contested and not change.new for change in side):
            added = (change for change in side if not change.old)
            contested |= {change.path for change in added if not _is_large(repo, change)}
    return contested


def _large_files_in_conflict(repo: Repo, base: str, ours: str, theirs: str) -> list[str]:
    our_files = {change.path: change for change in trees.changes(repo, base, ours)}
    pairs = ((our_files.get(change.path), change) for change in trees.changes(repo, base, theirs))
    differing = ((our, their) for our, their in pairs if our and our != their)
    return [
        their.path for our, their in differing if _is_large(repo, our) or _is_large(repo, their)
    ]


def _is_large(repo: Repo, change: FileChange) -> bool:
    return any(repo.size_of(id) > MAX_FILE_BYTES for id in _blobs([change]))


def _blobs(changes: Iterable[FileChange]) -> list[str]:
    files = (file for change in changes for file in (change.old, change.new))
    return [file.id for file in files if file and not file.is_repository]


def _as_tree(repo: Repo, merged: pygit2.Index) -> str:
    if merged.conflicts:
        raise MergeConflict([next(filter(None, sides)).path for sides in merged.conflicts])
    # libgit2 misses some clashes of a file with a directory, and would drop one of the two.
    paths = {entry.path for entry in merged}
    if clashes := paths & {parent for path in paths for parent in parent_directories(path)}:
        raise MergeConflict(sorted(clashes))
    return repo.written(merged.write_tree(repo.libgit2))


def _keep_ours(merged: pygit2.Index) -> None:
    for sides in list(merged.conflicts or ()):
        del merged.conflicts[next(filter(None, sides)).path]
        if sides[1]:
            merged.add(sides[1])


def _mark(repo: Repo, marked: list[str], merged: pygit2.Index) -> None:
    for sides in list(merged.conflicts or ()):
        path, kept = next(filter(None, sides)).path, sides[1] or sides[2]
        marked.append(path)
        del merged.conflicts[path]
        if kept and sides[1] and sides[2] and all(side.mode in _REGULAR for side in sides if side):
            files = (side and trees.File(side.mode, str(side.id)) for side in sides)
            if text := _with_markers(*(trees.content(repo, file) for file in files)):
                kept = pygit2.IndexEntry(kept.path, repo.libgit2.create_blob(text), kept.mode)
        if kept:
            merged.add(kept)


def _with_markers(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merge three texts with the git command, since pygit2 decodes them. Binary files give b""."""
    if any(text.startswith(_LFS_POINTER) for text in (ours, theirs)):
        return b""
    with tempfile.TemporaryDirectory() as directory:
        for name, text in (("branch", ours), ("base", base), ("agent", theirs)):
            Path(directory, name).write_bytes(text)
        with suppress(StorageError):  # its exit status is the number of conflicts
            git(Path(directory), "merge-file", "--diff3", "branch", "base", "agent")
        return merged if (merged := Path(directory, "branch").read_bytes()) != ours else b""


def _resolve_adjacent_edits(repo: Repo, merged: pygit2.Index) -> None:
    """Resolve conflicts between edits of adjacent lines.

    Rounds that tick a plan or append to a list always make such edits.
    """
    for sides in list(merged.conflicts or ()):
        entry = sides[1] or next(filter(None, sides))
        texts = [
            trees.content(repo, side and trees.File(side.mode, str(side.id))) for side in sides
        ]
        is_text = all(sides) and not any(b"\0" in text for text in texts)
        lines = (
            _merge_lines(*(text.splitlines(keepends=True) for text in texts)) if is_text else None
        )
        if lines is not None:
            del merged.conflicts[entry.path]
            blob = repo.libgit2.create_blob(b"".join(lines))
            merged.add(pygit2.IndexEntry(entry.path, blob, entry.mode))


def _merge_lines(base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[bytes] | None:
    merged: list[bytes] = []
    position = 0
    for start, end, lines in sorted([*_edits(base, ours), *_edits(base, theirs)]):
        if start < position:
            return None
        merged += base[position:start] + lines
        position = end
    return merged + base[position:]


def _edits(old: list[bytes], new: list[bytes]) -> Iterable[tuple[int, int, list[bytes]]]:
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return ((start, end, new[a:b]) for kind, start, end, a, b in steps if kind != "equal")
