"""Removing a run's work tree, but never with a file that no commit has and nothing can rebuild."""

from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from ralph_git.errors import Warn
from ralph_git.git import disk, excludes, saved, trees, worktrees
from ralph_git.git.inventory import Inventory
from ralph_git.git.repo import Repo, open_repo
from ralph_git.git.swap import undo_killed_swaps
from ralph_git.git.workspace import Workspace, open_workspace
from ralph_git.model.run import Run
from ralph_git.text import is_listed, join_names


class NewFiles(NamedTuple):
    """The untracked paths that are newer than --setup, without caches and dependencies."""

    work: list[str]
    by_checks: list[str]  # last written while a check ran


def unrecorded_work(repo: Repo, run: Run) -> list[str]:
    """List the edits, files and repositories in a work tree that keep it from being removed."""
    committed = repo.tree_of(repo.head)
    changes = trees.changes(repo, run.start_tree, committed)
    with open_workspace(repo, lambda _text: None, run.name) as opened:
        workspace = opened.for_run(run.name, run.latest_start.private)
        undo_killed_swaps(workspace)
        return [
            *trees.changed_paths(repo, committed, workspace.snapshot()),
            *workspace.unstaged_paths(),
            *workspace.uncommitted_in_submodules(),
            *(change.path for change in changes if change.new and change.new.is_repository),
            *filterfalse(partial(_is_rebuilt_output, run), new_files(workspace, run).work),
        ]


def remove_work_tree(home: Repo, run: Run, path: Path | None, warn: Warn, branch: str = "") -> None:
    """Remove a work tree, after saving the untracked files that may be more than build output."""
    if path:
        with open_workspace(repo := open_repo(path), warn, run.name) as workspace:
            work, by_checks = new_files(workspace, run)
            if paths := [*work, *(p for p in by_checks if not excludes.is_build_output(p))]:
                directory = saved.save_files(repo, run.name, {p: path / p for p in paths})
                warn(f"no commit has {join_names(paths)}: moved to {directory}")
    worktrees.remove(home, path, branch)


def new_files(workspace: Workspace, run: Run) -> NewFiles:
    local, found = run.first_start.baseline.local, NewFiles([], [])
    inventory = Inventory(workspace.for_run(run.name, local.ignored))
    verdicts = (run.first_start.verdict, run.latest_start.verdict, *(r.verdict for r in run.rounds))
    checks = [verdict.period for verdict in verdicts if verdict and verdict.period]
    for path, status, is_new in inventory.scan([run.local_files.set_up_at or run.first_start.at]):
        is_new_file = is_new and not disk.is_directory(status)
        is_new_file = is_new_file and path not in run.latest_start.private  # the run has a copy
        if is_new_file and not excludes.is_in_cache(workspace.repo.top, path):
            is_by_check = any(start <= status.st_mtime <= end for start, end in checks)
            (found.by_checks if is_by_check else found.work).append(path)
    found.work.extend(path for path in inventory.repositories if not path.endswith("/.git"))
    return found


def _is_rebuilt_output(run: Run, path: str) -> bool:
    """An agent that runs the build rewrites what --setup made. Removal saves that all the same."""
    set_up = run.first_start.baseline.local.ignored
    return excludes.is_build_output(path) and is_listed(path, set_up)
