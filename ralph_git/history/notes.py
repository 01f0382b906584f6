"""Reflections and decisions, as Markdown notes on the rounds' commits."""

import re
from collections.abc import Mapping

import pygit2
from pygit2.enums import FileMode

from ralph_git.history import commits, refs
from ralph_git.history.locks import holding
from ralph_git.history.repo import Repo
from ralph_git.text import plain

REF = "refs/notes/ralph"
_HEADING = re.compile(r"^#{1,6} *(reflection|decision)s?:? *$", re.IGNORECASE | re.MULTILINE)


def compose(reflection: str, decision: str) -> str:
    sections = {"Reflection": reflection, "Decision": decision}
    escaped = {title: _HEADING.sub(r"\\\g<0>", text) for title, text in sections.items()}
    note = "\n".join(f"## {title}\n{text}\n" for title, text in escaped.items() if text)
    return note or "## Decision\n"  # a place for a person to write one


def parse(note: str) -> tuple[str, str]:
    """Reflection and decision. What a person wrote under no heading is a decision."""
    untitled, *rest = _HEADING.split(note)
    sections = {"reflection": [], "decision": [untitled]}
    for title, text in zip(rest[::2], rest[1::2], strict=True):
        sections[title.lower()].append(text)
    reflection, decision = ("\n".join(map(str.strip, texts)).strip() for texts in sections.values())
    return reflection, decision


def read(repo: Repo, tip: str | None, commit: str) -> str | None:
    tree, name = (repo.commit(tip).tree if tip else None), commit
    # Git deepens and flattens the fan-out as the number of notes changes.
    while isinstance(tree, pygit2.Tree) and name:
        if name in tree:
            return plain(tree[name].peel(pygit2.Blob).data.decode("utf-8-sig", "replace"))
        tree, name = (tree[name[:2]].peel(pygit2.Tree) if name[:2] in tree else None), name[2:]
    return None


def write(repo: Repo, notes: Mapping[str, str], why: str) -> str:
    """Add or replace notes, by commit. The old text stays in the ref's history."""

    def on_top_of(tip: str | None) -> str:
        return commits.write(repo, with_notes(repo, tip, notes), [tip], f"ralph: {why}\n")

    return refs.update(repo, REF, on_top_of, why)


def with_notes(repo: Repo, tip: str | None, notes: Mapping[str, str]) -> str:
    tree = repo.tree_of(tip)
    for commit, text in notes.items():
        tree = _insert(repo, tree, commit, repo.store.create_blob(text.encode()), top=True)
    return tree


def _insert(repo: Repo, tree: str, name: str, blob: pygit2.Oid, top: bool = False) -> str:
    """Never at the top: pygit2's flat create_note rewrites a list of all notes for each new one."""
    builder = repo.store.TreeBuilder(tree)
    folder = builder.get(name[:2])
    if builder.get(name) is not None or not (top or folder is not None):
        builder.insert(name, blob, FileMode.BLOB)
    else:
        inner = repo.empty_tree if folder is None else str(folder.id)
        builder.insert(name[:2], _insert(repo, inner, name[2:], blob), FileMode.TREE)
    return str(builder.write())


def show_in_git_log(repo: Repo) -> None:
    """Also has a rebase carry them along."""
    with holding(repo.shared("refs.lock")):
        for key in ("notes.displayRef", "notes.rewriteRef"):
            if REF not in repo.store.config.get_multivar(key):
                refs.outwait(repo.common_dir / "config.lock")
                repo.git("config", "--local", "--add", key, REF)
