"""A repository: pygit2 for objects and refs, the git command for the index and the work tree."""

import os
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import pygit2
from pygit2.enums import Option, RepositoryOpenFlag, SortMode

from ralph_git.errors import Refusal, StorageError
from ralph_git.history.command import git

# Git sets these for hooks. Inherited, they would aim us and the agent at another repository.
_LOCATING_VARIABLES = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE"),
    "GIT_QUARANTINE_PATH",
)
# Our ids come from git or from libgit2 itself. Looking each up again took a tenth of a round.
pygit2.option(Option.ENABLE_STRICT_OBJECT_CREATION, False)

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


@dataclass(frozen=True, eq=False)
class Repo:
    top: Path
    git_dir: Path  # this work tree's own
    common_dir: Path
    store: pygit2.Repository

    def git(self, *arguments: str) -> str:
        return os.fsdecode(git(self.top, *arguments)).removesuffix("\n")

    def log(self) -> str:
        return self.git("log", "--no-color")

    def config(self, key: str, *options: str) -> str:
        return self.git("config", "--default=", *options, "--get", key)

    def private(self, name: str) -> Path:
        """A file of ours about this work tree. Nothing in it is history."""
        return _inside(self.git_dir / "ralph") / name

    def shared(self, name: str) -> Path:
        """The same, about all work trees."""
        return _inside(self.common_dir / "ralph") / name

    @cached_property
    def home(self) -> Path:
        """The checkout that holds .ralph/: for a work tree of ours, the one it was made from."""
        pointer = self.git_dir / "ralph" / "home"
        return Path(os.fsdecode(pointer.read_bytes())) if pointer.exists() else self.top

    @property
    def branch(self) -> str:
        target = self.store.references["HEAD"].target
        return target.removeprefix("refs/heads/") if isinstance(target, str) else ""

    @property
    def head(self) -> str | None:
        return None if self.store.head_is_unborn else str(self.store.head.target)

    @cached_property
    def empty_tree(self) -> str:
        return str(self.store.TreeBuilder().write())

    def commit(self, id: str) -> pygit2.Commit:
        return self.store[id].peel(pygit2.Commit)

    def tree_of(self, commit: str | None) -> str:
        return str(self.commit(commit).tree_id) if commit else self.empty_tree

    def contains(self, commit: str, ancestor: str) -> bool:
        return commit == ancestor or self.store.descendant_of(commit, ancestor)

    def commits(self, tip: str, *without: str) -> list[pygit2.Commit]:
        """As `git log TIP --not WITHOUT`, newest first."""
        walker = self.store.walk(tip, SortMode.TOPOLOGICAL)
        for commit in without:
            walker.hide(commit)
        return list(walker)

    @property
    def operation(self) -> str:
        """What git is in the middle of, if anything."""
        return next((op for file, op in _OPERATIONS.items() if (self.git_dir / file).exists()), "")

    def refuse_if_mid_operation(self) -> None:
        if operation := self.operation:
            raise Refusal(
                f"this repository is in the middle of a {operation}.",
                f"Finish it (git {operation} --continue) or drop it (git {operation} --abort).",
            )

    @cached_property
    def hooks_dir(self) -> Path:
        configured = self.store.config
        if "core.hooksPath" in configured:
            return self.top / Path(str(configured["core.hooksPath"])).expanduser()
        return self.common_dir / "hooks"

    def commit_hooks(self) -> list[Path]:
        names = ("pre-commit", "prepare-commit-msg", "commit-msg", "post-commit")
        return [hook for name in names if os.access(hook := self.hooks_dir / name, os.X_OK)]


def open_repo(directory: Path) -> Repo:
    forget_inherited_repository()
    try:
        places = git(
            directory,
            *("rev-parse", "--path-format=absolute"),
            *("--show-toplevel", "--git-dir", "--git-common-dir"),
            env={"LC_ALL": "C"},
        )
    except StorageError as error:
        raise _no_work_tree(directory, str(error)) from None
    top, git_dir, common_dir = map(Path, os.fsdecode(places).split("\n")[-4:-1])
    try:
        store = pygit2.Repository(git_dir, RepositoryOpenFlag.NO_SEARCH)
    except (pygit2.GitError, ValueError) as error:
        raise Refusal(
            f"pygit2 cannot open this repository's format ({error}).",
            "Work in a clone that has SHA-1 objects and refs stored as files, git's defaults.",
        ) from None
    return Repo(top, git_dir, common_dir, store)


def create_repo(directory: Path) -> Repo:
    forget_inherited_repository()
    git(directory, "init", "--quiet", "--initial-branch=main")
    return open_repo(directory)


def git_version() -> str:
    return git(Path("/"), "version").decode().strip()


def forget_inherited_repository() -> None:
    for name in _LOCATING_VARIABLES:
        os.environ.pop(name, None)


def _no_work_tree(directory: Path, said: str) -> Refusal:
    if "not a git repository" in said:
        return Refusal(
            f"{directory} is not in a git repository.", "Go to your project, or run: git init"
        )
    if "must be run in a work tree" in said:
        return Refusal(
            f"{directory} is a bare repository, or inside .git: it has no files to work on.",
            "Go to a checkout, or make one with git clone.",
        )
    return Refusal("git cannot open this repository.", said)


@cache
def _inside(directory: Path) -> Path:
    directory.mkdir(exist_ok=True)
    return directory
