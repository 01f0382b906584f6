"""Git for `ralph evolve` and `ralph skills`: trees that travel alone, and candidates' lineage."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pygit2.enums import FileMode, SortMode

from ralph_git.errors import Refusal, StorageError
from ralph_git.history import commits, notes, refs, trees
from ralph_git.history.command import git
from ralph_git.history.repo import Repo, create_repo

CANDIDATES = "refs/ralph/candidates/"


class Step(NamedTuple):
    """A commit with one parent."""

    id: str
    message: str
    before: str
    after: str


def recent_steps(repo: Repo, limit: int) -> Iterator[Step]:
    walk = repo.store.walk(repo.head, SortMode.TOPOLOGICAL) if repo.head else iter(())
    for commit in islice((commit for commit in walk if len(commit.parent_ids) == 1), limit):
        message = commit.raw_message.decode(errors="replace").strip()
        yield Step(str(commit.id), message, str(commit.parents[0].tree_id), str(commit.tree_id))


def resolve_tree(repo: Repo, revision: str) -> str:
    try:
        return repo.git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
    except StorageError:
        raise Refusal(f"{revision} is no commit of this repository.", "Fetch or mend it.") from None


def pack(repo: Repo, tree: str) -> bytes:
    """The tree's objects and no others: no commit, and so nothing that came later."""
    return git(
        repo.top, "pack-objects", "--quiet", "--revs", "--stdout", input=f"{tree}\n".encode()
    )


def unpack(directory: Path, packed: bytes, tree: str) -> Repo:
    """A new repository whose only commit has that tree."""
    repo = create_repo(directory)
    repo.git("config", "commit.gpgsign", "false")
    git(directory, "index-pack", "--stdin", input=packed)
    refs.move(repo, "refs/heads/main", None, commits.write(repo, tree, [], "The task\n"), "task")
    repo.git("read-tree", "--reset", "-u", tree)
    return repo


def as_files(repo: Repo, texts: Mapping[str, str]) -> dict[str, trees.File | None]:
    def file(path: str, text: str) -> trees.File:
        blob = trees.new_file(repo, text.encode(errors="surrogateescape"))
        return blob._replace(mode=FileMode.BLOB_EXECUTABLE) if "/scripts/" in path else blob

    return {path: file(path, text) for path, text in texts.items()}


def as_tree(repo: Repo, texts: Mapping[str, str]) -> str:
    return trees.edit(repo, repo.empty_tree, as_files(repo, texts))


def as_link(repo: Repo, target: str) -> trees.File:
    return trees.new_file(repo, target.encode())._replace(mode=FileMode.LINK)


def record_candidate(
    repo: Repo, name: str, texts: Mapping[str, str], parents: Sequence[str], message: str
) -> str:
    def commit() -> str:
        tree = as_tree(repo, texts)
        return commits.write(
            repo, tree, (refs.target(repo, CANDIDATES + p) for p in parents), message
        )

    return refs.ensure(repo, CANDIDATES + name, commit)


def add_score(repo: Repo, commit: str, line: str) -> None:
    lines = (notes.read(repo, refs.target(repo, notes.REF), commit) or "").splitlines()
    if line not in lines:
        notes.write(repo, {commit: "\n".join([*lines, line]) + "\n"}, "score a candidate")
