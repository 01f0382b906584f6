"""Comparing and editing trees, without a work tree."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import pygit2
from pygit2.enums import FileMode, ObjectType

from ralph_git.errors import StorageError
from ralph_git.git.command import BIG_FILE_BYTES, git, git_text, split_paths
from ralph_git.git.repo import Repo
from ralph_git.text import MAX_FILE_BYTES, parent_directories

_MAX_COUNTED_BYTES = 1_000_000  # larger files are data, not lines that someone wrote

_Entry = tuple[int, pygit2.Oid]  # the mode and id of a file or subtree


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

    @property
    def verb(self) -> str:
        return "deleted" if not self.new else "changed" if self.old else "added"


@lru_cache(maxsize=8)
def changes(repo: Repo, old: str, new: str) -> list[FileChange]:
    """List the files that differ. Equal subtrees are skipped, which keeps it fast."""
    return sorted(_compare(repo, old, new), key=lambda change: change.path)


def changed_paths(repo: Repo, old: str, new: str) -> list[str]:
    return [change.path for change in changes(repo, old, new)]


def renames(repo: Repo, old: str, new: str) -> dict[str, str]:
    """Return the new path of each file that git takes for moved, by its old path."""
    options = ("-r", "-z", "--find-renames", "--diff-filter=R", "--name-status")
    fields = split_paths(git(repo.top, "diff-tree", *options, old, new))
    return dict(zip(fields[1::3], fields[2::3], strict=True))


def _compare(repo: Repo, old: str, new: str) -> Iterator[FileChange]:
    # A stack and not recursion, since directories can nest deeper than Python's calls.
    pending: list[tuple[str, str | None, str | None]] = [("", old, new)]
    while pending:
        prefix, *subtrees = pending.pop()
        before, after = (_entries(repo, subtree) for subtree in subtrees)
        for name in {name for name, _ in before.items() ^ after.items()}:
            path = prefix + os.fsdecode(name)
            was, was_tree = _file_or_tree(before.get(name))
            now, now_tree = _file_or_tree(after.get(name))
            if was or now:
                yield FileChange(path, was, now)
            if was_tree != now_tree:
                pending.append((f"{path}/", was_tree, now_tree))


def _file_or_tree(entry: _Entry | None) -> tuple[File | None, str | None]:
    if entry is None:
        return None, None
    mode, id = entry
    return (None, str(id)) if mode == FileMode.TREE else (File(mode, str(id)), None)


@lru_cache(maxsize=32)
def _entries(repo: Repo, tree: str | None) -> dict[bytes, _Entry]:
    entries = repo.object(tree).peel(pygit2.Tree) if tree else ()
    return {entry.raw_name or b"": (entry.filemode, entry.id) for entry in entries}


def find(repo: Repo, tree: str, path: str) -> File | None:
    file: File | None = None
    subtree: str | None = tree
    for name in os.fsencode(path).split(b"/"):
        file, subtree = _file_or_tree(_entries(repo, subtree).get(name))
    return file


def has_path(repo: Repo, tree: str, path: str) -> bool:
    """Return whether a tree has a file or a directory at this path."""
    subtree: str | None = tree
    for name in os.fsencode(path).split(b"/"):
        file, subtree = _file_or_tree(_entries(repo, subtree).get(name))
    return bool(file or subtree)


def enclosing_submodule(repo: Repo, tree: str, path: str) -> str:
    """Return the submodule that a path lies in, or an empty string."""
    parents = ((parent, find(repo, tree, parent)) for parent in parent_directories(path))
    return next((parent for parent, file in parents if file and file.is_repository), "")


def content(repo: Repo, file: File | None, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return a file's bytes. A missing file, a submodule and a file over the limit have none."""
    if not file or file.is_repository or repo.size_of(file.id) > limit:
        return b""
    return repo.object(file.id).peel(pygit2.Blob).data


def read(repo: Repo, tree: str, path: str) -> bytes:
    return content(repo, find(repo, tree, path))


def text(repo: Repo, file: File | None) -> str:
    return content(repo, file).decode(errors="replace")


def read_text(repo: Repo, tree: str, path: str) -> str:
    return text(repo, find(repo, tree, path))


def has_text(repo: Repo, tree: str, text: str) -> bool:
    """Return whether one file of a tree has every line of this text."""
    lines = "\n".join(filter(None, map(str.strip, text.splitlines()))).encode()
    with suppress(StorageError):  # git grep fails if it finds nothing
        git(repo.top, "grep", "--quiet", "-IF", "--all-match", "-f", "-", tree, input=lines)
        return True
    return False


def lines_in(repo: Repo, tree: str, lines: frozenset[bytes]) -> set[bytes]:
    """Return those lines, or parts of lines, that some text file of a tree has."""
    with suppress(StorageError):  # git grep fails if it finds nothing
        found = git(repo.top, "grep", "-hIF", "-f", "-", tree, input=b"\n".join(lines))
        return {line for line in lines if line in found}
    return set()


def has_content_of(repo: Repo, tree: str, path: str) -> bool:
    """Return whether a tree has, under any name, what a file of the work tree holds."""
    return git(repo.top, "hash-object", "--", path).strip() in _listing(repo, tree)


