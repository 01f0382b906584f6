"""Reading what earlier releases stored in another shape."""

import json
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import structs

from ralph_git.git import disk, refs, saved, trees
from ralph_git.git.repo import Repo
from ralph_git.model.journal import BranchCheck, Round, RunEntry
from ralph_git.model.verdict import LocalFiles
from ralph_git.text import join_names
from ralph_git.workspace.ledger import stamp
from ralph_git.workspace.restore import restore_unedited
from ralph_git.workspace.workspace import Workspace

_SWAPS = "refs/ralph/swap/"
_STRICT = "doubts, with --strict"


def upgraded(entry: RunEntry) -> RunEntry:
    """With --strict, a check of this name stood for the doubts, which now hold a run themselves."""
    if not isinstance(entry, Round | BranchCheck) or not entry.verdict:
        return entry
    checks = tuple(check for check in entry.verdict.checks if check.name != _STRICT)
    if len(checks) == len(entry.verdict.checks):
        return entry
    doubts = tuple(structs.replace(doubt, holds=True) for doubt in entry.verdict.doubts)
    verdict = structs.replace(entry.verdict, checks=checks, doubts=doubts)
    return structs.replace(entry, verdict=verdict)


def local_files(repo: Repo) -> LocalFiles | None:
    """Return what a job's work tree has recorded as ignored."""
    with suppress(FileNotFoundError):
        return msgspec.json.decode(repo.private_file("local.json").read_bytes(), type=LocalFiles)
    return None


def undo_killed_gate(workspace: Workspace) -> None:
    """Put back what a gate that ran in this workspace had set aside or swapped out."""
    repo = workspace.repo
    _put_back(workspace)
    for name, record in refs.under(repo, _SWAPS).items():
        body = repo.commit(record).message.partition("\n\n")[2]
        if body == f"Work tree: {repo.work_tree_id}\n" or (name == workspace.owner and not body):
            _undo_swap(workspace, record)
            refs.delete(repo, _SWAPS + name)
    with suppress(FileNotFoundError):  # the files that its checks left, with their stamps
        stamps = json.loads(repo.private_file("litter.json").read_bytes()).get("stamps", {})
        for path in (path for path in stamps if os.path.lexists(repo.top / path)):
            if stamps[path] in ("*", stamp((repo.top / path).lstat())):
                workspace.left_out.not_work.add(path)


def files_set_aside(repo: Repo) -> list[str]:
    with suppress(FileNotFoundError):
        return list(json.loads((_set_aside(repo) / "list").read_text())[1])
    return []


def _put_back(workspace: Workspace) -> None:
    """Each file has its number in the list for a name. What has taken its place is saved."""
    repo, store = workspace.repo, _set_aside(workspace.repo)
    for number, path in enumerate(files_set_aside(repo)):
        original, target = store / str(number), repo.top / path
        if not os.path.lexists(original):
            continue
        if os.path.lexists(target):
            directory = saved.save_files(repo, workspace.owner, {path: target})
            workspace.warn(f"put back {join_names([path])}. What was there is in {directory}")
        target.parent.mkdir(parents=True, exist_ok=True)
        original.rename(target)
    disk.remove(store)


def _set_aside(repo: Repo) -> Path:
    in_git = repo.git_dir / "ralph/set-aside"
    return in_git if in_git.exists() else repo.top / ".ralph/set-aside"


def _undo_swap(workspace: Workspace, record: str) -> None:
    """The record has the original files, and its parent those that were swapped in."""
    repo = workspace.repo
    original, other = repo.tree_of(record), repo.tree_of(repo.commit(record).parents[0])
    if edited := restore_unedited(workspace.expecting(None), original, written=other):
        commit = workspace.save(original, "the files before a swap")
        present = [path for path in edited if trees.find(repo, original, path)]
        workspace.warn(
            f"{join_names(edited)} changed while other files were checked out, and stays as it is. "
            f"The version from before that is saved: {saved.command_to_show(commit, present[:1])}"
        )
