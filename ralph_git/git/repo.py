"""A repository and its commits. pygit2 handles objects and refs; the git command handles files."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import pygit2
from pygit2.enums import Option, RepositoryOpenFlag, SortMode

from ralph_git.errors import RalphError, StorageError
from ralph_git.git.command import git, git_text

# All our ids come from git or libgit2. Validating each again costs a tenth of a round.
pygit2.option(Option.ENABLE_STRICT_OBJECT_CREATION, False)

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

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


@dataclass(frozen=True, eq=False)
class Repo:
    top: Path
    git_dir: Path  # per work tree
    common_dir: Path
    libgit2: pygit2.Repository  # for use inside git/ only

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
    def branch(self) -> str:
        target = self.libgit2.references["HEAD"].target
        return target.removeprefix("refs/heads/") if isinstance(target, str) else ""

    @property
    def head(self) -> str | None:
        return None if self.libgit2.head_is_unborn else str(self.libgit2.head.target)

    @cached_property
    def empty_tree(self) -> str:
        return str(self.libgit2.TreeBuilder().write())

    def has_object(self, id: str) -> bool:
        return id in self.libgit2

    def resolve(self, revision: str, kind: Literal["commit", "tree"]) -> str | None:
        arguments = ("--verify", "--end-of-options", f"{revision}^{{{kind}}}")
        with suppress(StorageError):
            return git_text(self.top, "rev-parse", *arguments)
        return None

    def commit(self, id: str) -> Commit:
        return _as_commit(self.libgit2[id].peel(pygit2.Commit))

    def tree_of(self, commit: str | None) -> str:
        return str(self.libgit2[commit].peel(pygit2.Commit).tree_id) if commit else self.empty_tree

    def contains(self, commit: str | None, ancestor: str) -> bool:
        return bool(commit and (commit == ancestor or self.libgit2.descendant_of(commit, ancestor)))

    def merge_base(self, one: str, other: str) -> str | None:
        base = self.libgit2.merge_base(one, other)
        return str(base) if base else None

    def walk(self, tip: str | None, *without: str) -> Iterator[Commit]:
        """Yield the commits of `git log TIP --not WITHOUT`, newest first."""
        if tip:
            walker = self.libgit2.walk(tip, SortMode.TOPOLOGICAL)
            for commit in without:
                walker.hide(commit)
            yield from map(_as_commit, walker)

    def log_text(self) -> str:
        return git_text(self.top, "log", "--no-color")

    @property
    def operation(self) -> str:
        """The merge, rebase, cherry-pick or revert that is in progress, if any."""
        return next((op for file, op in _OPERATIONS.items() if (self.git_dir / file).exists()), "")

    def refuse_if_mid_operation(self) -> None:
        if operation := self.operation:
            raise RalphError(
                f"this repository is in the middle of a {operation}.",
                f"Finish it (git {operation} --continue) or drop it (git {operation} --abort).",
            )

    def quit_operation(self) -> None:
        """Forget the operation in progress, and leave HEAD, the index and the files as they are."""
        if self.operation:
            self.libgit2.state_cleanup()

    @cached_property
    def hooks_dir(self) -> Path:
        config = self.libgit2.config
        if "core.hooksPath" in config:
            return self.top / Path(str(config["core.hooksPath"])).expanduser()
        return self.common_dir / "hooks"

    def commit_hooks(self) -> list[Path]:
        names = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
        return [hook for name in names if os.access(hook := self.hooks_dir / name, os.X_OK)]


def open_repo(directory: Path) -> Repo:
    try:
        output = git(
            directory,
            *("rev-parse", "--path-format=absolute"),
            *("--show-toplevel", "--git-dir", "--git-common-dir"),
            env={"LC_ALL": "C"},
        )
    except StorageError as error:
        raise _no_work_tree(directory, str(error)) from None
    top, git_dir, common_dir = map(Path, os.fsdecode(output).split("\n")[-4:-1])
    try:
        libgit2 = pygit2.Repository(git_dir, RepositoryOpenFlag.NO_SEARCH)
    except (pygit2.GitError, ValueError) as error:
        raise RalphError(
            f"pygit2 cannot open this repository's format ({error}).",
            "Work in a clone that has SHA-1 objects and refs stored as files, git's defaults.",
        ) from None
    return Repo(top, git_dir, common_dir, libgit2)


def create_repo(directory: Path) -> Repo:
    git(directory, "init", "--quiet", "--initial-branch=main")
    return open_repo(directory)


def git_version() -> str:
    return git_text(Path("/"), "version")


def _as_commit(commit: pygit2.Commit) -> Commit:
    parents, message = map(str, commit.parent_ids), commit.raw_message.decode(errors="replace")
    return Commit(str(commit.id), str(commit.tree_id), tuple(parents), message)


def _no_work_tree(directory: Path, stderr: str) -> RalphError:
    if "not a git repository" in stderr:
        return RalphError(
            f"{directory} is not in a git repository.", "Go to your project, or run: git init"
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
