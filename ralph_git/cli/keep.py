"""Merging, sharing and clearing away runs."""

import sys
import time

import click

from ralph_git import interrupt, templates, units
from ralph_git.cli.common import chosen, echo, here, run_option
from ralph_git.errors import Busy, Refusal
from ralph_git.history import cleaning, live, merge, runs, share, worktree
from ralph_git.history import squash as squashing
from ralph_git.memory.standing import standing
from ralph_git.report import pages, words
from ralph_git.report.console import Console
from ralph_git.run import Run


@click.command()
@run_option
def apply(name: str | None) -> None:
    """Merge a worktree run's branch into this one. On a conflict, nothing changes."""
    (repo, run), console = chosen(name), Console()
    if live.is_running(repo, run.name):
        raise Busy(f"{run.name} is still running.", "Wait for it, or end it with `ralph stop`.")
    with interrupt.catching(), worktree.claim(repo, console) as work:
        console.say(merge.apply(work, run, console))
    if not run.verified:
        console.say(f"warning: mind how it ended: {words.headline(run)}", "yellow")


@click.command()
@click.option("--branch", metavar="NAME", help="The new branch. [ralph-squash/RUN]")
@click.option("-m", "--message", "subject", metavar="TEXT", help="The subject. [the goal]")
@run_option
def squash(branch: str | None, subject: str | None, name: str | None) -> None:
    """Put a run into one commit on a new branch, with its decisions in the message.

    No file and no other branch changes, and the rounds stay in the run's journal.
    """
    (repo, run), console = chosen(name), Console()
    body = templates.render("squash.txt.j2", run=run, words=words, lessons=standing(run))
    branch = branch or f"ralph-squash/{run.name}"
    commit = squashing.squash(repo, run, branch, subject or pages.goal(run), body, console)
    console.say(f"{commit[:7]} on {branch}. For a pull request: git push -u origin {branch}")


@click.command()
@click.argument("remote", default="origin")
def push(remote: str) -> None:
    """Send notes, checkpoint tags and journals to REMOTE, after merging what it has.

    Your branches go with `git push`, as ever. Prompts, transcripts, feedback and the uncommitted
    work that a rollback saved stay here.
    """
    console = Console()
    share.push(here(), remote, console)
    console.say(f"pushed to {remote}. Others get it with: ralph fetch")


@click.command()
@click.argument("remote", default="origin")
def fetch(remote: str) -> None:
    """Get notes, checkpoint tags and journals from REMOTE. Nothing here is overwritten."""
    console = Console()
    share.fetch(here(), remote, console)
    console.say(f"fetched from {remote}. See: ralph runs")


@click.command()
@click.option("--older-than", metavar="TIME", default="7d", help="Runs idle this long. [7d]")
@click.option("--run", "name", metavar="RUN", help="This run, whatever its age.")
@click.option("-y", "--yes", is_flag=True, help="Remove without asking.")
@click.option("--dry-run", is_flag=True, help="Only show, as without --yes and a terminal.")
@click.option("--force", is_flag=True, help="Also drop unmerged and saved work.")
def clean(older_than: str, name: str | None, yes: bool, dry_run: bool, force: bool) -> None:
    """Show old runs' worktrees, archives, tags and saved refs, and remove them if you say so.

    Journals and notes stay, so `ralph log` and `ralph why` go on working.
    """
    repo = here()
    try:
        since = time.time() - units.parse_duration(older_than)
    except ValueError as expected:
        raise Refusal(f'--older-than cannot be "{older_than}".', f"It takes {expected}.") from None
    old = [runs.choose(repo, name)] if name else [r for r in runs.each(repo) if _ended(r) < since]
    found = [item for run in old for item in cleaning.leftovers(repo, run)]
    doomed = [item for item in found if force or not item.precious]
    for item in found:
        echo(f"remove  {item.what}" if item in doomed else f"keep    {item.what}: {item.precious}")
    if not doomed:
        echo("Nothing to remove." + (" --force drops what is kept." if found else ""))
    elif not dry_run and (yes or (sys.stdin.isatty() and click.confirm("Remove these?"))):
        for item in doomed:
            item.remove()
        echo("Removed.")
    else:
        echo("Nothing was removed. To remove these, add --yes.")


def _ended(run: Run) -> float:
    return max(entry.at for entry in (run.start, *run.rounds[-1:], *run.rollbacks[-1:]))
