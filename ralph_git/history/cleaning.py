"""What an old run has left behind, and which of it is the only copy of some work."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ralph_git.history import checkpoints, commits, linked, live, refs, trees, worktree
from ralph_git.history.files import RunFiles
from ralph_git.history.locks import is_held
from ralph_git.history.repo import Repo, open_repo
from ralph_git.run import Run
from ralph_git.text import plural


class Leftover(NamedTuple):
    what: str
    remove: Callable[[], None]
    precious: str = ""  # why it stays, unless forced


def leftovers(repo: Repo, run: Run) -> Iterator[Leftover]:
    if live.is_running(repo, run.name):
        return
    if run.start.origin is not None:
        yield from _work_tree_and_branch(repo, run)
    files = RunFiles(repo.home, run.name)
    if files.directory.exists() or files.archives.exists():
        crashed = "the run was killed, and may go on" if run.end is None else ""
        yield Leftover(
            f"{run.name}: prompts, transcripts and archives", partial(_files, repo, files), crashed
        )
    if tags := refs.under(repo, prefix := f"{checkpoints.TAGS}{run.name}/"):
        yield Leftover(f"{run.name}: {plural(len(tags), 'tag')}", partial(_refs, repo, prefix))
    for name, commit in refs.under(repo, prefix := f"{commits.SAVED}{run.name}/").items():
        what = repo.commit(commit).message.partition("\n")[0].removeprefix("ralph saved ")
        is_only_copy = commit not in {round.attempt for round in run.rounds}
        remove = partial(refs.delete, repo, prefix + name)
        precious = "it is in no branch" if is_only_copy else ""
        yield Leftover(f"{run.name}: saved ref {commit[:10]} ({what})", remove, precious)


def _work_tree_and_branch(repo: Repo, run: Run) -> Iterator[Leftover]:
    branch = run.start.branch
    path = linked.checkouts(repo).get(branch)
    if not refs.target(repo, refs.of_branch(branch)) or (
        path and not _is_ours_and_idle(repo, path)
    ):
        return
    precious = "not merged into this branch" if linked.is_unmerged(repo, run) else ""
    if path and has_unrecorded_work(open_repo(path), run):
        precious = "it has uncommitted work"
    what = f"{run.name}: the branch {branch}" + (f" and its work tree {path}" if path else "")
    yield Leftover(what, partial(linked.remove, repo, path, branch), precious)


def has_unrecorded_work(repo: Repo, run: Run) -> bool:
    """Also secrets, large files, nested repositories, and new files that git ignores."""
    changes = trees.changes(repo, run.first.verdict.tree, repo.tree_of(repo.head))
    with worktree.claim(repo, lambda _: None) as work:
        return bool(
            work.snapshot() != repo.tree_of(repo.head)
            or work.held_back
            or work.uncommitted_in_submodules()
            or any(change.new and change.new.is_repository for change in changes)
            or work.newly_ignored()
        )


def _is_ours_and_idle(repo: Repo, path: Path) -> bool:
    there = open_repo(path)
    return there.home != there.top != repo.top and not is_held(there.private("lock"))


def _files(repo: Repo, files: RunFiles) -> None:
    files.remove()
    live.forget(repo, files.run)


def _refs(repo: Repo, prefix: str) -> None:
    for name in refs.under(repo, prefix):
        refs.delete(repo, prefix + name)
