"""Removing a private work tree. An agent's file that no commit has is saved and named first."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path

from ralph_git.git import disk, excludes, nested, saved, trees, worktrees
from ralph_git.git.repo import Repo
from ralph_git.text import is_listed, join_names
from ralph_git.workspace.ledger import Ledger, new_files, overlay_changes, read_ledger
from ralph_git.workspace.workspace import Workspace

TearDown = Callable[[Repo], None]  # runs --teardown in a tree


def uncommitted_files(workspace: Workspace, ledger: Ledger, inputs: Collection[str]) -> list[str]:
    """List the agent's files that the last snapshot lacks, or has in another version."""
    roots = [path.rstrip("/") for path in workspace.index.files("--others", "--directory")]
    found = {*new_files(workspace.repo.top, roots, ledger), *workspace.hidden_edits()}
    outputs = workspace.left_out.not_work
    rebuilt = {
        path for path in found if excludes.is_build_output(path) and is_listed(path, outputs)
    }
    return sorted(found.difference(rebuilt, inputs))


def ledger_from(workspace: Workspace) -> Ledger:
    """Return a tree's ledger. Where there is none, what was ignored at the start is no work."""
    if workspace.repo.is_added_by_ralph and (ledger := read_ledger(workspace.repo)):
        return ledger
    listed = {*workspace.left_out.ignored_at_start, *workspace.left_out.not_work}
    files = (path for path in listed if not (workspace.repo.top / path).is_dir())
    return Ledger(whole={*listed, *(f"{path}/" for path in files)})


def unsaved_work(workspace: Workspace, ledger: Ledger, inputs: Collection[str]) -> dict[str, Path]:
    """Return where each file is that only this tree has. Call it after a snapshot."""
    repo = workspace.repo
    paths = {*uncommitted_files(workspace, ledger, inputs), *_own_repositories(workspace, ledger)}
    paths.update(workspace.uncommitted_in_submodules(), workspace.held_back().keys() - set(inputs))
    folders = {f"{path}/" for path in paths}
    outermost = (p for p in sorted(paths) if not is_listed(posixpath.dirname(p), folders))
    inside = (path for path in outermost if not disk.has_link_above(repo.top, path))
    found = {path: repo.top / path for path in inside if os.path.lexists(repo.top / path)}
    changes, written = overlay_changes(repo), ledger.overlays_of_data(repo.home)
    data = (path for path in written if not excludes.is_build_output(path))
    return found | {path: changes / path for path in new_files(changes, data, Ledger())}


def save_work(workspace: Workspace, ledger: Ledger, inputs: Collection[str]) -> Path | None:
    """Save all that HEAD lacks: as a commit if git may have it, or else in the returned folder."""
    repo = workspace.repo
    workspace.keep_out(ledger)
    workspace = replace(workspace, left_out=replace(workspace.left_out, warn=lambda _text: None))
    committed, files = repo.tree_of(repo.head), workspace.snapshot()
    if names := join_names(trees.changed_paths(repo, committed, files)):
        commit = workspace.save(files, "an agent's files that no round has")
        workspace.warn(f"no round has the changes to {names}: saved in commit {commit[:10]}")
    if not (found := unsaved_work(workspace, ledger, inputs)):
        return None
    directory = saved.save_files(repo, workspace.owner, found)
    workspace.warn(f"no commit has {join_names(found)}: moved to {directory}")
    return directory


def remove_tree(home: Repo, path: Path, tear_down: TearDown) -> None:
    """Remove a tree that holds no work, if it is there."""
    if repo := worktrees.find(path):
        tear_down(repo)
    worktrees.discard(home, path)


def _own_repositories(workspace: Workspace, ledger: Ledger) -> Iterator[str]:
    """Yield the nested repositories that are at a commit which may exist only there."""
    top = workspace.repo.top
    for path in workspace.index.listing().submodules:
        if nested.head(top / path) not in ("", ledger.submodules.get(path)):
            yield path
