"""The files on disk: turning them into a tree, and a tree into them.

All staging happens in a copy of the index. So the user's own is untouched until `publish`, an
editor that holds index.lock cannot stop a round, and a kill leaves no lock behind.
"""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import pygit2

from ralph_git.events import Alert, Tell
from ralph_git.history import held, trees
from ralph_git.history.locks import work_tree_lock
from ralph_git.history.repo import Repo, git, join_paths, split_paths
from ralph_git.rounds import State
from ralph_git.text import listing, one_line

_STATUS = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
_INDEX_PATIENCE = 2.0  # seconds


class WorkTree:
    def __init__(self, repo: Repo, tell: Tell) -> None:
        self.repo = repo
        self._tell = tell
        self._index = repo.private(f"index-{os.getpid()}")
        self._litter_file = repo.private("litter")
        self.held_back: set[str] = set()  # the warnings about what no commit has
        self._tree = ""  # what our index holds, where that is known
        self._litter = set(split_paths(self._read_litter()))

    def snapshot(self, also: Iterable[str] = ()) -> str:
        """The tree that `git add -A` gives, less what is held back. `also` may be ignored files."""
        status = self._status()
        if self._open_nested_repositories(status):
            status = self._status()
        self._keep_litter(self._litter & status.keys())
        refused = {path for path, code in status.items() if self._is_held(path, code)}
        edited = {path for path, code in status.items() if code[1] != " "} - refused
        removed = {path for path, code in status.items() if code[1] == "D"}
        self._stage("--force-remove", removed | {path for path in refused if status[path] != "??"})
        self._stage("--add", edited - removed | self._missing_from_index(also, status))
        return self._write_tree()

    def switch(self, tree: str) -> None:
        """Make the files those of this tree. Take a snapshot first: what differs is overwritten."""
        if tree != self._tree:
            self._git("read-tree", "--reset", "-u", tree)
            self._tree = tree

    def sweep(self) -> str:
        """After a program ran: keep its new files out of commits. Returns the tree of the rest."""
        status = self._status()
        new = {path for path, code in status.items() if code == "??" and not held.is_cache(path)}
        if fresh := sorted(new - self._litter):
            self._tell(Alert(f"left on disk, but kept out of commits: {listing(fresh)}"))
        self._keep_litter(new)
        self._stage("--force-remove", {path for path, code in status.items() if code[1] == "D"})
        self._stage("--add", {path for path, code in status.items() if code[1] not in " ?D"})
        return self._write_tree()

    def staged(self) -> str:
        """The tree of what is staged. Ask before a snapshot, which stages everything."""
        added = (path for path, code in self._status().items() if code[0] == "A")
        self._stage("--force-remove", {path for path in added if self._is_held(path, "A ")})
        return self._write_tree()

    def stage(self, tree: str) -> None:
        """Make the index that of this tree, and leave the files."""
        if tree != self._tree:
            self._git("read-tree", "--reset", tree)
            self._tree = tree

    def unrecorded(self) -> list[str]:
        """Ignored files and litter. A directory that is ignored whole is not opened."""
        options = ("--others", "--ignored", "--exclude-standard", "--directory")
        return sorted({*split_paths(self._git("ls-files", "-z", *options)), *self._litter})

    def spare_unrecorded(self, before: State, after: State) -> State:
        """The state, less those files that would overwrite something git has no copy of."""
        new = [c.path for c in trees.changes(self.repo, before.files, after.files) if not c.old]
        others = set(split_paths(self._git("ls-files", "-z", "--others"))) if new else set()
        folders = {folder for path in others for folder in _folders(path)}
        blocked = [p for p in new if p in others or p in folders or others & set(_folders(p))]
        if blocked:
            self._tell(Alert(f"left as they are, since git has no copy: {listing(blocked)}"))
        without = dict.fromkeys(blocked)
        staged, files = (trees.edit(self.repo, t, without) for t in (after.staged, after.files))
        return State(after.head, staged, files)

    def publish(self) -> None:
        """Hand our index over as the repository's own."""
        deadline = time.monotonic() + _INDEX_PATIENCE
        while (self.repo.git_dir / "index.lock").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
        with suppress(FileNotFoundError):
            self._index.replace(self.repo.git_dir / "index")
        self._tree = ""

    def forget(self) -> None:
        self._index.unlink(missing_ok=True)
        self._tree = ""

    def _git(self, *arguments: str, input: bytes = b"") -> bytes:
        if not self._index.exists():
            with suppress(FileNotFoundError):
                # With its time, by which git knows which entries it cannot trust.
                shutil.copy2(self.repo.git_dir / "index", self._index)
        return git(self.repo.top, *arguments, input=input, env={"GIT_INDEX_FILE": str(self._index)})

    def _status(self) -> dict[str, str]:
        records = split_paths(self._git(*_STATUS, "--ignore-submodules=dirty"))
        return {record[3:].rstrip("/"): record[:2] for record in records}

    def _stage(self, how: str, paths: set[str]) -> None:
        if paths:
            options = ("--remove", "--replace", how, "-z", "--stdin")
            self._git("update-index", *options, input=join_paths(sorted(paths)))
            self._tree = ""

    def _missing_from_index(self, paths: Iterable[str], status: dict[str, str]) -> set[str]:
        committed = self.repo.tree_of(self.repo.head)
        return {p for p in paths if p in status or not trees.find(self.repo, committed, p)}

    def _write_tree(self) -> str:
        self._tree = self._tree or self._git("write-tree").decode().strip()
        return self._tree

    def _is_held(self, path: str, code: str) -> bool:
        if code != "??" and "A" not in code:
            return False
        if code == "??" and (path in self._litter or held.is_cache(path)):
            return True
        if objection := held.objection(self.repo.top / path):
            self._warn(f"not committed: {one_line(path)} {objection}. Add it to .gitignore.")
        return bool(objection)

    def _open_nested_repositories(self, status: dict[str, str]) -> bool:
        """Git refuses one with no commit, but looks inside once the index has an entry there."""
        nested = [
            path
            for path, code in status.items()
            if code == "??" and not held.is_cache(path) and (self.repo.top / path / ".git").is_dir()
        ]
        empty = [path for path in nested if _has_no_commit(self.repo, path)]
        for path in sorted({*nested} - {*empty}):
            self._warn(f"{one_line(path)} is a repository itself: only its commit id is recorded")
        if empty:
            blob = trees.new_file(self.repo, b"").id
            records = join_paths(f"100644 {blob}\t{path}/.ralph-opened" for path in empty)
            self._git("update-index", "-z", "--index-info", input=records)
        return bool(empty)

    def _read_litter(self) -> bytes:
        return self._litter_file.read_bytes() if self._litter_file.exists() else b""

    def _keep_litter(self, paths: set[str]) -> None:
        if paths != self._litter:
            self._litter = paths
            self._litter_file.write_bytes(join_paths(sorted(paths)))

    def _warn(self, text: str) -> None:
        if text not in self.held_back:
            self.held_back.add(text)
            self._tell(Alert(text))


@contextmanager
def claim(repo: Repo, tell: Tell) -> Iterator[WorkTree]:
    """The work tree, for this process alone."""
    with work_tree_lock(repo):
        for abandoned in repo.private("").glob("index-*"):
            abandoned.unlink(missing_ok=True)
        work = WorkTree(repo, tell)
        try:
            yield work
        finally:
            work.forget()


def _has_no_commit(repo: Repo, path: str) -> bool:
    try:
        return pygit2.Repository(repo.top / path).head_is_unborn
    except pygit2.GitError:
        return True


def _folders(path: str) -> list[str]:
    return [path[:position] for position, char in enumerate(path) if char == "/"]
