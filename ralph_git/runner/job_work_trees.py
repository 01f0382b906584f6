"""The work trees of a run's jobs. Each lasts only while a worker uses it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import msgspec

from ralph_git.errors import RalphError, StorageError, Warn
from ralph_git.git import excludes, saved, trees, worktrees
from ralph_git.git.repo import Repo, open_repo
from ralph_git.git.swap import undo_killed_swaps
from ralph_git.git.workspace import open_workspace
from ralph_git.history.removal import new_files
from ralph_git.model.journal import Job
from ralph_git.model.run import Run
from ralph_git.model.verdict import LocalFiles
from ralph_git.text import is_listed, join_names, one_line, write_atomically

_LOCAL_FILES = "local.json"


def name_of(run: Run, part: str) -> str:
    """Name a job's branch or work tree. No run can have such a name."""
    return f"{run.name}+{part}"


def owner(run: Run, job: Job) -> str:
    return f"{run.name}/{job.part}"


def mark_as_set_up(repo: Repo, local: LocalFiles) -> None:
    """Keep what a recovery needs in order to tell the agent's files from the others."""
    write_atomically(repo.private_file(_LOCAL_FILES), msgspec.json.encode(local))


def left_by_crash(home: Repo, run: Run) -> Iterator[tuple[Repo, Job, LocalFiles]]:
    """Yield each work tree in which an agent may have worked."""
    jobs = {name_of(run, job.part): job for job in run.jobs.values()}
    for path in worktrees.named(home, name_of(run, "")):
        job, repo = jobs.get(path.name), _open(path)
        if job and repo and (file := repo.private_file(_LOCAL_FILES)).exists():
            yield repo, job, msgspec.json.decode(file.read_bytes(), type=LocalFiles)


def save_or_keep(repo: Repo, own: Run, owner: str, warn: Warn) -> None:
    """Save what a job's branch lacks. If git fails at that, move all files aside."""
    try:
        _save_unrecorded(repo, own, owner, warn)
    except (RalphError, StorageError, OSError) as error:
        if repo.top.exists():
            kept = repo.top.rename(mkdtemp(prefix=f"kept-{repo.top.name}-", dir=repo.top.parent))
            warn(
                f"a job's files could not be saved ({one_line(str(error))}), so they stay in {kept}"
            )


def _save_unrecorded(repo: Repo, own: Run, owner: str, warn: Warn) -> None:
    """Save all in a job's work tree that its branch lacks and that nothing can rebuild."""
    local, committed = own.local_files, repo.tree_of(own.tip)
    with open_workspace(repo, warn, owner) as opened:
        workspace = opened.for_run(owner, local.ignored)
        if (files := workspace.snapshot()) != committed:
            names = join_names(trees.changed_paths(repo, committed, files))
            commit = workspace.save(files, "a job's files that no round has")
            warn(f"no round has the changes to {names}: saved in commit {commit[:10]}")
        set_up = {*local.written_by_checks, *(p for p in local.ignored if p.endswith("/"))}
        new = (path for path in new_files(workspace, own).work if not is_listed(path, set_up))
        paths = {
            *(path for path in new if not excludes.is_build_output(path)),
            *workspace.unstaged_paths(),
            *workspace.uncommitted_in_submodules(),
            *(moved := list(_moved_submodules(repo, own))),
        }
    folders = {f"{path}/" for path in paths}
    outermost = (p for p in sorted(paths) if not is_listed(os.path.dirname(p), folders))  # noqa: PTH120
    found = {path: repo.top / path for path in outermost if os.path.lexists(repo.top / path)}
    if moved and (modules := repo.git_dir / "modules").exists():
        found["submodules.git"] = modules
        warn(f"a commit in the submodule {join_names(moved)} cannot leave a job's work tree")
    if found:
        warn(f"no commit has {join_names(found)}: moved to {saved.save_files(repo, owner, found)}")


def discard_all(home: Repo, run: Run) -> None:
    """Remove the work trees that a crash has left, with the refs that belong to them."""
    for path in worktrees.named(home, name_of(run, "")):
        if repo := _open(path):
            with suppress(StorageError), open_workspace(repo, lambda _text: None) as workspace:
                undo_killed_swaps(workspace)
        worktrees.discard(home, path)


def _open(path: Path) -> Repo | None:
    with suppress(RalphError):  # git may never have finished adding it
        return repo if (repo := open_repo(path)).top == path.resolve() else None
    return None


def _moved_submodules(repo: Repo, own: Run) -> Iterator[str]:
    """Yield the submodules that a job has moved to a commit which may exist only here."""
    for change in trees.changes(repo, own.start_tree, repo.tree_of(own.tip)):
        if change.new and change.new.is_repository:
            yield change.path
