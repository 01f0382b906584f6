"""Merging a run's branch, or squashing the run into one commit."""

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, merge, refs
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Repo
from ralph_git.git.workspace import Workspace
from ralph_git.history.move import (
    carry_local_changes,
    checkout_state,
    move_checkout,
    skip_unsafe_overwrites,
)
from ralph_git.history.trailers import commit_message
from ralph_git.model.run import Run
from ralph_git.text import join_names, one_line, sanitize


def apply_run(workspace: Workspace, run: Run) -> str:
    """Merge the run into the checked-out branch, and return a line that says what happened."""
    repo = workspace.repo
    repo.refuse_if_mid_operation()
    tip = (run.branch and refs.target(repo, refs.of_branch(run.branch))) or run.tip
    before = checkout_state(workspace)
    if repo.contains(before.head, tip):
        return f"nothing to apply: this branch has all of {run.name}"
    commit = _merge_commit(repo, before.head, tip, run, workspace.warn)
    # The run copied its goal, plan and config from here, where they may still be uncommitted.
    after = carry_local_changes(repo, before, commit, replaceable=run.start_tree)
    workspace.save(before.files, "the files before the run was applied")
    move_checkout(workspace, before, skip_unsafe_overwrites(workspace, before, after))
    return f"applied {run.name} to {repo.branch or 'HEAD'}, which was at {before.head[:7]}"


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
    commit = commits.Signer(repo, warn).write(tree, first.parents[:1], message)
    refs.move(repo, ref, None, commit, "squash")
    return commit


def _merge_commit(repo: Repo, head: str, tip: str, run: Run, warn: Warn) -> str:
    if repo.contains(tip, head):
        return tip
    try:
        tree = merge.merge_commits(repo, head, tip)
    except MergeConflict as conflict:
        paths = join_names(conflict.paths)
        raise RalphError(
            f"{run.name} conflicts with this branch in {paths}. Nothing was changed.",
            f"Merge it by hand: git merge {run.branch or tip}",
        ) from None
    return commits.Signer(repo, warn).write(tree, [head, tip], f"Merge ralph run {run.name}\n")
