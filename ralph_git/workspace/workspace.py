"""A locked work tree, be it private or the checkout, and turning its files into a tree."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache

from ralph_git.errors import BusyError, Warn
from ralph_git.git import excludes, index_lock, nested, saved, trees
from ralph_git.git.environment import clean_environment
from ralph_git.git.index import Index
from ralph_git.git.locks import is_locked, try_lock
from ralph_git.git.pins import Pins
from ralph_git.git.private_values import ProjectSecrets
from ralph_git.git.repo import Head, Repo
from ralph_git.model.verdict import LocalFiles
from ralph_git.sandbox import reaper
from ralph_git.sandbox.policy import Sandbox
from ralph_git.sandbox.process import Shell
from ralph_git.text import one_line
from ralph_git.workspace.ledger import Ledger, new_files
from ralph_git.workspace.left_out import LeftOut
from ralph_git.workspace.originals import Originals


class BranchMoved(Exception):
    """Someone committed, switched branch, reset it or began a merge in a workspace meanwhile."""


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

    def for_run(self, name: str, local: LocalFiles) -> "Workspace":
        self.left_out.not_work.update(local.written_by_checks)
        ignored, originals = frozenset(local.ignored), Originals(self.repo, name, local.ignored)
        left_out = replace(self.left_out, ignored_at_start=ignored, originals=originals)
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
    def id(self) -> str:
        """A name that no other open workspace of the repository has."""
        return self.pins.owner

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
        unstaged = {path for path, code in status.items() if code[1] not in " D"}
        return {path: reason for path, reason in reasons.items() if path in unstaged}

    def tracked_tree(self) -> str:
        """Return the tree of the tracked files."""

        def stage() -> str:
            committed, status = self._status(with_untracked=False)
            tracked = {path: code for path, code in status.items() if code[1] != " "}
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
            self.repo.refuse_if_unmerged()
            staged = (path for path, code in status.items() if code[0] in "AM")
            self._unstage(committed, [p for p in staged if self.left_out.holds_back(committed, p)])
            return self.index.tree()

        return self.index.pinned(stage)

    def save(self, tree: str, description: str) -> str:
        return saved.save_tree(self.repo, self.owner, tree, description)

    def unstaged_paths(self) -> set[str]:
        """List the tracked paths that may differ from the index after a snapshot."""
        status = self.index.status(with_untracked=False)
        return {*self.hidden_edits(), *(path for path, code in status.items() if code[1] in "MT")}

    def hidden_edits(self) -> list[str]:
        """List the files that git was told not to look at."""
        return [path for path in self.index.listing().flagged if (self.repo.top / path).exists()]

    def untracked_files(self) -> list[str]:
        """List the files that the index lacks, ignored or not, without caches and dependencies."""
        roots = (path.rstrip("/") for path in self.index.files("--others", "--directory"))
        return list(new_files(self.repo.top, roots, Ledger()))

    def keep_out(self, ledger: Ledger) -> None:
        self.left_out.not_work.update(ledger.stamps, ledger.whole)

    def keep_out_untracked(self) -> None:
        """Keep the files that are untracked now out of later snapshots."""
        self.left_out.not_work.update(untracked(self.index.status()))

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
        left_out = set(filter(self.left_out.has_untracked, new))
        changed = {p: code for p, code in status.items() if p not in left_out and code != "D "}
        is_plain = all(code in ("??", " M") for code in status.values())
        # After `git rm --cached`, a committed file is listed as untracked.
        unstaged = (path for path in left_out if trees.find(self.repo, committed, path))
        if is_plain and self.index.can_stage_beside(changed) and not any(unstaged):
            fit = [path for path in changed if not self.left_out.holds_back(committed, path)]
            return self.index.stage_beside(committed, fit)
        self._stage(committed, changed)
        return self.index.tree_from(committed, status.keys())

    def _stage(self, committed: str, status: dict[str, str]) -> None:
        removed = {path for path, code in status.items() if code[1] == "D"}
        held = {p for p in status.keys() - removed if self.left_out.holds_back(committed, p)}
        edited = {path for path, code in status.items() if code[1] not in " D"} - held
        self.index.update(edited, removed)
        self._unstage(committed, [path for path in held if status[path] not in ("??", " M", " T")])

    def _unstage(self, committed: str, paths: list[str]) -> None:
        files = {path: trees.find(self.repo, committed, path) for path in paths}
        self.index.update(remove=[path for path, file in files.items() if not file])
        self.index.set_entries({path: file for path, file in files.items() if file})

    def _enter_nested_repositories(self, status: dict[str, str]) -> bool:
        """Have git add the files of nested repositories with no commit. Return if there are any.

        Git refuses such a repository, but enters it once the index has an entry there.
        """
        top = self.repo.top
        folders = (path for path in untracked(status) if not (top / path).is_symlink())
        found = {path for path in folders if (top / path / ".git").is_dir()}
        empty = {path for path in found if not nested.head(top / path)}
        for path in map(one_line, sorted(found - empty)):
            self.warn_once(f"{path} is a repository itself: only its commit id is recorded")
        for path in empty:
            self.index.set_entries({f"{path}/.ralph-opened": trees.new_file(self.repo, b"")})
        return bool(empty)


@contextmanager
def open_workspace(
    repo: Repo,
    warn: Warn,
    owner: str = "workspace",
    secrets: ProjectSecrets | None = None,
    reader: str = "",
) -> Iterator[Workspace]:
    """Lock a work tree. Its shell has no sandbox yet.

    A command that only reads the files gives its name as `reader`, and can work beside a run.
    """
    busy = BusyError(
        f"another run is working in {repo.top}.",
        "See it with `ralph status`, end it with `ralph stop`, or run beside it with --worktree.",
    )
    if reader:
        busy = BusyError(f"another `ralph {reader}` is working in {repo.top}.", "Wait for it.")
    prefix = f"{reader}-" if reader else ""
    with try_lock(repo.private_file(f"{prefix}lock"), busy):
        pins = Pins(repo, prefix + repo.work_tree_id)
        index = Index(repo, pins, f"{prefix}index")
        index.discard()
        if not reader:
            index_lock.recover(repo)
        shell = Shell(repo.top, Sandbox(), reaper.new_marker(), clean_environment())
        warn_once = cache(warn)
        secrets = secrets or ProjectSecrets(repo, repo.tree_of(repo.head))
        left_out = LeftOut(repo, secrets, warn_once)
        try:
            yield Workspace(repo, index, pins, left_out, shell, warn, warn_once, owner)
        finally:
            index.discard()
            pins.release()


def is_in_use(repo: Repo) -> bool:
    return is_locked(repo.private_file("lock"))


def untracked(status: dict[str, str]) -> list[str]:
    return [p for p, code in status.items() if code == "??" and not excludes.is_never_committed(p)]
