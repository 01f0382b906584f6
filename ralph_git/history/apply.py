"""Merging a run's branch, or squashing the run into one commit."""

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, merge, refs
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Repo
from ralph_git.git.restore import files_in_the_way
from ralph_git.git.workspace import Workspace
from ralph_git.history.move import (
    carry_local_changes,
    checkout_state,
    move_checkout,
)
from ralph_git.history.trailers import commit_message
from ralph_git.model.journal import CheckoutState
from ralph_git.model.run import Run
from ralph_git.text import join_names, one_line, sanitize


def branch_tip(repo: Repo, run: Run) -> str:
    return (run.branch and refs.target(repo, refs.of_branch(run.branch))) or run.tip


def merge_commit(workspace: Workspace, run: Run, head: str, tip: str) -> str:
    """Return a commit that has both `head` and the run's `tip`. No branch moves."""
    repo = workspace.repo
    if head in (bases := repo.merge_bases(head, tip)):
        return tip
    if not bases:
        raise RalphError(
            f"{run.name} and this branch have no commit in common here.",
            "If this clone is shallow, get the rest: git fetch --unshallow",
        )
    try:
        tree = workspace.pins.add(lambda: merge.merge_commits(repo, head, tip, bases))
    except MergeConflict as conflict:
        paths = join_names(conflict.paths)
        raise RalphError(
            f"{run.name} conflicts with this branch in {paths}. Nothing was changed.",
            f"Merge it by hand: git merge {run.branch or tip}",
        ) from None
    signer, message = commits.Signer(repo, workspace.warn), f"Merge ralph run {run.name}\n"
    return workspace.pins.add(lambda: signer.write(tree, [head, tip], message))


def states_around(
    workspace: Workspace, run: Run, commit: str
) -> tuple[CheckoutState, CheckoutState]:
    """Return the checkout before and after a move to the commit, or refuse to overwrite edits."""
    before = checkout_state(workspace)
    workspace.raise_if_moved()
    # The run copied its goal, plan and config from here, where they may still be uncommitted.
    after = carry_local_changes(workspace, before, commit, replaceable=run.start_tree)
    if in_the_way := files_in_the_way(workspace, before.files, after.files):
        names = join_names(change.path for change in in_the_way)
        raise RalphError(
            f"this would overwrite {names}, of which git has no copy.",
            "Move that away first. It is ignored, or git was told not to look at it.",
        )
    return before, after


def move_to_merge(workspace: Workspace, run: Run, branch: str, commit: str) -> None:
    move_checkout(workspace, branch, *states_around(workspace, run, commit))


def squash_run(repo: Repo, run: Run, branch: str, subject: str, body: str, warn: Warn) -> str:
    """Create a branch with the run as one commit, and return that commit."""
    ref, first = refs.of_branch(branch), repo.commit(run.first_start.commit)
    if not refs.is_valid_name(ref) or refs.target(repo, ref):
        raise RalphError(
            f"the branch {branch} exists, or its name is not valid.",
            "Choose another name: --branch NAME",
        )
    if (tree := repo.tree_of(run.tip)) == first.tree:
        raise RalphError(f"{run.name} changed nothing.", "Choose another run with --run.")
    trailers = {"Run": run.name, "Squash": run.tip}
    message = commit_message(one_line(subject), trailers, sanitize(body))
    signer = commits.Signer(repo, warn)
    return refs.ensure(repo, ref, lambda: signer.write(tree, first.parents[:1], message))
