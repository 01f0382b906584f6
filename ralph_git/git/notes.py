"""Reading and writing the git notes under refs/notes/ralph."""

from collections.abc import Mapping

import pygit2
from pygit2.enums import FileMode

from ralph_git.git import commits, refs, trees
from ralph_git.git.command import git, split_paths
from ralph_git.git.git_locks import write_locked
from ralph_git.git.repo import Repo
from ralph_git.text import sanitize

REF = "refs/notes/ralph"


def tip(repo: Repo) -> str | None:
    return refs.target(repo, REF)


def read(repo: Repo, notes_commit: str | None, commit: str) -> str | None:
    """Return a commit's note, as of one commit of the notes ref."""
    tree, name = (repo.libgit2[notes_commit].peel(pygit2.Tree) if notes_commit else None), commit
    # Git deepens and flattens the fan-out as the number of notes changes.
    while isinstance(tree, pygit2.Tree) and name:
        if name in tree:
            return sanitize(tree[name].peel(pygit2.Blob).data.decode("utf-8-sig", "replace"))
        tree, name = (tree[name[:2]].peel(pygit2.Tree) if name[:2] in tree else None), name[2:]
    return None


def write(repo: Repo, notes: Mapping[str, str], reason: str) -> str:
    """Add or replace notes, by commit, and return the new tip. The ref's history keeps the old."""

    def on_top_of(parent: str | None) -> str:
        return commits.write(repo, with_notes(repo, parent, notes), [parent], f"ralph: {reason}\n")

    return refs.update(repo, REF, on_top_of, reason)


def with_notes(repo: Repo, notes_commit: str | None, notes: Mapping[str, str]) -> str:
    """Return the tree of a notes commit with these notes added."""
    tree = repo.tree_of(notes_commit)
    for commit, text in notes.items():
        tree = _insert(repo, tree, commit, trees.new_file(repo, text.encode()).id, top=True)
    return tree


def _insert(repo: Repo, tree: str, name: str, blob: str, top: bool = False) -> str:
    """Insert a note below a fan-out directory.

    pygit2's create_note keeps a flat tree, and so rewrites a list of all notes for each new one.
    """
    builder = repo.libgit2.TreeBuilder(tree)
    folder = builder.get(name[:2])
    if builder.get(name) is not None or not (top or folder is not None):
        builder.insert(name, blob, FileMode.BLOB)
    else:
        inner = repo.empty_tree if folder is None else str(folder.id)
        builder.insert(name[:2], _insert(repo, inner, name[2:], blob), FileMode.TREE)
    return repo.written(builder.write())


def show_in_git_log(repo: Repo) -> None:
    """Configure git to show these notes in `git log` and to copy them in a rebase."""

    def add_missing_keys() -> None:
        entries = split_paths(git(repo.top, "config", "--list", "-z"))
        for key in ("notes.displayRef", "notes.rewriteRef"):
            if f"{key.lower()}\n{REF}" not in entries:
                git(repo.top, "config", "--local", "--add", key, REF)

    write_locked(repo, [repo.common_dir / "config.lock"], add_missing_keys)
