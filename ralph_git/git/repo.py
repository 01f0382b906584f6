"""A repository and its commits. pygit2 handles objects; the git command handles files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import pygit2
from pygit2.enums import Option, RepositoryOpenFlag

from ralph_git.errors import RalphError, StorageError
from ralph_git.git.command import git, git_text, split_paths
from ralph_git.git.gc import GcGuard
from ralph_git.git.ref_stores import CommandRefs, LibraryRefs, RefStore
from ralph_git.text import join_names

# All our ids come from git or libgit2. Validating each again costs a tenth of a round.
pygit2.option(Option.ENABLE_STRICT_OBJECT_CREATION, False)
# Git has applied safe.directory by the time that libgit2 opens a repository.
pygit2.option(Option.SET_OWNER_VALIDATION, False)

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Commit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    message: str
    committer: str  # the name

    @property
    def first_parent(self) -> str | None:
        return self.parents[0] if self.parents else None

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class Head(NamedTuple):
    """What is checked out."""

    branch: str  # empty if HEAD is detached
    commit: str | None
    operation: str = ""  # a merge or the like that is in progress


@dataclass(frozen=True, eq=False)
class Repo:
    top: Path
    git_dir: Path  # per work tree
    common_dir: Path
    libgit2: pygit2.Repository  # for use inside git/ only
    ref_store: RefStore

    @cached_property
    def gc(self) -> GcGuard:
        return GcGuard(self.top, self.common_dir, self.libgit2)

    @property
    def work_tree_id(self) -> str:
        return "main" if self.git_dir == self.common_dir else f"linked-{self.git_dir.name}"

    def config(self, key: str, *options: str) -> str:
        return git_text(self.top, "config", "--default=", *options, "--get", key)

    def private_file(self, name: str) -> Path:
        """Return the path for one of ralph's state files about this work tree."""
        return self._private_dir / name

    def shared_file(self, name: str) -> Path:
        """Return the path for one of ralph's state files about all work trees."""
        return self._shared_dir / name

    @cached_property
    def _private_dir(self) -> Path:
        return _ensure_directory(self.git_dir / "ralph")

    @cached_property
    def _shared_dir(self) -> Path:
        return _ensure_directory(self.common_dir / "ralph")

    @cached_property
    def home(self) -> Path:
        """The checkout that has .ralph/. For a work tree that ralph added, that is the user's."""
        pointer = self.git_dir / "ralph" / "home"
        return Path(os.fsdecode(pointer.read_bytes())) if pointer.exists() else self.top

    @property
    def is_added_by_ralph(self) -> bool:
        return self.top != self.home

    @property
    def branch(self) -> str:
        return self.ref_store.head_ref().removeprefix("refs/heads/")

    @property
    def head(self) -> str | None:
        return self.ref_store.target("HEAD")

    @property
    def empty_tree(self) -> str:
        return self.written(self.libgit2.TreeBuilder().write())

    def has_object(self, id: str) -> bool:
        return id in self.libgit2.odb  # the repository's own test would read the object

    def written(self, id: pygit2.Oid | str) -> str:
        """Return the id of a new object. On a full disk, libgit2 can return one without writing."""
        if not self.has_object(id := str(id)):
            raise StorageError(
                f"an object could not be written to {self.common_dir}. Is the disk full?"
            )
        return id

    def object(self, id: str) -> pygit2.Object:
        return self.libgit2[self._downloaded(id)]

    def size_of(self, id: str) -> int:
        return self.libgit2.odb.read_header(self._downloaded(id))[1]

    def _downloaded(self, id: str) -> str:
        """Return the id once its object is here. In a partial clone, git fetches it on demand."""
        if not self.has_object(id):
            git(self.top, "cat-file", "-t", id)
        return id

    def resolve(self, revision: str, kind: Literal["commit", "tree"]) -> str | None:
        arguments = ("--verify", "--end-of-options", f"{revision}^{{{kind}}}")
        with suppress(StorageError):
            return git_text(self.top, "rev-parse", *arguments)
        return None

    def commit(self, id: str) -> Commit:
        return _as_commit(self.object(id).peel(pygit2.Commit))

    def tree_of(self, commit: str | None) -> str:
        return self.commit(commit).tree if commit else self.empty_tree

    def contains(self, commit: str | None, ancestor: str) -> bool:
        if commit is None or commit == ancestor:
            return commit is not None
        return not git(self.top, "rev-list", "--max-count=1", ancestor, f"^{commit}")

    def merge_bases(self, one: str, other: str) -> list[str]:
        # This prints both commits, and then each merge base after a caret.
        lines = git_text(self.top, "rev-parse", f"{one}...{other}").split()
        return [line[1:] for line in lines[2:]]

    def walk(self, tip: str | None, *without: str) -> Iterator[Commit]:
        """Yield the commits of `git log TIP --not WITHOUT`, newest first."""
        if tip and tip not in without:
            ids = git_text(self.top, "rev-list", "--topo-order", tip, "--not", *without).split()
            yield from map(self.commit, ids)

    def with_line(self, tip: str | None, since: str, line: str) -> Iterator[Commit]:
        """Yield the commits that `since` lacks and whose message has this text, newest first."""
        if tip and self.has_object(since):
            found = git_text(self.top, "rev-list", "-F", f"--grep={line}", tip, f"^{since}")
            yield from map(self.commit, found.split())

    def first_parents(self, tip: str) -> Iterator[Commit]:
        """Yield a commit and its first parents, as far as this clone has them."""
        id: str | None = tip
        while id and self.has_object(id):
            yield (commit := self.commit(id))
            id = commit.first_parent

    @property
    def operation(self) -> str:
        """The merge, rebase, cherry-pick or revert that is in progress, if any."""
        names = os.listdir(self.git_dir)  # noqa: PTH208
        if "reftable" in names:  # there these two are no files
            names += filter(self.ref_store.target, ("CHERRY_PICK_HEAD", "REVERT_HEAD"))
        return next((operation for name, operation in _OPERATIONS.items() if name in names), "")

    def read_head(self) -> Head:
        return Head(self.branch, self.head, self.operation)

    def refuse_if_mid_operation(self) -> None:
        if operation := self.operation:
            raise RalphError(
                f"this repository is in the middle of a {operation}.",
                f"Finish it (git {operation} --continue) or drop it (git {operation} --abort).",
            )
        if not self.is_added_by_ralph:  # there, they are the agent's to resolve
            self.refuse_if_unmerged()

    def refuse_if_unmerged(self) -> None:
        """Refuse conflicts, which `git stash pop` leaves without any operation in progress."""
        entries = split_paths(git(self.top, "ls-files", "--unmerged", "-z"))
        if names := join_names(sorted({entry.partition("\t")[2] for entry in entries})):
            raise RalphError(
                f"there are unresolved conflicts in {names}.",
                "Resolve them, and `git add` those files.",
            )

    def quit_operation(self) -> None:
        """Forget the operation in progress, and leave HEAD, the index and the files as they are."""
        if operation := self.operation:
            is_am = (self.git_dir / "rebase-apply/applying").exists()
            git(self.top, "am" if is_am else operation, "--quit")

    @cached_property
    def hooks_dir(self) -> Path:
        # The last value is the one with which ralph turns hooks off.
        *paths, _ = split_paths(
            git(self.top, "config", "-z", "--path", "--get-all", "core.hooksPath")
        )
        return self.top / paths[-1] if paths else self.common_dir / "hooks"

    def commit_hooks(self) -> list[Path]:
        names = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
        return [hook for name in names if os.access(hook := self.hooks_dir / name, os.X_OK)]


