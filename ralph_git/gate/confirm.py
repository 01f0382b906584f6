"""Running the checks on exactly what a commit holds, which is what confirms that a run is done."""

import os
from contextlib import suppress

from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.unrecorded import (
    Unrecorded,
    copy_local_files,
    files_besides_output,
    find_unrecorded,
    link_local_directories,
    name_files,
)
from ralph_git.git import commits, disk
from ralph_git.git.set_aside import put_back, without_files
from ralph_git.git.workspace import Workspace, fresh_workspace
from ralph_git.model.verdict import CheckResult
from ralph_git.text import head_and_tail, join_names

_ATTEMPTS = 3  # to get a run of the checks during which nobody else writes a file
_RECORDED = "the checks pass on the commit"


def confirm(runner: CheckRunner, workspace: Workspace, tree: str) -> list[CheckOutput]:
    """Run the checks without the run's unrecorded files.

    If they pass only with those, the last output is a failure that names the files.
    """
    unrecorded = find_unrecorded(workspace, runner.spec, tree)
    if unrecorded.needs_setup:
        outputs = check_in_fresh_work_tree(runner, workspace, tree)
    else:
        outputs = _check_with_files_set_aside(runner, workspace, tree, unrecorded)
    failure = first_failure(outputs)
    if not (failure and unrecorded.suspects) or failure.name == _RECORDED:
        return outputs
    in_place = list(runner.run(workspace, tree))
    if first_failure(in_place):
        return in_place
    return [*in_place, _needs(name_files(workspace, unrecorded.suspects), failure)]


def check_in_fresh_work_tree(
    runner: CheckRunner, workspace: Workspace, tree: str
) -> list[CheckOutput]:
    """Run --setup and the checks in a new work tree, with the user's own ignored files."""
    repo, setup = workspace.repo, runner.spec.settings.setup
    commit = workspace.pins.add(lambda: commits.write(repo, tree, [repo.head], "ralph: to check\n"))
    with fresh_workspace(workspace, commit) as fresh:
        copy_local_files(workspace, fresh, runner.spec.baseline.local)
        result = runner.commands.run(fresh, setup, network=True) if setup else None
        if result and result.error:
            report = head_and_tail(result.output, 2000)
            return [CheckOutput(CheckResult("verify", setup, False, result.error, report))]
        link_local_directories(workspace, fresh, runner.spec.baseline.local)
        runner.undo_edits(fresh, tree)
        outputs = list(runner.run(fresh, tree))
    workspace.raise_if_moved()
    return outputs


def first_failure(outputs: list[CheckOutput]) -> CheckResult | None:
    return next((output.result for output in outputs if not output.result.passed), None)


def _check_with_files_set_aside(
    runner: CheckRunner, workspace: Workspace, tree: str, unrecorded: Unrecorded
) -> list[CheckOutput]:
    """Run the checks in place, and again after a pass during which a file changed or appeared.

    That may have been a person. A file that changes every time is written by the checks.
    """
    changed_before, files = set[str](), files_besides_output(workspace, unrecorded)
    for _ in range(_ATTEMPTS):
        outputs, changed = _check_once(runner, workspace, tree, unrecorded)
        if first_failure(outputs):
            return outputs
        unrecorded, earlier_files = find_unrecorded(workspace, runner.spec, tree), files
        files, unexplained = files_besides_output(workspace, unrecorded), changed - changed_before
        if not unexplained and files <= earlier_files:
            break
        changed_before |= changed
    summary = f"{join_names(sorted(unexplained))} changed while they ran"
    return (
        [*outputs, CheckOutput(CheckResult("files", _RECORDED, False, summary))]
        if unexplained
        else outputs
    )


def _check_once(
    runner: CheckRunner, workspace: Workspace, tree: str, unrecorded: Unrecorded
) -> tuple[list[CheckOutput], set[str]]:
    """Return the outputs, and the tracked files that were written meanwhile."""
    repo, owner = workspace.repo, workspace.owner
    try:
        with without_files(repo, owner, unrecorded.paths, unrecorded.committed, workspace.warn):
            before = _change_times(workspace)
            runner.undo_edits(workspace, tree)  # any since the snapshot
            outputs = list(runner.run(workspace, tree))
            changed = {path for path, _ in before.items() ^ _change_times(workspace).items()}
            put_back(repo, workspace.warn, keep_new_output=not first_failure(outputs))
            return outputs, changed
    finally:
        workspace.artifacts.add(unrecorded.artifacts, owner)  # whichever version came back


def _change_times(workspace: Workspace) -> dict[str, int]:
    """Return each tracked file's ctime, which shows even an edit that was undone again."""
    times = {}
    for path in workspace.index.files():
        with suppress(OSError):
            status = os.lstat(f"{workspace.repo.top}/{path}")
            times[path] = 0 if disk.is_directory(status) else status.st_ctime_ns
    return times


def _needs(names: list[str], failure: CheckResult) -> CheckOutput:
    summary = f"`{failure.name}` fails without {join_names(names)}, which no commit has"
    report = (
        "The run is done only if the checks pass on the committed files. Make what they need "
        "committable (not ignored, not a secret, not in a cache), or have the checks or a "
        "manifest produce it. If you can do neither, say so in <blocked>.\n\n"
        f"Without those files ({failure.result}):\n{failure.report}"
    )
    return CheckOutput(CheckResult("files", _RECORDED, False, summary, report.strip()))
