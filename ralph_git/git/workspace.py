"""A locked checkout, and turning its files into a tree."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from ralph_git.errors import BusyError, Warn
from ralph_git.git import (
    conflicts,
    excludes,
    index_lock,
    nested,
    saved,
    set_aside,
    trees,
    worktrees,
)
from ralph_git.git.artifacts import CheckArtifacts
from ralph_git.git.environment import clean_environment
from ralph_git.git.index import Index
from ralph_git.git.left_out import LeftOut
from ralph_git.git.locks import is_locked, try_lock
from ralph_git.git.pins import Pins
from ralph_git.git.private_values import ProjectSecrets
from ralph_git.git.repo import Head, Repo
from ralph_git.sandbox import reaper
from ralph_git.sandbox.policy import Sandbox
from ralph_git.sandbox.process import Shell
from ralph_git.text import one_line


class BranchMoved(Exception):
    """Someone committed, switched branch, reset it, began a merge or left conflicts meanwhile."""


@dataclass(frozen=True)
class Workspace:
    """Made by `open_workspace`. All copies of one share its lock, its index and its pins."""

    repo: Repo
    index: Index
    pins: Pins  # has every tree that a method here returns
    left_out: LeftOut
    shell: Shell  # runs commands here
    warn: Warn
    warn_once: Warn  # drops a text that it has passed on before
    owner: str  # overwritten files are saved under this name
    expected: Head | None = None

    def for_run(self, name: str, ignored_at_start: Collection[str]) -> "Workspace":
        left_out = replace(self.left_out, run=name, ignored_at_start=frozenset(ignored_at_start))
        return replace(self, owner=name, left_out=left_out)

    def with_shell(self, shell: Shell) -> "Workspace":
        return replace(self, shell=shell)

    def expecting(self, head: Head | None) -> "Workspace":
        """Return a copy that changes no file and no branch unless HEAD is still this."""
        return replace(self, expected=head)

    def raise_if_moved(self) -> None:
        if self.expected and self.repo.read_head() != self.expected:
            raise BranchMoved

    @property
    def secrets(self) -> ProjectSecrets:
        return self.left_out.secrets

    def snapshot(self) -> str:
        """Return the tree that `git add -A` would give, without the excluded files."""
        self.secrets.refresh()
        return self.index.pinned(self._stage_all)

    def hold_back(self, secrets: Iterable[str]) -> None:
        """Keep these values out of all later snapshots too."""
        self.left_out.given.update(dict.fromkeys(secrets, "secret"))

    def held_back(self) -> dict[str, str]:
        """Return the files that the last snapshot held back, each with the cause and the fix."""
        reasons = self.left_out.held_back
        status = self.index.status() if reasons else {}
        unstaged = {path for path, code in status.items() if code[1] in "M?"}
        return {path: reason for path, reason in reasons.items() if path in unstaged}

    def tracked_tree(self, new_are_artifacts: bool = False) -> str:
        """Return the tree of the tracked files, and optionally keep the others out of commits."""

        def stage() -> str:
            committed, status = self._status(with_untracked=new_are_artifacts)
            if new_are_artifacts:
                new = (p for p in untracked(status) if not trees.find(self.repo, committed, p))
                self.left_out.add_artifacts(new)
            tracked = {path: code for path, code in status.items() if code[1] not in " ?"}
            self._stage(committed, tracked)
            return self.index.tree()

        return self.index.pinned(stage)

    def tracked_tree_with(self, paths: Collection[str]) -> str:
        """Like `tracked_tree`, but with these files too, which a killed checkout may have added."""
        top = self.repo.top
        files = [path for path in paths if (top / path).is_file() or (top / path).is_symlink()]

        def stage() -> str:
            self.index.update(add=files)
            return self.tracked_tree()

        return self.index.pinned(stage)

    def staged_tree(self) -> str:
        """Return the tree of what is staged. Call it before `snapshot`, which stages everything."""

        def stage() -> str:
            committed, status = self._status()
            conflicts.refuse_if_any(self.repo.conflicts.in_index())
            staged = (path for path, code in status.items() if code[0] in "AM")
            self._unstage(committed, [p for p in staged if self.left_out.holds_back(committed, p)])
            return self.index.tree()

        return self.index.pinned(stage)

    def save(self, tree: str, description: str) -> str:
        return saved.save_tree(self.repo, self.owner, tree, description)

    def unstaged_paths(self) -> set[str]:
        """List the tracked paths that may differ from the index after a snapshot.

        Git was told not to look at them, or they have a new secret.
        """
        flagged, top = self.index.listing().flagged, self.repo.top
        is_sparse = flagged and self.repo.config("core.sparseCheckout", "--type=bool") == "true"
        hidden = {p for p in flagged if flagged[p] == "h" or not is_sparse or (top / p).exists()}
        status = self.index.status(with_untracked=False)
        return hidden | {path for path, code in status.items() if code[1] == "M"}

    def ignored_or_untracked(self) -> list[str]:
        """List the ignored and the untracked paths, without caches and dependencies."""
        ignored = (path for path in self.index.ignored() if not excludes.is_never_committed(path))
        return sorted({*ignored, *untracked(self.index.status())})

    def untracked_artifacts(self) -> list[str]:
        status = {} if self.left_out.artifacts.is_empty else self.index.status()
        return list(filter(self.left_out.is_artifact, untracked(status)))

    def uncommitted_in_submodules(self) -> list[str]:
        return list(nested.uncommitted_files(self.repo, self.index.listing().submodules))

    def _status(self, with_untracked: bool = True) -> tuple[str, dict[str, str]]:
        """Return HEAD's tree, and the status of the paths that differ from it."""
        while True:
            head, status = self.repo.head, self.index.status(with_untracked)
            if head == self.repo.head:
                return self.repo.tree_of(head), status

    def _stage_all(self) -> str:
        committed, status = self._status()
        if self._enter_nested_repositories(status):
            committed, status = self._status()
        new = (path for path, code in status.items() if code == "??")
        self.left_out.artifacts.keep_only(left_out := set(filter(self.left_out.has_untracked, new)))
        changed = {p: code for p, code in status.items() if p not in left_out and code != "D "}
        self._stage(committed, changed)
        return self.index.tree_from(committed, status.keys())

    def _stage(self, committed: str, status: dict[str, str]) -> None:
        removed = {path for path, code in status.items() if code[1] == "D"}
        held = {p for p in status.keys() - removed if self.left_out.holds_back(committed, p)}
        edited = {path for path, code in status.items() if code[1] not in " D"} - held
        self.index.update(edited, removed)
        self._unstage(committed, [path for path in held if status[path] not in ("??", " M")])

    def _unstage(self, committed: str, paths: list[str]) -> None:
        files = {path: trees.find(self.repo, committed, path) for path in paths}
        self.index.update(remove=[path for path, file in files.items() if not file])
        self.index.set_entries({path: file for path, file in files.items() if file})

    def _enter_nested_repositories(self, status: dict[str, str]) -> bool:
        """Have git add the files of nested repositories with no commit. Return if there are any.

        Git refuses such a repository, but enters it once the index has an entry there.
        """
        top = self.repo.top
        found = {path for path in untracked(status) if (top / path / ".git").is_dir()}
        empty = {path for path in found if not nested.has_commit(top / path)}
        for path in map(one_line, sorted(found - empty)):
            self.warn_once(f"{path} is a repository itself: only its commit id is recorded")
        for path in empty:
            self.index.set_entries({f"{path}/.ralph-opened": trees.new_file(self.repo, b"")})
        return bool(empty)


