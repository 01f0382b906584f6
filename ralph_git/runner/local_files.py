"""Recording at a run's start which of the files that no commit has are the user's."""

import time

from ralph_git.git import disk
from ralph_git.git.inventory import Inventory, has_time_in
from ralph_git.git.workspace import Workspace
from ralph_git.model.run import Run
from ralph_git.model.verdict import LocalFiles
from ralph_git.text import sanitize

_HEARTBEAT_INTERVAL = 1.0  # seconds by which the time of a crash may be too early


def local_files_at_start(
    workspace: Workspace, earlier: Run | None, is_fresh: bool, copied: list[str], served: list[str]
) -> LocalFiles:
    """List the ignored files. What an earlier run wrote does not become the user's by a restart.

    What --copy brought and what a --service has written counts as ignored.
    """
    old = earlier.local_files if earlier else LocalFiles()
    periods = (*old.periods, _ended_at(earlier)) if earlier and old.periods else ()
    # A journal is JSON, which cannot hold a name that is not UTF-8.
    found = (path for path in Inventory(workspace).ignored() if sanitize(path) == path)
    users = (path for path in found if not has_time_in(periods, workspace.repo.top / path))
    ignored, now = {*old.ignored, *users, *filter(str.isprintable, (*copied, *served))}, disk.now()
    set_up_at = now if is_fresh else old.set_up_at
    files = (path for path in ignored.intersection(served) if not path.endswith("/"))
    written = tuple(sorted({*old.written_by_checks, *files}))
    return LocalFiles(tuple(sorted(ignored)), written, (*periods, now), set_up_at)


def _ended_at(run: Run) -> float:
    if run.end and run.end.stopped_at:
        return min(run.end.stopped_at + _HEARTBEAT_INTERVAL, run.end.at)
    return run.end.at if run.end else time.time()
