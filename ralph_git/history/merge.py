"""Reverting a round and applying a run. Both merge in memory, so a conflict changes nothing."""

from collections.abc import Iterable
from difflib import SequenceMatcher

import pygit2
from pygit2.enums import MergeFavor, MergeFlag

from ralph_git.errors import Refusal
from ralph_git.events import Tell
from ralph_git.history import commits, refs, rollback, trees
from ralph_git.history.repo import Repo
from ralph_git.history.worktree import WorkTree
from ralph_git.rounds import State
from ralph_git.run import Run
from ralph_git.text import listing


def revert(work: WorkTree, run: Run, number: int, tell: Tell) -> Run:
    repo, round = work.repo, run.rounds[number - 1]
    if not (round.kept and round.changed):
        state = "was undone already" if round.dropped else "left no change"
        raise Refusal(f"round {number} {state}.", "`ralph log` lists the rounds.")
    before = rollback.present_state(work)
    merged = repo.store.merge_trees(round.tree, repo.tree_of(before.head), round.before)
    if stuck := _settle_neighbours(repo, merged):
        raise Refusal(
            f"later changes build on the same lines as round {number}, in {listing(stuck)}.",
            f"Revert those rounds first, or go back with: ralph rollback {number - 1}",
        )
    subject = f"Revert ralph iter {number}: {round.reply.summary}"
    message = commits.message(subject, {"Run": run.name, "Revert": number})
    tree = str(merged.write_tree(repo.store))
    commit = commits.Signer(repo, tell).write(tree, [before.head], message)
    return rollback.travel(work, run, before, _keeping_uncommitted(repo, before, commit))


def apply(work: WorkTree, run: Run, tell: Tell) -> str:
    """Returns what it did."""
    repo, branch = work.repo, run.start.branch
    repo.refuse_if_mid_operation()
    tip = refs.target(repo, refs.of_branch(branch)) if branch else None
    before = rollback.present_state(work)
    if repo.contains(before.head, tip or run.tip):
        return f"nothing to apply: this branch has all of {run.name}"
    commit = _merge_commit(repo, before.head, tip or run.tip, run, tell)
    # The run took its goal, plan and config from here, where they may still be uncommitted.
    after = _keeping_uncommitted(repo, before, commit, copied=run.first.verdict.tree)
    commits.save(repo, run.name, before.files, "the files before the run was applied")
    rollback.move_checkout(work, before, work.spare_unrecorded(before, after))
    return f"applied {run.name} to {repo.branch or 'HEAD'}, which was at {before.head[:7]}"


def carry(repo: Repo, old: str, new: str, onto: str) -> str:
    """The change from one tree to another, made to a third. What conflicts is left out."""
    merged = repo.store.merge_trees(old, onto, new, favor=MergeFavor.OURS, flags=MergeFlag(0))
    for sides in list(merged.conflicts or ()):
        del merged.conflicts[next(filter(None, sides)).path]
        if sides[1]:
            merged.add(sides[1])
    return str(merged.write_tree(repo.store))


def _merge_commit(repo: Repo, head: str, tip: str, run: Run, tell: Tell) -> str:
    if repo.contains(tip, head):
        return tip
    merged = repo.store.merge_commits(repo.commit(head), repo.commit(tip))
    if merged.conflicts:
        paths = (next(filter(None, sides)).path for sides in merged.conflicts)
        raise Refusal(
            f"{run.name} conflicts with this branch in {listing(paths)}. Nothing was changed.",
            f"Merge it by hand: git merge {run.start.branch or tip}",
        )
    tree = str(merged.write_tree(repo.store))
    return commits.Signer(repo, tell).write(tree, [head, tip], f"Merge ralph run {run.name}\n")


def _keeping_uncommitted(repo: Repo, before: State, commit: str, copied: str = "") -> State:
    old, new = repo.tree_of(before.head), repo.tree_of(commit)
    paths = set(trees.changed_paths(repo, old, new))
    harmless = [old, new, *filter(None, [copied])]
    for present in (before.staged, before.files):
        edited = paths.intersection(*(trees.changed_paths(repo, t, present) for t in harmless))
        if edited:
            raise Refusal(
                f"this would overwrite uncommitted changes in {listing(sorted(edited))}.",
                "Commit or stash them first.",
            )
    staged, files = (trees.graft(repo, tree, new, paths) for tree in (before.staged, before.files))
    return State(commit, staged, files)


def _settle_neighbours(repo: Repo, merged: pygit2.Index) -> list[str]:
    """Git calls edits of neighbouring lines a conflict, and rounds that tick a plan or add to a
    list always make those. Returns the paths where the very same lines were edited.
    """
    stuck = []
    for sides in list(merged.conflicts or ()):
        entry = sides[1] or next(filter(None, sides))
        texts = [
            trees.content(repo, side and trees.File(side.mode, str(side.id))) for side in sides
        ]
        is_text = all(sides) and not any(b"\0" in text for text in texts)
        lines = (
            _merge_lines(*(text.splitlines(keepends=True) for text in texts)) if is_text else None
        )
        if lines is None:
            stuck.append(entry.path)
        else:
            del merged.conflicts[entry.path]
            blob = repo.store.create_blob(b"".join(lines))
            merged.add(pygit2.IndexEntry(entry.path, blob, entry.mode))
    return stuck


def _merge_lines(base: list[bytes], ours: list[bytes], theirs: list[bytes]) -> list[bytes] | None:
    merged: list[bytes] = []
    position = 0
    for start, end, lines in sorted([*_edits(base, ours), *_edits(base, theirs)]):
        if start < position:
            return None
        merged += base[position:start] + lines
        position = end
    return merged + base[position:]


def _edits(old: list[bytes], new: list[bytes]) -> Iterable[tuple[int, int, list[bytes]]]:
    steps = SequenceMatcher(None, old, new).get_opcodes()
    return ((start, end, new[a:b]) for kind, start, end, a, b in steps if kind != "equal")