def open_repo(directory: Path) -> Repo:
    try:
        output = git(
            directory,
            *("rev-parse", "--show-object-format", "--path-format=absolute"),
            *("--show-toplevel", "--git-dir", "--git-common-dir"),
            env={"LC_ALL": "C"},
        )
    except StorageError as error:
        raise _no_work_tree(directory, str(error)) from None
    object_format, *paths = os.fsdecode(output).split("\n")[:4]
    if object_format != "sha1":
        raise RalphError(
            f"this repository's object format is {object_format}, which pygit2 cannot read.",
            "Work in one that was made with: git init --object-format=sha1",
        )
    top, git_dir, common_dir = map(Path, paths)
    try:
        libgit2 = pygit2.Repository(git_dir, RepositoryOpenFlag.NO_SEARCH)
        return Repo(top, git_dir, common_dir, libgit2, LibraryRefs(libgit2))
    except pygit2.GitError:  # an extension that libgit2 does not know; it can still read objects
        objects = pygit2.Repository()
        objects.set_odb(pygit2.Odb(str(common_dir / "objects")))
        return Repo(top, git_dir, common_dir, objects, CommandRefs(top))


def create_repo(directory: Path) -> Repo:
    git(directory, "init", "--quiet", "--initial-branch=main", "--object-format=sha1")
    return open_repo(directory)


def git_version() -> str:
    return git_text(Path("/"), "version")


def _as_commit(commit: pygit2.Commit) -> Commit:
    parents, message = map(str, commit.parent_ids), commit.raw_message.decode(errors="replace")
    committer = commit.committer.raw_name.decode(errors="replace")
    return Commit(str(commit.id), str(commit.tree_id), tuple(parents), message, committer)


def _no_work_tree(directory: Path, stderr: str) -> RalphError:
    if "not a git repository" in stderr:
        return RalphError(
            f"{directory} is not in a git repository.",
            'Go to your project, or run: git init. In an empty directory: ralph plan "IDEA"',
        )
    if "must be run in a work tree" in stderr:
        return RalphError(
            f"{directory} is a bare repository, or inside .git: it has no files to work on.",
            "Go to a checkout, or make one with git clone.",
        )
    return RalphError("git cannot open this repository.", stderr)


def _ensure_directory(directory: Path) -> Path:
    directory.mkdir(exist_ok=True)
    return directory
