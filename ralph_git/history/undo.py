"""Rollback, revert, and undoing either. Everything that they drop is saved first."""

import shlex
from functools import partial
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.git import commits, merge, saved, trees, worktrees
from ralph_git.git.excludes import is_gitignore
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Commit, Repo
from ralph_git.history import checkpoints, runs
from ralph_git.history.arrival import drop_own_branch
from ralph_git.history.branch import is_held, sync
from ralph_git.history.recorded import commits_by_people, runs_of
from ralph_git.history.trailers import commit_message, parse_trailers
from ralph_git.model import replay
from ralph_git.model.journal import CheckoutState, Rollback
from ralph_git.model.run import Run
from ralph_git.text import join_names, one_line, plural
from ralph_git.workspace.checkout import (
    CheckoutMovedError,
    carry_local_changes,
    checkout_state,
    move_checkout,
    skip_unsafe_overwrites,
)
from ralph_git.workspace.workspace import Workspace


def previous_checkpoint(repo: Repo, run: Run) -> int:
    position, undone = partial(checkpoints.position, run), run.dropped
    kept = (round.number for round in run.rounds if not (round.dropped or round.unmerged))
    current, numbers = max(kept, key=position, default=0), checkpoints.numbers(repo, run.name)
    if not (earlier := [n for n in numbers if position(n) < position(current) and n not in undone]):
        raise RalphError(
            f"{run.name} has no checkpoint before round {current}, its current round.",
            "Name a round (ralph rollback N), or go forward again with --undo.",
        )
    return max(earlier, key=position)


def roll_back(workspace: Workspace, run: Run, number: int, force: bool) -> Run:
    before, commit = _present_state(workspace, run), _commit_after(run, number)
    if not force and (by_people := commits_by_people(workspace.repo, before.head, commit)):
        raise _needs_force(by_people, ", or undo one round with `ralph revert N`")
    tree = workspace.repo.tree_of(commit)
    after = CheckoutState(commit, tree, tree)
    return _record_and_move(workspace, run, before, after)


def revert_round(workspace: Workspace, run: Run, number: int) -> Run:
    """Undo a round in a new commit. For a round of a job, that is all that the job has landed."""
    repo, round = workspace.repo, run.round(number)
    assert round
    if is_held(repo, run):
        raise RalphError(
            f"the last rounds of {run.name} are still on {run.own_branch}.",
            f"Merge them first: ralph apply --force --run {run.name}",
        )
    old, new = round.before, round.tree
    subject, back = f"Revert ralph iter {number}: {round.reply.summary}", f" {number - 1}"
    if round.job:
        landed = repo.commit(_commit_after(run, number))
        old, new = repo.tree_of(landed.first_parent), landed.tree
        subject, back = f"Revert: {one_line(run.jobs[round.job].title)}", " N"
    if round.dropped or old == new or not (round.kept or round.job):
        state = "was undone already" if round.dropped else "left no change"
        raise RalphError(f"round {number} {state}.", "`ralph log` lists the rounds.")
    before = _present_state(workspace, run)
    revert = partial(merge.revert_diff, repo, old, new, repo.tree_of(before.head))
    try:
        tree = workspace.pins.add(revert)
    except MergeConflict as conflict:
        paths = join_names(conflict.paths)
        raise RalphError(
            f"later changes build on the same lines as round {number}, in {paths}.",
            f"Revert those rounds first, or go back with: ralph rollback{back}",
        ) from None
    message = commit_message(subject, {"Run": run.name, "Revert": number})
    signer = commits.Signer(repo, workspace.warn)
    commit = workspace.pins.add(lambda: signer.write(tree, [before.head], message))
    return _record_and_move(workspace, run, before, carry_local_changes(workspace, before, commit))


def undo_rollback(workspace: Workspace, run: Run, force: bool) -> Run:
    if not run.rollbacks:
        raise RalphError(f"{run.name} has no rollback to undo.", "For another run, give --run RUN.")
    repo, last = workspace.repo, run.rollbacks[-1]
    if not all(map(repo.has_object, (last.before.staged, last.before.files))):
        raise RalphError(
            "the uncommitted work that this rollback saved is not in this clone.",
            "Undo it where it was made, or name the round to go to: ralph rollback N",
        )
    before = _present_state(workspace, run)
    by_people = commits_by_people(repo, before.head, last.before.head, last.after.head)
    if by_people and not force:
        raise _needs_force(by_people, ". It prints the git cherry-pick that brings them back")
    run = _record_and_move(workspace, run, before, last.before, undo=True)
    if ids := " ".join(commit.id[:10] for commit in reversed(by_people) if not commit.parents[1:]):
        workspace.warn(f"your later commits are dropped. Get them: git cherry-pick {ids}")
    return run


def finish_interrupted(workspace: Workspace, run: Run) -> Run:
    """Complete a rollback that was recorded, but killed before it had moved the checkout."""
    if not (pending := run.pending_rollback):
        return run
    repo, before, after = workspace.repo, pending.before, pending.after
    if repo.head == before.head and all(map(repo.has_object, (before.files, after.files))):
        paths = trees.changed_paths(repo, before.files, after.files)
        workspace.tracked_tree_with(paths)
        if any(map(is_gitignore, paths)):  # the kill may have come just after that changed
            workspace.keep_out_untracked()
        return _move(workspace, run, pending)
    return sync(repo, run)