def is_only_in_history(repo: Repo, tree: str, data: bytes) -> bool:
    """Return whether git has a file with this content, which the tree lacks. Nothing is written."""
    id = str(pygit2.hash(data))
    return repo.has_object(id) and id.encode() not in _listing(repo, tree)


@lru_cache(maxsize=1)
def _listing(repo: Repo, tree: str) -> bytes:
    return git(repo.top, "ls-tree", "-r", tree)


def paths_with_text(repo: Repo, tree: str, text: str, as_word: bool = False) -> list[str]:
    """List the text files of a tree that have this line of text."""
    options = "-zlIFw" if as_word else "-zlIF"
    with suppress(StorageError):  # git grep fails if it finds nothing
        found = git(repo.top, "grep", options, "-f", "-", tree, input=os.fsencode(text))
        return [path.partition(":")[2] for path in split_paths(found)]
    return []


def paths(repo: Repo, tree: str) -> list[str]:
    return split_paths(git(repo.top, "ls-tree", "-r", "-z", "--name-only", tree))


def new_file(repo: Repo, data: bytes, executable: bool = False) -> File:
    mode = FileMode.BLOB_EXECUTABLE if executable else FileMode.BLOB
    return File(mode, repo.written(repo.libgit2.create_blob(data)))


def new_symlink(repo: Repo, target: str) -> File:
    return File(FileMode.LINK, repo.written(repo.libgit2.create_blob(target.encode())))


def edit(repo: Repo, tree: str, files: Mapping[str, File | None]) -> str:
    """Return the tree with these files replaced, or removed where the value is None."""
    if not files:
        return tree
    directories = _read_directories(repo, tree, map(os.fsencode, files))
    for path, file in files.items():
        directory, _, name = os.fsencode(path).rpartition(b"/")
        if file:
            directories[directory][name] = (file.mode, pygit2.Oid(hex=file.id))
        elif not _file_or_tree(directories[directory].get(name))[1]:
            directories[directory].pop(name, None)
    for directory in sorted(directories.keys() - {b""}, reverse=True):  # children first
        parent, _, name = directory.rpartition(b"/")
        if files.get(os.fsdecode(directory)):
            continue  # a file has taken its place
        if entries := directories[directory]:
            directories[parent][name] = (FileMode.TREE, _write(repo, entries))
        elif _file_or_tree(directories[parent].get(name))[1]:
            del directories[parent][name]
    return str(_write(repo, directories[b""]))


def _read_directories(
    repo: Repo, tree: str, paths: Iterable[bytes]
) -> dict[bytes, dict[bytes, _Entry]]:
    """Return copies of the entries of the top directory, and of each that leads to a path."""
    directories = {b"": dict(_entries(repo, tree))}
    for path in paths:
        parent = b""
        for name in path.split(b"/")[:-1]:
            directory = posixpath.join(parent, name)
            if directory not in directories:
                subtree = _file_or_tree(directories[parent].get(name))[1]
                directories[directory] = dict(_entries(repo, subtree))
            parent = directory
    return directories


def _write(repo: Repo, entries: dict[bytes, _Entry]) -> pygit2.Oid:
    """Write a raw tree object, since pygit2's TreeBuilder rejects names that are not UTF-8."""
    order = sorted(entries, key=lambda n: n + b"/" if entries[n][0] == FileMode.TREE else n)
    data = b"".join(b"%o %s\0%s" % (entries[name][0], name, entries[name][1].raw) for name in order)
    repo.written(id := repo.libgit2.odb.write(ObjectType.TREE, data))
    return id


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
    data = content(repo, file, _MAX_COUNTED_BYTES)
    return Counter(() if b"\0" in data else data.splitlines())


def diff(repo: Repo, old: str, new: str, *only: str, stat: bool = False) -> str:
    """Return git's diff. A large file is only named, since git would read it whole."""
    large = [c.path for c in changes(repo, old, new) if not stat and _is_large_here(repo, c)]
    options = ("--no-color", "--no-ext-diff", "--no-textconv", "--find-renames")
    sides = (old, copy_paths(repo, new, old, large))
    command = ("-c", "core.quotePath=false", "diff", *options, "--stat" if stat else "--patch")
    named = (f"Large file {path} differs" for path in large if not only or path in only)
    return "\n".join(filter(None, (git_text(repo.top, *command, *sides, "--", *only), *named)))


def hunks(repo: Repo, old: File | None, new: File | None) -> list[list[str]]:
    """Return the lines of each hunk between two versions of a file, with one line of context."""
    before, after = (content(repo, file, _MAX_COUNTED_BYTES) for file in (old, new))
    patch = pygit2.Patch.create_from(before, after, context_lines=1).data
    parts = re.split(r"(?m)^(?=@@ )", patch.decode(errors="replace").replace("\r\n", "\n"))
    return [part.removesuffix("\n").split("\n") for part in parts[1:]]


def _is_large_here(repo: Repo, change: FileChange) -> bool:
    """Return whether either version is large. One that a partial clone lacks is not fetched."""
    ids = (file.id for file in (change.old, change.new) if file and not file.is_repository)
    return any(repo.has_object(id) and repo.size_of(id) > BIG_FILE_BYTES for id in ids)
