"""Three-way merges in memory, so that a conflict changes no file."""

from collections.abc import Iterable
from difflib import SequenceMatcher

import pygit2
from pygit2.enums import MergeFavor, MergeFlag

from ralph_git.git import trees
from ralph_git.git.repo import Repo


class MergeConflict(Exception):
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths


def merge_commits(repo: Repo, ours: str, theirs: str) -> str:
    """Return the merged tree of two commits, or raise MergeConflict."""
    merged = repo.libgit2.merge_commits(ours, theirs)
    if merged.conflicts:
        raise MergeConflict([next(filter(None, sides)).path for sides in merged.conflicts])
    return str(merged.write_tree(repo.libgit2))


def revert_diff(repo: Repo, old: str, new: str, onto: str) -> str:
    """Return the tree `onto` without the change from `old` to `new`, or raise MergeConflict."""
    merged = repo.libgit2.merge_trees(new, onto, old)
    if paths := _resolve_adjacent_edits(repo, merged):
        raise MergeConflict(paths)
    return str(merged.write_tree(repo.libgit2))


def apply_diff(repo: Repo, old: str, new: str, onto: str) -> str:
    """Return the tree `onto` with the change from `old` to `new`. In a conflict, `onto` wins."""
    merged = repo.libgit2.merge_trees(old, onto, new, favor=MergeFavor.OURS, flags=MergeFlag(0))
    for sides in list(merged.conflicts or ()):
        del merged.conflicts[next(filter(None, sides)).path]
        if sides[1]:
            merged.add(sides[1])
    return str(merged.write_tree(repo.libgit2))


def _resolve_adjacent_edits(repo: Repo, merged: pygit2.Index) -> list[str]:
    """Resolve conflicts between edits of adjacent lines, and return the paths that still conflict.

    Rounds that tick a plan or append to a list always make such edits.
    """
    unresolved = []
    for sides in list(merged.conflicts or ()):
        entry = sides[1] or next(filter(None, sides))
        texts = [
            trees.content(repo, side and trees.File(side.mode, str(side.id))) for side in sides
        ]
        is_text = all(sides) and not any(b"\0" in text for text in texts)
        lines = (
            _merge_lines(*(text.splitlines(keepends=True) for text in texts)) if is_text else None
        )
        if lines is None:
            unresolved.append(entry.path)
        else:
            del merged.conflicts[entry.path]
            blob = repo.libgit2.create_blob(b"".join(lines))
            merged.add(pygit2.IndexEntry(entry.path, blob, entry.mode))
    return unresolved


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
