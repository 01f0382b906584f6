"""The only writes to the person's checkout: following a commit, and a rollback or a revert."""

import os
import shutil
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ralph_git.errors import RalphError, StorageError
from ralph_git.git import index_lock, partial_checkout, partial_index, refs, saved, trees, worktrees
from ralph_git.git.refs import RefMoved
from ralph_git.git.repo import Head, Repo, open_repo
from ralph_git.git.trees import File, FileChange
from ralph_git.model.journal import CheckoutState
from ralph_git.text import join_names, write_private
from ralph_git.workspace.head import move_head
from ralph_git.workspace.restore import files_at, files_in_the_way, restore, restore_unedited
from ralph_git.workspace.workspace import BranchMoved, Workspace, is_in_use


class InTheWayError(RalphError):
    def __init__(self, paths: Collection[str]) -> None:
        super().__init__(
            f"this would overwrite uncommitted changes in {join_names(sorted(paths))}.",
            "First commit them, or use `git stash -u`. Move a file that git ignores away.",
        )


class CheckoutMovedError(RalphError):
    def __init__(self) -> None:
        super().__init__(
            "someone committed or switched branch meanwhile, so nothing was moved.",
            "Run the command again.",
        )


class _Writes(NamedTuple):
    present: dict[str, File]  # the changed paths as they are on disk
    target: dict[str, File | None]  # and as they are to be
    current: set[str]  # those of them that will then be as in the commit


def follow(
    repo: Repo,
    old: Head,
    new: str,
    known: Collection[str] = (),
    is_taken: Callable[[str], bool] = lambda _path: False,
) -> None:
    """Move a branch to a commit. Where it is checked out, the files follow as in a fast-forward.

    Raises RalphError, with nothing changed, if uncommitted work is in the way. A version that a
    `known` tree has is not, nor is a file whose edits the commit `is_taken` to have.
    """
    repo = _where_checked_out(repo, old.branch)
    with index_lock.replacing_index(repo, new) as next_index:
        if not index_lock.is_held(repo):
            raise RalphError(
                f"another git process holds {repo.git_dir}/index.lock.",
                "If none is running, delete that file.",
            )
        head = repo.read_head()
        if head.branch != old.branch and old.branch and (head.branch or not head.operation):
            _move_branch(repo, old, new)
            return
        if head != old:
            repo.refuse_if_mid_operation()
            raise CheckoutMovedError
        before = _write_changes(repo, next_index, old.commit, new, known, is_taken)
        try:
            if repo.branch != old.branch:  # `git switch -c` needs no lock
                raise CheckoutMovedError
            _move_branch(repo, old, new)
        except (CheckoutMovedError, StorageError):
            with suppress(StorageError):  # a file was edited meanwhile, and stays
                partial_checkout.write_files(repo, _partial_index(repo), before)
            raise


def refuse_if_in_the_way(
    repo: Repo, old: Head, new: str, known: Collection[str], is_taken: Callable[[str], bool]
) -> None:
    """Raise what `follow` would raise for uncommitted work now."""
    if repo.read_head() == old:
        _plan_writes(repo, _changes(repo, old.commit, new), known, is_taken)


def write_ignored(file: Path, data: bytes) -> None:
    """Bring a plan up to date that no commit may have, and that so cannot follow one."""
    write_private(file, data)


def save_copies(workspace: Workspace, paths: Collection[str]) -> Path:
    """Copy files of the checkout to where saved files are, and return that directory."""
    directory = saved.new_directory(workspace.repo, workspace.owner)
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError, FileNotFoundError):
            shutil.copy2(workspace.repo.top / path, directory / path, follow_symlinks=False)
    return directory


def _where_checked_out(repo: Repo, branch: str) -> Repo:
    """Return the work tree that has a branch, or else this one."""
    if repo.branch == branch or not (path := worktrees.paths_by_branch(repo).get(branch)):
        return repo
    if is_in_use(other := open_repo(path)):
        raise RalphError(f"another run is working on {branch}, in {path}.", "Wait for it.")
    index_lock.recover(other)
    return other


def _move_branch(repo: Repo, old: Head, new: str) -> None:
    try:
        refs.move(repo, refs.of_branch(old.branch), old.commit, new, "follow")
    except RefMoved:
        raise CheckoutMovedError from None


def _write_changes(
    repo: Repo,
    index: Path,
    old: str | None,
    new: str,
    known: Collection[str],
    is_taken: Callable[[str], bool],
) -> Mapping[str, File | None]:
    """Write the files that differ, and the next index. Return the files as they were."""
    changes = _changes(repo, old, new)
    if not changes:
        return {}
    with suppress(FileNotFoundError):
        shutil.copy2(repo.git_dir / "index", index)
    writes = _plan_writes(repo, changes, known, is_taken)
    _write_files(repo, changes, writes.present, writes.target)
    partial_checkout.stage(
        repo, index, {path: c.new for path, c in changes.items()}, writes.current
    )
    return writes.present


def _changes(repo: Repo, old: str | None, new: str) -> dict[str, FileChange]:
    return {c.path: c for c in trees.changes(repo, repo.tree_of(old), repo.tree_of(new))}


