"""Running the checks in a fresh work tree, after --copy and --setup."""

import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.globs import glob_matcher
from ralph_git.git import commits, disk, excludes, worktrees
from ralph_git.git.inventory import Inventory, was_written_in
from ralph_git.git.repo import Repo
from ralph_git.git.workspace import Workspace, fresh_workspace
from ralph_git.model.verdict import CheckResult, GateSpec, LocalFiles
from ralph_git.text import head_and_tail


def check_in_fresh_work_tree(
    runner: CheckRunner,
    workspace: Workspace,
    tree: str,
    around_checks: Callable[[Workspace], AbstractContextManager[object]] = nullcontext,
) -> list[CheckOutput]:
    """Check a tree with nothing beside it but what --setup makes and the user's ignored files."""
    repo, setup, local = workspace.repo, runner.spec.settings.setup, runner.spec.baseline.local
    commit = workspace.pins.add(lambda: commits.write(repo, tree, [repo.head], "ralph: to check\n"))
    paths = () if repo.is_added_by_ralph else local.ignored  # there, --setup made them all
    with fresh_workspace(workspace, commit) as fresh:
        dot_files = (p for p in paths if Path(p).name[0] == "." and (repo.top / p).is_file())
        _bring(workspace, fresh, dot_files, local)  # --setup may need .env or .npmrc
        copy_from_home(fresh.repo, runner.spec)
        result = runner.commands.run(fresh, setup, network=True) if setup else None
        if result and result.error:
            report = head_and_tail(result.output, 2000)
            return [CheckOutput(CheckResult("verify", setup, False, result.error, report))]
        _bring(workspace, fresh, paths, local)
        with around_checks(fresh):
            runner.undo_edits(fresh, tree)
            outputs = list(runner.run(fresh, tree))
    workspace.raise_if_moved()
    return outputs


def copy_from_home(repo: Repo, spec: GateSpec) -> list[str]:
    """Copy the user's untracked files that --copy names into a work tree, and return them."""
    globs = spec.settings.copy
    matches = glob_matcher(globs, spec.directory)
    found = list(filter(matches, worktrees.untracked_files(repo.home))) if globs else []
    if not any(map(excludes.is_never_committed, globs)):  # so .env is none of node_modules
        found = [path for path in found if not excludes.is_never_committed(path)]
    files = [path for path in found if (repo.home / path).is_file()]
    for path in (path for path in files if not os.path.lexists(repo.top / path)):
        (repo.top / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(repo.home / path, repo.top / path)
    return files


def _bring(source: Workspace, fresh: Workspace, paths: Iterable[str], local: LocalFiles) -> None:
    """Copy the ignored files that the run has left alone, and link the large directories."""
    for path in paths:
        file, copy = source.repo.top / path, fresh.repo.top / path
        with suppress(OSError):
            status = file.lstat()
            is_users = path in local.written_by_checks or not was_written_in(local.periods, status)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if path.endswith("/"):
                if _is_users_directory(source, path.rstrip("/"), local):
                    copy.symlink_to(file)
            elif disk.is_directory(status):
                copy.mkdir()
            elif is_users and not os.path.lexists(copy):
                shutil.copy2(file, copy, follow_symlinks=False)


def _is_users_directory(source: Workspace, path: str, local: LocalFiles) -> bool:
    """Return False for dependencies, for build output, and if the run has written there."""
    written = [was_written_in(local.periods, status) for _, status in Inventory(source).walk(path)]
    return bool(written) and not (any(written) or excludes.is_build_output(path))