@contextmanager
def open_workspace(repo: Repo, warn: Warn, owner: str = "workspace") -> Iterator[Workspace]:
    """Lock the work tree, and undo what a kill left half done. Its shell has no sandbox yet."""
    busy = BusyError(
        f"another run is working in {repo.top}.",
        "See it with `ralph status`, end it with `ralph stop`, or run beside it with --worktree.",
    )
    with try_lock(repo.private_file("lock"), busy):
        pins = Pins(repo)
        index = Index(repo, pins)
        index.discard()
        index_lock.recover(repo)
        set_aside.put_back(repo, warn)
        worktrees.remove_scratch(repo)
        shell = Shell(repo.top, Sandbox(), reaper.new_marker(), clean_environment())
        warn_once = cache(warn)
        secrets = ProjectSecrets(repo, repo.tree_of(repo.head))  # before an agent can delete .env
        left_out = LeftOut(repo, CheckArtifacts(repo), secrets, warn_once, owner)
        try:
            yield Workspace(repo, index, pins, left_out, shell, warn, warn_once, owner)
        finally:
            index.discard()
            pins.release()


@contextmanager
def fresh_workspace(workspace: Workspace, commit: str) -> Iterator[Workspace]:
    """Yield a temporary work tree that has only a commit's files, with the same kind of shell."""
    with (
        worktrees.scratch(workspace.repo, commit) as repo,
        open_workspace(repo, lambda _text: None, workspace.owner) as fresh,
    ):
        yield fresh.with_shell(workspace.shell.moved(workspace.repo.top, repo.top))


def is_in_use(repo: Repo) -> bool:
    return is_locked(repo.private_file("lock"))


def is_gitignore(path: str) -> bool:
    return posixpath.basename(path) == ".gitignore"


def untracked(status: dict[str, str]) -> list[str]:
    return [p for p, code in status.items() if code == "??" and not excludes.is_never_committed(p)]
