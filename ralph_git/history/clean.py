"""What `ralph clean` may remove of a run, and what needs --force."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from ralph_git.git import disk, refs, saved, worktrees
from ralph_git.git.repo import Repo, open_repo
from ralph_git.history import checkpoints, heartbeat, private_inputs
from ralph_git.history.branch import FOLLOWED, branch_tip, is_unmerged
from ralph_git.history.files import RunFiles
from ralph_git.history.link import read_link
from ralph_git.model.run import Run
from ralph_git.text import join_names, plural
from ralph_git.workspace import check_tree
from ralph_git.workspace.workspace import is_in_use


class Leftover(NamedTuple):
    description: str
    remove: Callable[[], None]
    keep_reason: str = ""  # if set, only --force removes it


class Trees(Protocol):
    """A run's private work trees."""

    def work_in(self, path: Path) -> list[str]: ...
    def remove(self, path: Path) -> None: ...


def leftovers(repo: Repo, run: Run, trees: Trees) -> Iterator[Leftover]:
    if heartbeat.is_running(repo, run.name):
        return
    if not run.is_in_checkout:
        yield from _work_tree_and_branch(repo, run, trees)
    yield from _of_jobs(repo, run, trees)
    files = RunFiles(repo.home, run.name)
    if files.directory.exists() or files.archives.exists():
        reason = "the run was killed, and can be resumed" if run.end is None else ""
        remove = partial(_remove_files, repo, files)
        yield Leftover(f"{run.name}: prompts, transcripts and archives", remove, reason)
    if tags := refs.under(repo, prefix := f"{checkpoints.TAGS}{run.name}/"):
        yield Leftover(f"{run.name}: {plural(len(tags), 'tag')}", partial(_delete, repo, prefix))
    yield from _saved_refs(repo, run)
    if (directory := saved.directory(repo, run.name)).exists():
        description = f"{run.name}: the saved files in {directory}"
        yield Leftover(description, partial(disk.remove, directory), "they are in no commit")
    if (copies := private_inputs.directory(repo, run)).exists():
        is_needed = run.has_private_plan and is_unmerged(repo, run)
        reason = "its plan's ticks are nowhere else" if is_needed else ""
        description = f"{run.name}: the copies of its ignored goal, plan or config"
        yield Leftover(description, partial(disk.remove, copies), reason)


def _work_tree_and_branch(repo: Repo, run: Run, trees: Trees) -> Iterator[Leftover]:
    branch, path = run.own_branch, worktrees.paths_by_branch(repo).get(run.own_branch)
    if not refs.target(repo, refs.of_branch(branch)) or (path and not _is_removable(repo, path)):
        return
    is_squashed = read_link(repo, run.name).has_merged(repo, branch_tip(repo, run))
    reason = "not merged into this branch" if is_unmerged(repo, run) and not is_squashed else ""
    if path and (work := trees.work_in(path)):
        reason = f"it has uncommitted work: {join_names(work, 3)}"

    def remove() -> None:
        if path:
            trees.remove(path)
        refs.delete(repo, refs.of_branch(branch))
        refs.delete(repo, FOLLOWED + run.name)

    description = f"{run.name}: the branch {branch}"
    yield Leftover(description + (f" and its work tree {path}" if path else ""), remove, reason)


def _of_jobs(repo: Repo, run: Run, trees: Trees) -> Iterator[Leftover]:
    for path in worktrees.named(repo, f"{run.name}+"):
        reason = "the run was killed, and a resume records the work there"
        is_disposable = path.name.endswith(check_tree.SUFFIX)
        reason = (
            "" if is_disposable or path == check_tree.review_directory(repo, run.name) else reason
        )
        yield Leftover(f"{run.name}: the work tree {path}", partial(trees.remove, path), reason)
    in_use = worktrees.paths_by_branch(repo) if run.jobs else {}
    for branch in (job.branch for job in run.jobs.values() if job.branch not in in_use):
        if tip := refs.target(repo, ref := refs.of_branch(branch)):
            reason = "" if repo.contains(repo.head, tip) else "not merged into this branch"
            remove = partial(refs.delete, repo, ref)
            yield Leftover(f"{run.name}: the branch {branch}", remove, reason)


def _saved_refs(repo: Repo, run: Run) -> Iterator[Leftover]:
    prefix, in_journal = f"{saved.PREFIX}{run.name}/", {round.attempt for round in run.rounds}
    for name, commit in refs.under(repo, prefix).items():
        subject = repo.commit(commit).subject.removeprefix("ralph saved ")
        remove = partial(refs.delete, repo, prefix + name)
        reason = "" if commit in in_journal else "it is in no branch"
        yield Leftover(f"{run.name}: saved ref {commit[:10]} ({subject})", remove, reason)


def _is_removable(repo: Repo, path: Path) -> bool:
    """Return whether ralph added this work tree, and neither the user nor a run is in it."""
    other = open_repo(path)
    return other.is_added_by_ralph and other.top != repo.top and not is_in_use(other)


def _remove_files(repo: Repo, files: RunFiles) -> None:
    files.remove()
    heartbeat.remove_files(repo, files.run)


def _delete(repo: Repo, prefix: str) -> None:
    for name in refs.under(repo, prefix):
        refs.delete(repo, prefix + name)
