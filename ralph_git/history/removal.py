"""Removing a run's work tree, but never with a file that no commit has and nothing can rebuild."""

from pathlib import Path

from ralph_git.errors import Warn
from ralph_git.git import disk, excludes, saved, trees, worktrees
from ralph_git.git.inventory import Inventory
from ralph_git.git.repo import Repo, open_repo
from ralph_git.git.swap import undo_swap
from ralph_git.git.workspace import Workspace, open_workspace
from ralph_git.model.run import Run
from ralph_git.text import join_names


def unrecorded_work(repo: Repo, run: Run) -> list[str]:
    """List the edits, files and repositories in a work tree that keep it from being removed."""
    committed = repo.tree_of(repo.head)
    changes = trees.changes(repo, run.start_tree, committed)
    with open_workspace(repo, lambda _text: None, run.name) as workspace:
        undo_swap(workspace)
        return [
            *trees.changed_paths(repo, committed, workspace.snapshot()),
            *workspace.unstaged_paths(),
            *workspace.uncommitted_in_submodules(),
            *(change.path for change in changes if change.new and change.new.is_repository),
            *(path for path, is_by_check in _new_files(workspace, run) if not is_by_check),
        ]


def remove_work_tree(home: Repo, run: Run, path: Path | None, warn: Warn, branch: str = "") -> None:
    """Remove a work tree, after saving the files in it that may be more than build output."""
    if path:
        with open_workspace(repo := open_repo(path), warn, run.name) as workspace:
            new = _new_files(workspace, run)
            paths = [
                p for p, is_by_check in new if not (is_by_check and excludes.is_build_output(p))
            ]
            if paths:
                directory = saved.save_files(repo, run.name, {p: path / p for p in paths})
                warn(f"no commit has {join_names(paths)}: moved to {directory}")
    worktrees.remove(home, path, branch)


def _new_files(workspace: Workspace, run: Run) -> list[tuple[str, bool]]:
    """List the untracked files that are newer than --setup, and whether a check wrote each."""
    inventory, top = Inventory(workspace), workspace.repo.top
    started = (run.first_start.baseline.local.periods or [run.first_start.at])[-1]
    verdicts = (run.first_start.verdict, run.latest_start.verdict, *(r.verdict for r in run.rounds))
    periods = [verdict.period for verdict in verdicts if verdict and verdict.period]
    return [
        (path, any(start <= status.st_mtime <= end for start, end in periods))
        for root in inventory.roots()
        for path, status in inventory.walk(root)
        if status.st_ctime >= started
        and not (disk.is_directory(status) or excludes.is_in_cache(top, path))
    ]
