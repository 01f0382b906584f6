"""`ralph clean`: removing what old runs have left behind."""

import sys
import time

import click

from ralph_git import units
from ralph_git.cli.common import current_repo, echo
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.history import runs
from ralph_git.history.clean import leftovers
from ralph_git.model.run import Run
from ralph_git.report.console import Console
from ralph_git.runner.work_trees import TreesOfRun


@click.command()
@click.option("--older-than", metavar="TIME", default="7d", help="Runs idle this long. [7d]")
@click.option("--run", "name", metavar="RUN", help="This run, whatever its age.")
@click.option("-y", "--yes", is_flag=True, help="Remove without asking.")
@click.option("--dry-run", is_flag=True, help="Only list; the default without a terminal.")
@click.option("--force", is_flag=True, help="Also drop unmerged and saved work.")
def clean(older_than: str, name: str | None, yes: bool, dry_run: bool, force: bool) -> None:
    """Show old runs' worktrees, archives, tags and saved refs, and remove them if you say so.

    Journals and notes stay, so `ralph log` and `ralph why` keep working.
    """
    repo = current_repo()
    try:
        since = time.time() - units.parse_duration(older_than)
    except ValueError as expected:
        raise RalphError(
            f'--older-than cannot be "{older_than}".', f"It takes {expected}."
        ) from None
    idle = (run for run in runs.newest_first(repo) if _last_activity(run) < since)
    old = [runs.load_or_latest(repo, name)] if name else idle
    events = EventBus(Console())
    found = [item for run in old for item in leftovers(repo, run, TreesOfRun(repo, run, events))]
    to_remove = [item for item in found if force or not item.keep_reason]
    for item in found:
        echo(
            f"remove  {item.description}"
            if item in to_remove
            else f"keep    {item.description}: {item.keep_reason}"
        )
    if not to_remove:
        echo("Nothing to remove." + (" --force drops what is kept." if found else ""))
    elif not dry_run and (yes or (sys.stdin.isatty() and click.confirm("Remove these?"))):
        for item in to_remove:
            item.remove()
        echo("Removed." + (" --force drops what is kept." if to_remove != found else ""))
    else:
        echo("Nothing was removed. To remove these, add --yes.")


def _last_activity(run: Run) -> float:
    return max(entry.at for entry in (run.latest_start, *run.rounds[-1:], *run.rollbacks[-1:]))