def _present_state(workspace: Workspace, run: Run) -> CheckoutState:
    """A file is still no work if only a rollback has dropped the rule that ignored it."""
    ignored = (path for rollback in run.rollbacks for path in rollback.ignored)
    workspace.left_out.not_work.update(each for path in ignored for each in (path, f"{path}/"))
    return checkout_state(workspace)


def _commit_after(run: Run, number: int) -> str:
    if not (commit := run.commit_after(number)):
        raise RalphError(
            f"round {number} is not on the run's branch, since its task or attempt has not landed.",
            "`ralph log` marks such rounds. Name another.",
        )
    return commit


def _record_and_move(
    workspace: Workspace, run: Run, before: CheckoutState, after: CheckoutState, undo: bool = False
) -> Run:
    repo, after = workspace.repo, skip_unsafe_overwrites(workspace, before, after)
    _save_uncommitted(workspace, after)
    commit = _save_uncommitted(workspace, before)
    if commit and (paths := _overwritten_edits(repo, before, after)):
        command = _command_to_restore(repo, commit, before, after)
        workspace.warn(f"uncommitted work in {join_names(paths)} is set aside. Get it: {command}")
    has_new_rules = any(map(is_gitignore, trees.changed_paths(repo, before.files, after.files)))
    ignored = filter(str.isprintable, worktrees.ignored_roots(repo.top) if has_new_rules else ())
    entry = Rollback(before=before, after=after, undo=undo, ignored=tuple(ignored))
    run = replay.apply(run, runs.append(repo, run.name, entry, [before.head, after.head]))
    return _move(workspace, run, entry)


def _command_to_restore(
    repo: Repo, commit: str, before: CheckoutState, after: CheckoutState
) -> str:
    """Return the command that merges the saved work with whatever is uncommitted afterwards."""
    edited = set(trees.changed_paths(repo, repo.tree_of(before.head), before.files))
    unstaged = sorted(edited.intersection(trees.changed_paths(repo, after.staged, after.files)))
    # The run may have a work tree of its own, and the move may remove the current directory.
    steps = [] if Path.cwd() == repo.top else [["cd", str(repo.top)]]
    if unstaged:  # `git stash apply` merges with staged work only
        steps.append(["git", "add", "--", *unstaged])
    steps.append(["git", "stash", "apply", saved.name_for_stash(commit)])
    return " && ".join(map(shlex.join, steps))


def _move(workspace: Workspace, run: Run, entry: Rollback) -> Run:
    """Carry out a recorded rollback, or record that it was taken back."""
    repo, before, after = workspace.repo, entry.before, entry.after
    try:
        move_checkout(workspace, run.branch, before, after)
    except CheckoutMovedError:
        reverse = Rollback(before=after, after=before, undo=not entry.undo)
        sync(repo, replay.apply(run, runs.append(repo, run.name, reverse)))
        raise
    if is_held(repo, run):
        number = checkpoints.latest(run)
        workspace.warn(f"the rounds that had not arrived are dropped too: ralph rollback {number}")
    drop_own_branch(repo, run, even_if_held=True)
    _sync_other_runs(repo, run, before.head, after.head)
    return sync(repo, run)


def _save_uncommitted(workspace: Workspace, state: CheckoutState) -> str | None:
    """Save uncommitted work as a stash-like commit, outside the journal, which gets pushed."""
    repo = workspace.repo
    if {state.staged, state.files} == {repo.tree_of(state.head)}:
        return None

    def write() -> str:
        staged = commits.write(repo, state.staged, [state.head], "ralph saved what was staged\n")
        return commits.write(
            repo, state.files, [state.head, staged], "ralph saved uncommitted work\n"
        )

    saved.save_commit(repo, workspace.owner, commit := workspace.pins.add(write))
    return commit


def _overwritten_edits(repo: Repo, before: CheckoutState, after: CheckoutState) -> list[str]:
    def overwritten(old: str, new: str) -> set[str]:
        edited = trees.changed_paths(repo, repo.tree_of(before.head), old)
        return set(edited) & set(trees.changed_paths(repo, old, new))

    return sorted(overwritten(before.files, after.files) | overwritten(before.staged, after.staged))


def _sync_other_runs(repo: Repo, run: Run, old: str, new: str) -> None:
    for other in runs_of(repo, [*repo.walk(old, new), *repo.walk(new, old)]):
        if other.name != run.name and other.branch == run.branch:
            sync(repo, other)


def _needs_force(by_people: list[Commit], more: str) -> RalphError:
    subjects = join_names(map(_describe, by_people))
    return RalphError(
        f"this would drop {plural(len(by_people), 'commit')} by a person: {subjects}.",
        f"Add --force to drop anyway (all is saved){more}.",
    )


def _describe(commit: Commit) -> str:
    amended = " (amended)" if parse_trailers(commit.message) else ""
    return f"{commit.id[:7]} {one_line(commit.subject, 50)}{amended}"
