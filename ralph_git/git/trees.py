"""Comparing and editing trees, without a work tree."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import pygit2
from pygit2.enums import FileMode, ObjectType

from ralph_git.git.command import git, git_text, split_paths
from ralph_git.git.repo import Repo

_MAX_COUNTED_BYTES = 1_000_000  # larger files are data, not lines that someone wrote


class File(NamedTuple):
    mode: int
    id: str

    @property
    def is_repository(self) -> bool:
        return self.mode == FileMode.COMMIT


class FileChange(NamedTuple):
    path: str
    old: File | None
    new: File | None


@lru_cache(maxsize=8)
def changes(repo: Repo, old: str, new: str) -> list[FileChange]:
    """List the files that differ. Equal subtrees are skipped, which keeps it fast."""
    return list(_compare(repo, old, new, ""))


def changed_paths(repo: Repo, old: str, new: str) -> list[str]:
    return [change.path for change in changes(repo, old, new)]


def _compare(repo: Repo, old: str | None, new: str | None, prefix: str) -> Iterator[FileChange]:
    if old == new:
        return
    before, after = _entries(repo, old), _entries(repo, new)
    for name in sorted({name for name, _ in before.items() ^ after.items()}):
        sides = [before.get(name), after.get(name)]
        files = [File(side[0], str(side[1])) if side else None for side in sides]
        was, now = (file if file and file.mode != FileMode.TREE else None for file in files)
        inner = (file.id if file and file.mode == FileMode.TREE else None for file in files)
        path = prefix + os.fsdecode(name)
        if was or now:
            yield FileChange(path, was, now)
        yield from _compare(repo, next(inner), next(inner), f"{path}/")


@lru_cache(maxsize=32)
def _entries(repo: Repo, tree: str | None) -> dict[bytes, tuple[int, pygit2.Oid]]:
    entries = repo.libgit2[tree].peel(pygit2.Tree) if tree else ()
    return {entry.raw_name or b"": (entry.filemode, entry.id) for entry in entries}


def find(repo: Repo, tree: str, path: str) -> File | None:
    try:
        entry = repo.libgit2[tree].peel(pygit2.Tree)[path]
    except KeyError:
        return None
    return None if entry.filemode == FileMode.TREE else File(entry.filemode, str(entry.id))


def content(repo: Repo, file: File | None) -> bytes:
    blob = repo.libgit2.get(file.id) if file else None  # a submodule's commit is not here
    return blob.data if isinstance(blob, pygit2.Blob) else b""


def read(repo: Repo, tree: str, path: str) -> bytes:
    return content(repo, find(repo, tree, path))


def paths(repo: Repo, tree: str) -> list[str]:
    return split_paths(git(repo.top, "ls-tree", "-r", "-z", "--name-only", tree))


def new_file(repo: Repo, data: bytes, executable: bool = False) -> File:
    mode = FileMode.BLOB_EXECUTABLE if executable else FileMode.BLOB
    return File(mode, str(repo.libgit2.create_blob(data)))


def new_symlink(repo: Repo, target: str) -> File:
    return File(FileMode.LINK, str(repo.libgit2.create_blob(target.encode())))


def edit(repo: Repo, tree: str, files: Mapping[str, File | None]) -> str:
    """Return the tree with these files replaced, or removed where the value is None."""
    if not files:
        return tree
    edited = _edited(repo, tree, {os.fsencode(path): file for path, file in files.items()})
    return str(edited or repo.empty_tree)


def _edited(repo: Repo, tree: str | None, files: dict[bytes, File | None]) -> pygit2.Oid | None:
    """Write only the subtrees that lead to the files. Return None if the tree ends up empty."""
    entries = dict(_entries(repo, tree))
    below: defaultdict[bytes, dict[bytes, File | None]] = defaultdict(dict)
    for path, file in files.items():
        name, _, rest = path.partition(b"/")
        below[name][rest] = file
    for name, inner in below.items():
        mode, id = entries.pop(name, (0, None))
        if file := inner.get(b""):
            entries[name] = (file.mode, pygit2.Oid(hex=file.id))
            continue
        deeper = {path: file for path, file in inner.items() if path}
        if subtree := _edited(repo, str(id) if mode == FileMode.TREE else None, deeper):
            entries[name] = (FileMode.TREE, subtree)
        elif id and mode != FileMode.TREE and b"" not in inner:
            entries[name] = (mode, id)  # a file; only paths below it were to be removed
    return _write(repo, entries) if entries else None


def _write(repo: Repo, entries: dict[bytes, tuple[int, pygit2.Oid]]) -> pygit2.Oid:
    """Write a raw tree object, since pygit2's TreeBuilder rejects names that are not UTF-8."""
    order = sorted(entries, key=lambda name: name + b"/" * (entries[name][0] == FileMode.TREE))
    data = b"".join(b"%o %s\0%s" % (entries[name][0], name, entries[name][1].raw) for name in order)
    return repo.libgit2.odb.write(ObjectType.TREE, data)


def copy_paths(repo: Repo, tree: str, source: str, only: Iterable[str]) -> str:
    """Return the tree with the given paths as they are in `source`."""
    wanted = set(only)
    differing = changes(repo, tree, source) if wanted else []
    return edit(repo, tree, {each.path: each.new for each in differing if each.path in wanted})


def count_lines(repo: Repo, start: str, old: str, new: str) -> tuple[int, int, int]:
    """Count the lines added, removed, and removed after having been added since `start`.

    Lines are compared by content, so moving one is no change.
    """
    added = removed = rewritten = 0
    for change in changes(repo, old, new):
        before, after = _lines(repo, change.old), _lines(repo, change.new)
        gone = before - after
        added += (after - before).total()
        removed += gone.total()
        if gone:
            rewritten += (gone & (before - _lines(repo, find(repo, start, change.path)))).total()
    return added, removed, rewritten


def _lines(repo: Repo, file: File | None) -> Counter[bytes]:
    data = content(repo, file)
    is_small_text = len(data) <= _MAX_COUNTED_BYTES and b"\0" not in data
    return Counter(data.splitlines() if is_small_text else ())


def diff(repo: Repo, old: str, new: str, *only: str, stat: bool = False) -> str:
    form = "--stat" if stat else "--patch"
    options = ("--no-color", "--no-ext-diff", "--no-textconv", "--find-renames", form)
    return git_text(repo.top, "-c", "core.quotePath=false", "diff", *options, old, new, "--", *only)
