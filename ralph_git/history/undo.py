"""Rollback, revert, and undoing either. Everything that they drop is saved first."""

from collections.abc import Iterable

from ralph_git.errors import RalphError
from ralph_git.git import commits, merge, trees
from ralph_git.git.merge import MergeConflict
from ralph_git.git.repo import Commit, Repo
from ralph_git.git.workspace import Workspace
from ralph_git.history import checkpoints, runs
from ralph_git.history.branch import sync
from ralph_git.history.move import (
    carry_local_changes,
    checkout_state,
    move_checkout,
    skip_unsafe_overwrites,
)
from ralph_git.history.trailers import commit_message, parse_trailers
from ralph_git.model.journal import CheckoutState, Rollback
from ralph_git.model.run import Run
from ralph_git.text import join_names, one_line, plural


def previous_checkpoint(repo: Repo, run: Run) -> int:
    current = run.last_round.number if run.last_round else 0
    numbers = checkpoints.numbers(repo, run.name)
    if not (earlier := [n for n in numbers if n < current and n not in run.dropped]):
        raise RalphError(
            f"{run.name} has no checkpoint before round {current}, its current round.",
            "Name a round (ralph rollback N), or go forward again with --undo.",
        )
    return earlier[-1]


def roll_back(workspace: Workspace, run: Run, number: int, force: bool) -> Run:
    commit = run.commit_of(number)
    if not force:
        _refuse_to_drop_user_commits(workspace.repo, commit)
    tree = workspace.repo.tree_of(commit)
    after = CheckoutState(commit, tree, tree)
    return _record_and_move(workspace, run, checkout_state(workspace), after)


def revert_round(workspace: Workspace, run: Run, number: int) -> Run:
    repo, round = workspace.repo, run.rounds[number - 1]
    if not (round.kept and round.changed):
        state = "was undone already" if round.dropped else "left no change"
        raise RalphError(f"round {number} {state}.", "`ralph log` lists the rounds.")
    before = checkout_state(workspace)
    try:
        tree = merge.revert_diff(repo, round.before, round.tree, onto=repo.tree_of(before.head))
    except MergeConflict as conflict:
        paths = join_names(conflict.paths)
        raise RalphError(
            f"later changes build on the same lines as round {number}, in {paths}.",
            f"Revert those rounds first, or go back with: ralph rollback {number - 1}",
        ) from None
    subject = f"Revert ralph iter {number}: {round.reply.summary}"
    message = commit_message(subject, {"Run": run.name, "Revert": number})
    commit = commits.Signer(repo, workspace.warn).write(tree, [before.head], message)
    return _record_and_move(workspace, run, before, carry_local_changes(repo, before, commit))


def undo_rollback(workspace: Workspace, run: Run, force: bool) -> Run:
    if not run.rollbacks:
        raise RalphError(f"{run.name} has no rollback to undo.", "For another run, give --run RUN.")
    last = run.rollbacks[-1]
    if not all(map(workspace.repo.has_object, (last.before.staged, last.before.files))):
        raise RalphError(
            "the uncommitted work that this rollback saved is not in this clone.",
            "Undo it where it was made, or name the round to go to: ralph rollback N",
        )
    if not force:
        _refuse_to_drop_user_commits(workspace.repo, last.before.head, last.after.head)
    return _record_and_move(workspace, run, checkout_state(workspace), last.before, undo=True)


def finish_interrupted(workspace: Workspace, run: Run) -> Run:
    """Complete a rollback that was recorded, but killed before it had moved the checkout."""
    if not (pending := run.pending_rollback):
        return run
    if workspace.repo.head == pending.before.head:
        workspace.save(workspace.snapshot(), "the files as a crash left them")
        workspace.index.read(pending.before.files)
        move_checkout(workspace, pending.before, pending.after)
    return sync(workspace.repo, run)


def _record_and_move(
    workspace: Workspace, run: Run, before: CheckoutState, after: CheckoutState, undo: bool = False
) -> Run:
    repo, after = workspace.repo, skip_unsafe_overwrites(workspace, before, after)
    _save_uncommitted(repo, run, after)
    saved = _save_uncommitted(repo, run, before)
    if saved and (paths := _overwritten_edits(repo, before, after)):
        hint = f"Get it: git stash apply {saved[:10]}"
        workspace.warn(f"uncommitted work in {join_names(paths)} is set aside. {hint}")
    entry = Rollback(before=before, after=after, undo=undo)
    run = run.apply(runs.append(repo, run.name, entry, [before.head, after.head]))
    move_checkout(workspace, before, after)
    _sync_other_runs(repo, run, before.head, after.head)
    return sync(repo, run)


def _save_uncommitted(repo: Repo, run: Run, state: CheckoutState) -> str | None:
    """Save uncommitted work as a stash-like commit, outside the journal, which gets pushed."""
    if {state.staged, state.files} == {repo.tree_of(state.head)}:
        return None
    staged = commits.write(repo, state.staged, [state.head], "ralph saved what was staged\n")
    saved = commits.write(repo, state.files, [state.head, staged], "ralph saved uncommitted work\n")
    commits.save_commit(repo, run.name, saved)
    return saved


def _overwritten_edits(repo: Repo, before: CheckoutState, after: CheckoutState) -> list[str]:
    edited = trees.changed_paths(repo, repo.tree_of(before.head), before.files)
    return sorted(set(edited) & set(trees.changed_paths(repo, after.files, before.files)))


def _sync_other_runs(repo: Repo, run: Run, old: str, new: str) -> None:
    for other in _runs_of(repo, [*repo.walk(old, new), *repo.walk(new, old)]):
        if other.name != run.name and other.branch == repo.branch:
            sync(repo, other)


def _refuse_to_drop_user_commits(repo: Repo, *kept: str) -> None:
    dropped = list(repo.walk(repo.head, *kept))
    rounds = (round for run in _runs_of(repo, dropped) for round in run.rounds)
    by_agents = {id for round in rounds for id in round.agent_commits}
    by_people = [c for c in dropped if not parse_trailers(c.message) and c.id not in by_agents]
    if by_people:
        subjects = join_names(f"{c.id[:7]} {one_line(c.subject, 50)}" for c in by_people)
        raise RalphError(
            f"this would drop {plural(len(by_people), 'commit')} by a person: {subjects}.",
            "Add --force to drop anyway (all is saved), or undo one round with `ralph revert N`.",
        )


def _runs_of(repo: Repo, written: Iterable[Commit]) -> list[Run]:
    """Return the known runs that wrote any of these commits."""
    names = {found.run for commit in written if (found := parse_trailers(commit.message))}
    return [runs.load_without_notes(repo, name) for name in names if runs.exists(repo, name)]
