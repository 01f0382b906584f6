"""Recording at a run's start which of the files that no commit has are the user's."""

import time
from contextlib import suppress

from msgspec import structs

from ralph_git.git import excludes
from ralph_git.git.inventory import Inventory, was_written_in
from ralph_git.git.workspace import Workspace
from ralph_git.model.run import Run
from ralph_git.model.verdict import LocalFiles


def local_files_at_start(workspace: Workspace, earlier: Run | None) -> LocalFiles:
    """List the ignored files. What an earlier run wrote does not become the user's by a restart."""
    old = earlier.local_files if earlier else LocalFiles()
    periods = (*(old.periods or [earlier.first_start.at]), _ended_at(earlier)) if earlier else ()
    found = Inventory(workspace).ignored()
    ignored = {*old.ignored, *(p for p in found if not _was_written(workspace, p, periods))}
    return LocalFiles(tuple(sorted(ignored)), old.written_by_checks, (*periods, time.time()))


def with_files_of_checks(workspace: Workspace, local: LocalFiles) -> LocalFiles:
    """Add the user's files that round 0's checks have changed, such as a test database."""
    kept = (path for path in local.ignored if not excludes.is_build_output(path))
    written = {path for path in kept if _was_written(workspace, path, local.periods[-1:])}
    files = {path for path in written if not (workspace.repo.top / path).is_dir()}
    return structs.replace(
        local, written_by_checks=tuple(sorted({*local.written_by_checks, *files}))
    )


def _ended_at(run: Run) -> float:
    return run.end.at if run.end else time.time()


def _was_written(workspace: Workspace, path: str, periods: tuple[float, ...]) -> bool:
    with suppress(OSError):
        return was_written_in(periods, (workspace.repo.top / path).lstat())
    return False
