"""Moving a checkout's branch, index and files together, as a rollback, revert or apply does."""

from ralph_git.errors import RalphError
from ralph_git.git import refs, trees
from ralph_git.git.repo import Repo
from ralph_git.git.workspace import Workspace
from ralph_git.model.journal import CheckoutState
from ralph_git.text import join_names


def checkout_state(workspace: Workspace) -> CheckoutState:
    if not (head := workspace.repo.head):
        raise RalphError("this branch has no commit.", "Switch to the run's branch.")
    workspace.remember_ignored()
    return CheckoutState(head, workspace.staged_tree(), workspace.snapshot())


def carry_local_changes(
    repo: Repo, before: CheckoutState, commit: str, replaceable: str = ""
) -> CheckoutState:
    """Return the state at another commit with the uncommitted changes kept, as `git switch` does.

    An uncommitted file may be overwritten only if the `replaceable` tree has the same content.
    """
    old, new = repo.tree_of(before.head), repo.tree_of(commit)
    paths = set(trees.changed_paths(repo, old, new))
    copies = [old, new, *filter(None, [replaceable])]
    for current in (before.staged, before.files):
        if edited := paths.intersection(*(trees.changed_paths(repo, t, current) for t in copies)):
            raise RalphError(
                f"this would overwrite uncommitted changes in {join_names(sorted(edited))}.",
                "Commit or stash them first.",
            )
    staged, files = (trees.copy_paths(repo, t, new, paths) for t in (before.staged, before.files))
    return CheckoutState(commit, staged, files)


def skip_unsafe_overwrites(
    workspace: Workspace, before: CheckoutState, after: CheckoutState
) -> CheckoutState:
    """Return `after` without the changes that would overwrite a file git has no copy of."""
    kept = {each.path: each.old for each in workspace.unsafe_changes(before.files, after.files)}
    if kept:
        workspace.warn(f"not overwritten, since git has no copy: {join_names(kept)}")
    staged, files = (trees.edit(workspace.repo, t, kept) for t in (after.staged, after.files))
    return CheckoutState(after.head, staged, files)


def move_checkout(workspace: Workspace, before: CheckoutState, after: CheckoutState) -> None:
    """Move files, index and branch in that order, so that the branch shows whether all moved."""
    repo, index = workspace.repo, workspace.index
    index.check_out(after.files)
    workspace.exclude_new_files()  # files that only the old .gitignore named are not new work
    index.read(after.staged)
    index.publish()
    if before.head != after.head:
        refs.move(repo, refs.of_branch(repo.branch), before.head, after.head, "move")
