"""The files on disk: turning them into a tree, and a tree into them."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager

from ralph_git.events import Alert, Tell
from ralph_git.history import commits, held, nested, trees
from ralph_git.history.index import Index
from ralph_git.history.litter import Litter, folders, is_output
from ralph_git.history.locks import work_tree_lock
from ralph_git.history.repo import Repo
from ralph_git.rounds import State
from ralph_git.text import listing, one_line


class WorkTree:
    def __init__(self, repo: Repo, tell: Tell) -> None:
        self.repo, self.index = repo, Index(repo)
        self.held_back: set[str] = set()  # the warnings about what no commit has
        self._litter, self.tell = Litter(repo), tell

    def snapshot(self, also: Iterable[str] = ()) -> str:
        """The tree that `git add -A` gives, less what is held back. `also` may be ignored files."""
        status = self.index.status()
        if self._open_nested_repositories(status):
            status = self.index.status()
        self._review_litter(status, all_are_litter=False)
        refused = {path for path, code in status.items() if self._is_held(path, code)}
        removed = {path for path, code in status.items() if code[1] == "D"}
        edited = {path for path, code in status.items() if code[1] not in " D"} - refused
        committed = self.repo.tree_of(self.repo.head)
        edited |= {p for p in also if p in status or not trees.find(self.repo, committed, p)}
        self.index.update(edited, removed | {path for path in refused if status[path] != "??"})
        return self.index.tree_from(committed, {*status, *edited})

    def sweep(self) -> str:
        """After a program ran: keep its new files out of commits. Returns the tree of the rest."""
        status = self.index.status()
        self._review_litter(status, all_are_litter=True)
        edited = (path for path, code in status.items() if code[1] not in " ?D")
        self.index.update(edited, (path for path, code in status.items() if code[1] == "D"))
        return self.index.tree()

    def restore(
        self, source: str, paths: Collection[str], run: str, what: str, known: Collection[str] = ()
    ) -> str:
        """Make these paths as they are in the source tree. All that was there is saved first, as
        `what`, unless it is one of the `known` trees. Returns the saved commit.
        """
        present = self.sweep()
        saved = "" if present in known else commits.save(self.repo, run, present, what)
        self.index.check_out(trees.graft(self.repo, present, source, paths))
        if any(map(is_gitignore, paths)):
            self.sweep()  # files that only the other rules named are not new work
        return saved

    def staged(self) -> str:
        """The tree of what is staged. Ask before a snapshot, which stages everything."""
        added = (path for path, code in self.index.status().items() if code[0] == "A")
        self.index.update(remove=[path for path in added if self._is_held(path, "A ")])
        return self.index.tree()

    def ignored(self) -> list[str]:
        """A directory that is ignored whole is not opened."""
        found = self.index.files("--others", "--ignored", "--exclude-standard", "--directory")
        return [path for path in found if not held.is_cache(path)]

    def note_ignored(self) -> None:
        self._litter.note_ignored(self.ignored())

    def newly_ignored(self) -> list[str]:
        """What may be work, but is in no commit."""
        return [p for p in self.ignored() if not (self._litter.was_ignored(p) or is_output(p))]

    def unrecorded(self) -> list[str]:
        return sorted({*self.ignored(), *self._litter.paths})

    def uncommitted_in_submodules(self) -> list[str]:
        links = (line for line in self.index.files("--stage") if line.startswith("160000"))
        return list(nested.uncommitted(self.repo.top, (line.partition("\t")[2] for line in links)))

    def spare_unrecorded(self, before: State, after: State) -> State:
        """The state, less those files that would overwrite something git has no copy of."""
        every = trees.changes(self.repo, before.files, after.files)
        changes = (change for change in every if not (change.new and change.new.is_repository))
        others = set(self.index.files("--others"))
        taken = others | {folder for path in others for folder in folders(path)}
        unwatched = {line[2:] for line in self.index.files("-v") if line[0] in "hsS"}
        spared = {
            path: old
            for path, old, _ in changes
            if (not old and (path in taken or not others.isdisjoint(folders(path))))
            or (path in unwatched and (self.repo.top / path).exists())  # assume-unchanged
        }
        if spared:
            self.tell(Alert(f"left as they are, since git has no copy: {listing(spared)}"))
        staged, files = (trees.edit(self.repo, t, spared) for t in (after.staged, after.files))
        return State(after.head, staged, files)

    def _review_litter(self, status: dict[str, str], all_are_litter: bool) -> None:
        untracked = [
            path for path, code in status.items() if code == "??" and not held.is_cache(path)
        ]
        if fresh := self._litter.review(untracked, all_are_litter):
            self.tell(Alert(f"left on disk, but kept out of commits: {listing(fresh)}"))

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
        top = self.repo.top
        new = (path for path, code in status.items() if code == "??" and not held.is_cache(path))
        found = {path for path in new if (top / path / ".git").is_dir()}
        empty = {path for path in found if not nested.has_commit(top / path)}
        for path in sorted(found - empty):
            self._warn(f"{one_line(path)} is a repository itself: only its commit id is recorded")
        if empty:
            self.index.add_empty(f"{path}/.ralph-opened" for path in empty)
        return bool(empty)

    def _warn(self, text: str) -> None:
        if text not in self.held_back:
            self.held_back.add(text)
            self.tell(Alert(text))


@contextmanager
def claim(repo: Repo, tell: Tell) -> Iterator[WorkTree]:
    """The work tree, for this process alone."""
    with work_tree_lock(repo):
        work = WorkTree(repo, tell)
        work.index.forget()
        try:
            yield work
        finally:
            work.index.forget()


def is_gitignore(path: str) -> bool:
    return posixpath.basename(path) == ".gitignore"
