"""Moving a checkout's branch, index and files together, as a rollback, revert or apply does."""

from collections.abc import Collection

from ralph_git.errors import RalphError
from ralph_git.git import trees
from ralph_git.git.head import move_head
from ralph_git.git.repo import Head
from ralph_git.git.restore import files_in_the_way, restore, restore_unedited
from ralph_git.git.workspace import BranchMoved, Workspace
from ralph_git.model.journal import CheckoutState
from ralph_git.text import join_names


class CheckoutMovedError(RalphError):
    def __init__(self) -> None:
        super().__init__(
            "someone committed or switched branch meanwhile, so nothing was moved.",
            "Run the command again.",
        )


def checkout_state(workspace: Workspace) -> CheckoutState:
    if not (head := workspace.repo.head):
        raise RalphError("this branch has no commit.", "Switch to the run's branch.")
    workspace.index.discard()
    return CheckoutState(head, workspace.staged_tree(), workspace.snapshot())


def carry_local_changes(
    workspace: Workspace, before: CheckoutState, commit: str, replaceable: Collection[str] = ()
) -> CheckoutState:
    """Return the state at another commit with the uncommitted changes kept, as `git switch` does.

    An uncommitted file may be overwritten only if a `replaceable` tree has the same content.
    """
    repo = workspace.repo
    old, new = repo.tree_of(before.head), repo.tree_of(commit)
    paths = set(trees.changed_paths(repo, old, new))
    copies = [old, new, *replaceable]
    for current in (before.staged, before.files):
        if edited := paths.intersection(*(trees.changed_paths(repo, t, current) for t in copies)):
            raise RalphError(
                f"this would overwrite uncommitted changes in {join_names(sorted(edited))}.",
                "First commit them, or use `git stash -u`.",
            )
    return _edited(
        workspace, before, commit, {c.path: c.new for c in trees.changes(repo, old, new)}
    )


def refuse_files_in_the_way(
    workspace: Workspace, before: CheckoutState, after: CheckoutState
) -> None:
    if in_the_way := files_in_the_way(workspace, before.files, after.files):
        names = join_names(change.path for change in in_the_way)
        raise RalphError(
            f"this would overwrite {names}, of which git has no copy.",
            "Move that away first. It is ignored, or git was told not to look at it.",
        )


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
