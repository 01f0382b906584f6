"""A locked checkout: turning its files into a tree, and a tree into its files."""

import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ralph_git.errors import BusyError, Warn
from ralph_git.git import commits, excludes, nested, trees
from ralph_git.git.environment import clean_environment
from ralph_git.git.excludes import CheckArtifacts, parent_directories
from ralph_git.git.index import Index
from ralph_git.git.locks import is_locked, try_lock
from ralph_git.git.repo import Repo
from ralph_git.git.trees import FileChange
from ralph_git.sandbox import reaper
from ralph_git.sandbox.policy import Sandbox
from ralph_git.sandbox.process import Shell
from ralph_git.text import join_names, one_line


class BranchMoved(Exception):
    """Someone switched branch, reset it or began a merge, so the run must not touch the files."""


class ExpectedHead(NamedTuple):
    """A branch that must stay checked out, and a commit that must stay on it."""

    branch: str
    commit: str


@dataclass(frozen=True)
class Workspace:
    """Made by `open_workspace`. All copies of one share its lock and its index."""

    repo: Repo
    index: Index
    artifacts: CheckArtifacts
    shell: Shell  # runs commands here
    warn: Warn
    owner: str  # overwritten files are saved under refs/ralph/saved/OWNER/
    expected: ExpectedHead | None = None
    _warnings: set[str] = field(default_factory=set)

    def with_owner(self, owner: str) -> "Workspace":
        return replace(self, owner=owner)

    def with_shell(self, shell: Shell) -> "Workspace":
        return replace(self, shell=shell)

    def expecting(self, head: ExpectedHead | None) -> "Workspace":
        """Return a copy whose `raise_if_moved` compares HEAD with this."""
        return replace(self, expected=head)

    def snapshot(self, include: Collection[str] = ()) -> str:
        """Return the tree that `git add -A` would give, without the excluded files.

        The files in `include` are added even if git ignores them.
        """
        status = self.index.status()
        if self._enter_nested_repositories(status):
            status = self.index.status()
        self._update_artifacts(status, add_new=False)
        excluded = {path for path, code in status.items() if self._is_excluded(path, code)}
        removed = {path for path, code in status.items() if code[1] == "D"}
        edited = {path for path, code in status.items() if code[1] not in " D"} - excluded
        committed = self.repo.tree_of(self.repo.head)
        existing = (path for path in include if (self.repo.top / path).is_file())
        edited |= {p for p in existing if p in status or not trees.find(self.repo, committed, p)}
        self.index.update(edited, removed | {path for path in excluded if status[path] != "??"})
        return self.index.tree_from(committed, {*status, *edited})

    def exclude_new_files(self) -> str:
        """Keep all untracked files out of commits, and return the tree of the tracked ones."""
        status = self.index.status()
        self._update_artifacts(status, add_new=True)
        edited = (path for path, code in status.items() if code[1] not in " ?D")
        self.index.update(edited, (path for path, code in status.items() if code[1] == "D"))
        return self.index.tree()

    def restore(
        self, source: str, paths: Collection[str], description: str, known: Collection[str] = ()
    ) -> str:
        """Save the files on disk, then check out these paths from the source tree.

        Returns the saved commit. Nothing is saved if the files are one of the `known` trees.
        """
        current = self.exclude_new_files()
        saved = "" if current in known else self.save(current, description)
        self.index.check_out(trees.copy_paths(self.repo, current, source, paths))
        if any(map(is_gitignore, paths)):
            self.exclude_new_files()  # files that only the old rules ignored are not new work
        return saved

    def save(self, tree: str, description: str) -> str:
        return commits.save_tree(self.repo, self.owner, tree, description)

    def raise_if_moved(self) -> None:
        repo, expected = self.repo, self.expected
        if expected and (
            repo.branch != expected.branch
            or repo.operation
            or not repo.contains(repo.head, expected.commit)
        ):
            raise BranchMoved

    def staged_tree(self) -> str:
        """Return the tree of what is staged. Call it before `snapshot`, which stages everything."""
        added = (path for path, code in self.index.status().items() if code[0] == "A")
        self.index.update(remove=[path for path in added if self._is_excluded(path, "A ")])
        return self.index.tree()

    def ignored(self) -> list[str]:
        """List the ignored paths, without caches. An ignored directory is listed as one path."""
        found = self.index.files("--others", "--ignored", "--exclude-standard", "--directory")
        return [path for path in found if not excludes.is_cache(path)]

    def remember_ignored(self) -> None:
        self.artifacts.remember_ignored(self.ignored())

    def newly_ignored(self) -> list[str]:
        """List the ignored paths that may be work: they are new, and are not build output."""
        new = (path for path in self.ignored() if not self.artifacts.was_ignored(path))
        return [path for path in new if not excludes.is_build_output(path)]

    def excluded(self) -> list[str]:
        """List the paths that are ignored or that checks left behind."""
        return sorted({*self.ignored(), *self.artifacts.paths})

    @property
    def has_left_out_files(self) -> bool:
        """Whether a snapshot has met a secret, a large file or a nested repository."""
        return bool(self._warnings)

    def uncommitted_in_submodules(self) -> list[str]:
        links = (line for line in self.index.files("--stage") if line.startswith("160000"))
        paths = (line.partition("\t")[2] for line in links)
        return list(nested.uncommitted_files(self.repo.top, paths))

    def unsafe_changes(self, old: str, new: str) -> list[FileChange]:
        """List the changes between two trees that would overwrite a file git has no copy of."""
        every = trees.changes(self.repo, old, new)
        changes = (change for change in every if not (change.new and change.new.is_repository))
        untracked = set(self.index.files("--others"))
        taken = untracked | {parent for path in untracked for parent in parent_directories(path)}
        assumed_unchanged = {line[2:] for line in self.index.files("-v") if line[0] in "hsS"}

        def is_unsafe(change: FileChange) -> bool:
            path = change.path
            is_in_the_way = path in taken or not untracked.isdisjoint(parent_directories(path))
            is_assumed_unchanged = path in assumed_unchanged and (self.repo.top / path).exists()
            return is_assumed_unchanged or (is_in_the_way and not change.old)

        return list(filter(is_unsafe, changes))

    def _update_artifacts(self, status: dict[str, str], add_new: bool) -> None:
        if added := self.artifacts.update(_untracked(status), add_new):
            self.warn(f"left on disk, but kept out of commits: {join_names(added)}")

    def _is_excluded(self, path: str, code: str) -> bool:
        if code != "??" and "A" not in code:
            return False
        if code == "??" and (path in self.artifacts.paths or excludes.is_cache(path)):
            return True
        if reason := excludes.exclusion_reason(self.repo.top / path):
            self._warn_once(f"not committed: {one_line(path)} {reason}. Add it to .gitignore.")
        return bool(reason)

    def _enter_nested_repositories(self, status: dict[str, str]) -> bool:
        """Have git add the files of nested repositories with no commit. Return if there are any.

        Git refuses such a repository, but enters it once the index has an entry there.
        """
        top = self.repo.top
        found = {path for path in _untracked(status) if (top / path / ".git").is_dir()}
        empty = {path for path in found if not nested.has_commit(top / path)}
        for path in map(one_line, sorted(found - empty)):
            self._warn_once(f"{path} is a repository itself: only its commit id is recorded")
        if empty:
            self.index.add_empty(f"{path}/.ralph-opened" for path in empty)
        return bool(empty)

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.warn(text)


@contextmanager
def open_workspace(repo: Repo, warn: Warn, owner: str = "workspace") -> Iterator[Workspace]:
    """Lock the work tree. Its shell has no sandbox until `with_shell` gives it one."""
    busy = BusyError(
        f"another run is working in {repo.top}.",
        "See it with `ralph status`, end it with `ralph stop`, or run beside it with --worktree.",
    )
    with try_lock(repo.private_file("lock"), busy):
        index = Index(repo)
        index.discard()
        shell = Shell(repo.top, Sandbox(), reaper.new_marker(), clean_environment())
        try:
            yield Workspace(repo, index, CheckArtifacts(repo), shell, warn, owner)
        finally:
            index.discard()


def is_in_use(repo: Repo) -> bool:
    return is_locked(repo.private_file("lock"))


def is_gitignore(path: str) -> bool:
    return posixpath.basename(path) == ".gitignore"


def _untracked(status: dict[str, str]) -> list[str]:
    return [path for path, code in status.items() if code == "??" and not excludes.is_cache(path)]
