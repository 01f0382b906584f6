"""Merging a run's branch, or squashing the run into one commit."""

import posixpath
from collections.abc import Collection
from functools import partial

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, merge, refs, trees
from ralph_git.git.leaks import leak_in
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Head, Repo
from ralph_git.history import plan_edits
from ralph_git.history.arrival import is_rewritten, merged_with_markers
from ralph_git.history.branch import followed, last_squashed, line_of
from ralph_git.history.span import Span, span_of
from ralph_git.history.unpublished import first_leak, secrets_of
from ralph_git.model.run import Run
from ralph_git.text import (
    join_names,
)
from ralph_git.workspace import checkout
from ralph_git.workspace.workspace import Workspace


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
    if (arrived := followed(repo, run)) and is_rewritten(repo, run):
        bases = [arrived]  # the person has rebased, amended or dropped the rounds up to there
    squashed = last_squashed(repo, run, head)
    if squashed and repo.contains(tip, squashed) and repo.contains(squashed, bases[0]):
        bases = [squashed]  # unless the run has taken in later commits of this branch
    try:
        tree = workspace.pins.add(lambda: _merged_tree(repo, run, head, tip, bases))
    except MergeConflict as conflict:
        paths = join_names(conflict.paths)
        raise RalphError(
            f"{run.name} conflicts with this branch in {paths}. Nothing was changed.",
            f"Merge it by hand: git merge {line_of(repo, run) or tip}",
        ) from None
    signer, message = commits.Signer(repo, workspace.warn), f"Merge ralph run {run.name}\n"
    return workspace.pins.add(lambda: signer.write(tree, [head, tip], message))


def squash_commit(workspace: Workspace, head: str, merge: str, message: str) -> str:
    """Return a child of `head` alone with a merge's files. No branch moves."""
    signer, tree = commits.Signer(workspace.repo, workspace.warn), workspace.repo.tree_of(merge)
    return workspace.pins.add(lambda: signer.write(tree, [head], message))


def refuse_edits_in_the_way(repo: Repo, run: Run, old: Head, commit: str) -> None:
    is_taken = partial(plan_edits.is_taken, repo, run)
    checkout.refuse_if_in_the_way(repo, old, commit, _copied_trees(repo, run), is_taken)


def move_to_merge(repo: Repo, run: Run, old: Head, commit: str) -> None:
    is_taken = partial(plan_edits.is_taken, repo, run)
    checkout.follow(repo, old, commit, _copied_trees(repo, run), is_taken)
    plan_edits.carry_ticks_home(repo, run)


def _copied_trees(repo: Repo, run: Run) -> list[str]:
    """The run copied its goal, plan and config from here, where they may still be uncommitted."""
    return [span_of(repo, run).start_tree, run.start_tree]


def work_alone(repo: Repo, span: Span, default_names: Collection[str]) -> str:
    """Return the run's files without the goal, config and plan that the user never committed."""
    run, base = span.parts[-1], repo.tree_of(span.base)
    named = (posixpath.join(run.latest_start.directory, name) for name in default_names)
    own = {*named, *(path for part in span.parts for path in part.gate_spec.input_files)}
    starts = (repo.commit(part.first_start.commit) for part in span.parts)
    added = {
        p for c in starts for p in trees.changed_paths(repo, repo.tree_of(c.first_parent), c.tree)
    }
    ticked = {run.plan} if trees.find(repo, base, run.plan) else set()
    return trees.copy_paths(repo, repo.tree_of(span.tip), base, (own & added) - ticked)


def squash_run(repo: Repo, span: Span, tree: str, branch: str, message: str, warn: Warn) -> str:
    """Create a branch with the run's work as one commit, and return that commit."""
    ref, run = refs.of_branch(branch), span.parts[-1]
    if not refs.is_valid_name(ref) or refs.target(repo, ref):
        raise RalphError(
            f"the branch {branch} exists, or its name is not valid.",
            "Choose another name: --branch NAME",
        )
    if repo.tree_of(span.tip) == span.start_tree or tree == repo.tree_of(span.base):
        raise RalphError(f"{run.name} changed nothing.", "Choose another run with --run.")
    signer = commits.Signer(repo, warn)

    def write() -> str:
        commit = signer.write(tree, [span.base], message)
        _refuse_leak(repo, span, commit)
        return commit

    return refs.ensure(repo, ref, write)


def _refuse_leak(repo: Repo, span: Span, squashed: str) -> None:
    """Refuse a secret that the run has committed. One that a person has committed is theirs."""
    run, rounds = span.parts[-1], list(repo.walk(span.tip, *filter(None, [span.base])))
    leak = leak_in(repo, secrets_of(repo, run), (), repo.commit(squashed))
    if leak and any(first_leak(repo, part, rounds) for part in span.parts):
        raise RalphError(
            f"{run.name} is not squashed, since {leak}.",
            f"Take that out, and have the result checked: ralph run --resume --run {run.name}",
        )


def _merged_tree(repo: Repo, run: Run, head: str, tip: str, bases: list[str]) -> str:
    """Merge the files. If only the plan conflicts, as ticks beside edits do, merge it by task."""
    try:
        return merge.merge_commits(repo, head, tip, bases)
    except MergeConflict as conflict:
        if conflict.paths != [run.plan]:
            raise
    tree, conflicts = merged_with_markers(repo, run, *map(repo.tree_of, (bases[0], head, tip)))
    if conflicts:
        raise MergeConflict(conflicts)
    return tree