def _plan_writes(
    repo: Repo,
    changes: Mapping[str, FileChange],
    known: Collection[str],
    is_taken: Callable[[str], bool],
) -> _Writes:
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(partial_index.entries, repo, repo.git_dir / "index", changes)
        present, staged = _read_files(repo, changes), reading.result()
    target: dict[str, File | None] = dict(present)
    written, in_the_way = set[str](), set[str]()
    for path, change in changes.items():
        before, after, file = _as_file(change.old), _as_file(change.new), present.get(path)
        entry, copies = staged.get(path), [trees.find(repo, tree, path) for tree in known]
        may_go = [change.old, change.new, *copies, *([file] if file and is_taken(path) else [])]
        if (entry.file if entry else None) not in may_go:
            in_the_way.add(path)
        elif entry and entry.is_sparse and not file:
            written.add(path)
        elif file in (before, after, *may_go):
            target[path] = after
            written.update([path] if after else [])
        elif not (file and after in copies):  # if so, it came from here, and was edited since
            in_the_way.add(path)
    if in_the_way:
        raise InTheWayError(in_the_way)
    return _Writes(present, target, written)


def _write_files(
    repo: Repo,
    changes: Mapping[str, FileChange],
    present: Mapping[str, File],
    target: Mapping[str, File | None],
) -> None:
    try:
        partial_checkout.write_files(repo, _partial_index(repo), target)
    except StorageError:
        now = _read_files(repo, changes)
        if edited := [path for path in changes if now.get(path) != present.get(path)]:
            raise InTheWayError(edited) from None
        raise
    for change in changes.values():
        if change.new and change.new.is_repository:
            (repo.top / change.path).mkdir(parents=True, exist_ok=True)


def _read_files(repo: Repo, changes: Mapping[str, FileChange]) -> dict[str, File]:
    """Return the changed paths as they are on disk. Refuse any other file in their way."""
    files = (c._replace(new=_as_file(c.new)) for c in changes.values())
    found = {path for change in files for path in files_at(repo.top, change)}
    if others := found - changes.keys():
        raise InTheWayError(others)
    committed = {path: _as_file(changes[path].old) for path in found}
    return partial_index.read_files(repo, _partial_index(repo), committed)


def _as_file(file: File | None) -> File | None:
    """A submodule's files do not follow, as with `git pull`."""
    return None if file and file.is_repository else file


def _partial_index(repo: Repo) -> Path:
    return repo.private_file(f"index-{os.getpid()}-partial")


def checkout_state(workspace: Workspace) -> CheckoutState:
    if not (head := workspace.repo.head):
        raise RalphError("this branch has no commit.", "Switch to the run's branch.")
    workspace.index.discard()
    return CheckoutState(head, workspace.staged_tree(), workspace.snapshot())


def carry_local_changes(workspace: Workspace, before: CheckoutState, commit: str) -> CheckoutState:
    """Return the state at another commit with the uncommitted changes kept, like `git switch`."""
    repo = workspace.repo
    old, new = repo.tree_of(before.head), repo.tree_of(commit)
    changes = {change.path: change.new for change in trees.changes(repo, old, new)}
    for current in (before.staged, before.files):
        differing = (trees.changed_paths(repo, tree, current) for tree in (old, new))
        if edited := set(changes).intersection(*differing):
            raise InTheWayError(edited)
    return _edited(workspace, before, commit, changes)


def skip_unsafe_overwrites(
    workspace: Workspace, before: CheckoutState, after: CheckoutState
) -> CheckoutState:
    """Return `after` without the changes that would overwrite a file git has no copy of."""
    kept = {each.path: each.old for each in files_in_the_way(workspace, before.files, after.files)}
    if kept:
        workspace.warn(
            f"not overwritten, since git has no copy: {join_names(kept)}. "
            "The index keeps that too, so see `git diff --cached` before you commit."
        )
    return _edited(workspace, after, after.head, kept)


def move_checkout(
    workspace: Workspace, branch: str, before: CheckoutState, after: CheckoutState
) -> None:
    """Move the files, and then branch and index. The caller has saved what `before` has.

    If someone moves HEAD meanwhile, the files are put back.
    """
    workspace = workspace.expecting(Head(branch, before.head))
    paths = trees.changed_paths(workspace.repo, before.files, after.files)
    try:
        restore(
            workspace,
            after.files,
            paths,
            "files were edited meanwhile",
            [before.files, after.files],
        )
    except BranchMoved:
        raise CheckoutMovedError from None
    try:
        workspace.index.read(after.staged)
        move_head(workspace, branch, before.head, after.head, "move", [before.staged, after.staged])
    except BranchMoved:
        workspace.index.discard()
        restore_unedited(workspace.expecting(None), before.files, written=after.files)
        raise CheckoutMovedError from None


def _edited(
    workspace: Workspace, state: CheckoutState, head: str, files: dict[str, trees.File | None]
) -> CheckoutState:
    def edit(tree: str) -> str:
        return workspace.pins.add(lambda: trees.edit(workspace.repo, tree, files))

    return CheckoutState(head, edit(state.staged), edit(state.files))
