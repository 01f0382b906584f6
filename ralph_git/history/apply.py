"""Merging a run's branch, or squashing the run into one commit."""

import posixpath
from collections.abc import Collection

from ralph_git.errors import RalphError, Warn
from ralph_git.git import commits, merge, refs, trees
from ralph_git.git.leaks import leak_in
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Repo
from ralph_git.git.workspace import Workspace
from ralph_git.history import plan_edits
from ralph_git.history.move import (
    carry_local_changes,
    checkout_state,
    move_checkout,
    refuse_files_in_the_way,
)
from ralph_git.history.span import Span, span_of
from ralph_git.history.trailers import commit_message
from ralph_git.history.unpublished import first_leak, secrets_of
from ralph_git.model.journal import CheckoutState
from ralph_git.model.run import Run
from ralph_git.text import (
    decode,
    encode_like,
    join_names,
    one_line,
    sanitize,
    without_closing_keywords,
)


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
        tree = workspace.pins.add(lambda: _merged_tree(repo, run, head, tip, bases))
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
    repo, start = workspace.repo, span_of(workspace.repo, run).start_tree
    copies = [
        start,
        run.start_tree,
        workspace.pins.add(lambda: plan_edits.source_tree(repo, run, start)),
    ]
    after = carry_local_changes(workspace, before, commit, replaceable=copies)
    refuse_files_in_the_way(workspace, before, after)
    return before, after


def move_to_merge(workspace: Workspace, run: Run, branch: str, commit: str) -> None:
    move_checkout(workspace, branch, *states_around(workspace, run, commit))
    plan_edits.carry_ticks_home(workspace.repo, run)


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


def squash_run(
    repo: Repo, span: Span, tree: str, branch: str, subject: str, body: str, warn: Warn
) -> str:
    """Create a branch with the run's work as one commit, and return that commit."""
    ref, run = refs.of_branch(branch), span.parts[-1]
    if not refs.is_valid_name(ref) or refs.target(repo, ref):
        raise RalphError(
            f"the branch {branch} exists, or its name is not valid.",
            "Choose another name: --branch NAME",
        )
    if repo.tree_of(span.tip) == span.start_tree or tree == repo.tree_of(span.base):
        raise RalphError(f"{run.name} changed nothing.", "Choose another run with --run.")
    trailers = {"Run": run.name, "Squash": span.tip}
    message = commit_message(one_line(subject), trailers, without_closing_keywords(sanitize(body)))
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
        ours, theirs, base = map(repo.tree_of, (head, tip, bases[0]))
        both_have_plan = all(trees.find(repo, tree, run.plan) for tree in (ours, theirs))
        if conflict.paths != [run.plan] or not both_have_plan:
            raise
    # The plan may have been committed here only after the run had begun.
    origin = base if trees.find(repo, base, run.plan) else span_of(repo, run).start_tree
    persons, runs, before = (trees.read(repo, tree, run.plan) for tree in (ours, theirs, origin))
    texts = (decode(data, run.plan) for data in (before, persons, runs))
    text = plan_edits.merged_text(repo, run.plan, *texts)
    plan = {run.plan: trees.new_file(repo, encode_like(persons, text))}
    return merge.merge_trees(
        repo, base, trees.edit(repo, ours, plan), trees.edit(repo, theirs, plan)
    )
