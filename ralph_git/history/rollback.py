"""Moving a checkout back to a round, and forth again. All that is dropped is saved first."""

from ralph_git.errors import Refusal
from ralph_git.events import Alert
from ralph_git.history import checkpoints, commits, journal, refs, runs, swap, trees
from ralph_git.history.repo import Repo
from ralph_git.history.sync import sync
from ralph_git.history.worktree import WorkTree
from ralph_git.rounds import Rollback, State
from ralph_git.run import Run
from ralph_git.text import listing, one_line, plural


def mend(work: WorkTree, run: Run) -> Run:
    """Finish a swap or a rollback that a kill cut short."""
    swap.undo_leftover(work, run.name)
    if not (unfinished := run.unfinished):
        return run
    if work.repo.head == unfinished.before.head:
        commits.save(work.repo, run.name, work.snapshot(), "the files as a crash left them")
        work.index.read(unfinished.before.files)
        move_checkout(work, unfinished.before, unfinished.after)
    return sync(work.repo, run)


def previous_checkpoint(repo: Repo, run: Run) -> int:
    at = run.last.number if run.last else 0
    earlier = [n for n in checkpoints.numbers(repo, run.name) if n < at and n not in run.dropped]
    if not earlier:
        raise Refusal(
            f"{run.name} has no checkpoint before round {at}, where it stands.",
            "Name a round (ralph rollback N), or go forth again with --undo.",
        )
    return earlier[-1]


def roll_back(work: WorkTree, run: Run, number: int, force: bool) -> Run:
    commit = run.commit_of(number)
    if not force:
        _refuse_to_drop_peoples_commits(work.repo, commit)
    tree = work.repo.tree_of(commit)
    return travel(work, run, present_state(work), State(commit, tree, tree))


def undo(work: WorkTree, run: Run, force: bool) -> Run:
    if not run.rollbacks:
        raise Refusal(f"{run.name} has no rollback to undo.", "For another run, give --run RUN.")
    last = run.rollbacks[-1]
    if not all(tree in work.repo.store for tree in (last.before.staged, last.before.files)):
        raise Refusal(
            "the uncommitted work that this rollback saved is not in this clone.",
            "Undo it where it was made, or name the round to go to: ralph rollback N",
        )
    if not force:
        _refuse_to_drop_peoples_commits(work.repo, last.before.head, last.after.head)
    return travel(work, run, present_state(work), last.before, undo=True)


def present_state(work: WorkTree) -> State:
    if not (head := work.repo.head):
        raise Refusal("this branch has no commit.", "Switch to the run's branch.")
    work.note_ignored()
    return State(head, work.staged(), work.snapshot())


def travel(work: WorkTree, run: Run, before: State, after: State, undo: bool = False) -> Run:
    repo = work.repo
    after = work.spare_unrecorded(before, after)
    entry = Rollback(before=before, after=after, undo=undo)
    # Under saved refs, not in the journal: that is pushed, and uncommitted work is private.
    if _is_dirty(repo, after):
        commits.keep(repo, run.name, _as_commit(repo, after))
    if _is_dirty(repo, before):
        commits.keep(repo, run.name, saved := _as_commit(repo, before))
        if taken := _taken_away(repo, before, after):
            cure = f"git stash apply {saved[:10]}"
            work.tell(Alert(f"uncommitted work in {listing(taken)} is set aside. Get it: {cure}"))
    kept = [before.head, after.head]
    run = run.after(journal.append(repo, runs.PREFIX + run.name, entry, kept))
    move_checkout(work, before, after)
    crossed = repo.commits(before.head, after.head) + repo.commits(after.head, before.head)
    for name in {mark.run for commit in crossed if (mark := commits.mark(commit))} - {run.name}:
        if (
            runs.exists(repo, name)
            and (other := runs.facts(repo, name)).start.branch == repo.branch
        ):
            sync(repo, other)
    return sync(repo, run)


def move_checkout(work: WorkTree, before: State, after: State) -> None:
    """The branch moves last, so that it shows whether the rest was done."""
    work.index.check_out(after.files)
    work.sweep()  # files that only the other .gitignore named are not new work
    work.index.read(after.staged)
    work.index.publish()
    if before.head != after.head:
        refs.move(work.repo, refs.of_branch(work.repo.branch), before.head, after.head, "move")


def _is_dirty(repo: Repo, state: State) -> bool:
    return {state.staged, state.files} != {repo.tree_of(state.head)}


def _taken_away(repo: Repo, before: State, after: State) -> list[str]:
    others = (repo.tree_of(before.head), after.files)
    edited, moving = (set(trees.changed_paths(repo, tree, before.files)) for tree in others)
    return sorted(edited & moving)


def _as_commit(repo: Repo, state: State) -> str:
    """Shaped like a stash: the files, on top of what was staged, on top of the commit."""
    staged = commits.write(repo, state.staged, [state.head], "ralph saved what was staged\n")
    return commits.write(repo, state.files, [state.head, staged], "ralph saved uncommitted work\n")


def _refuse_to_drop_peoples_commits(repo: Repo, *kept: str) -> None:
    dropped = repo.commits(repo.head, *kept) if repo.head else []
    names = {mark.run for commit in dropped if (mark := commits.mark(commit))}
    known = (runs.facts(repo, name) for name in names if runs.exists(repo, name))
    agents = {id for run in known for round in run.rounds for id in round.agent_commits}
    theirs = [c for c in dropped if not commits.mark(c) and str(c.id) not in agents]
    if theirs:
        subjects = (f"{c.short_id} {one_line(c.message.partition(chr(10))[0], 50)}" for c in theirs)
        raise Refusal(
            f"this would drop {plural(len(theirs), 'commit')} by a person: {listing(subjects)}.",
            "Add --force to go on (all is saved first), or undo one round with `ralph revert N`.",
        )
