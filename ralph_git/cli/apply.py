"""ralph apply, pr, squash, push and fetch."""

from dataclasses import replace
from functools import cache

import click

from ralph_git.cli.common import attempt_option, current_repo, load_run, run_option
from ralph_git.config.load import layer_from_environment, load_settings
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.repo import Repo
from ralph_git.history import sharing
from ralph_git.history.apply import squash_run, work_alone
from ralph_git.history.heartbeat import finishing, refuse_if_running
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.run import Run
from ralph_git.report import format
from ralph_git.report.console import Console
from ralph_git.report.overview import Overview
from ralph_git.report.squash import squash_message
from ralph_git.runner.apply import apply_run, refuse_unless_done
from ralph_git.runner.inputs import PLAN_FILES
from ralph_git.runner.job_run import run_of_attempt
from ralph_git.runner.project import GOAL_FILES
from ralph_git.runner.pull_request import open_pull_request
from ralph_git.text import join_names


@click.command()
@click.option("--no-verify", is_flag=True, help="Merge without running the checks.")
@click.option("--force", is_flag=True, help="Merge a run that is not done.")
@click.option("--squash/--no-squash", default=None, help="Land the run as one commit.")
@attempt_option
@run_option
def apply(
    no_verify: bool, force: bool, squash: bool | None, attempt: int | None, name: str | None
) -> None:
    """Merge a worktree run's branch into this one, after checking the merged files.

    If the run is not done, conflicts, or breaks a check that passes on both sides, nothing changes.
    """
    (repo, run), console = load_run(name), Console()
    refuse_if_running(repo, run.name)
    for job in run.landed_jobs:
        if attempt and attempt != job.attempt and repo.contains(repo.head, job.merge):
            console.warn(f"{job.title} has landed here. To replace it, first: ralph rollback 0")
    is_winner = any(job.attempt == attempt for job in run.landed_jobs)
    before, run = repo.head, run_of_attempt(run, attempt) if attempt else run
    if squash and run.branch == repo.branch:
        raise RalphError(
            f"the rounds of {run.name} are for this very branch, where they arrive one by one.",
            "`ralph squash` puts them into one commit on a new branch. To keep a run's rounds off "
            "your branch until you apply it, start it with --worktree.",
        )
    run = replace(run, settings=replace(run.settings, squash=_squashes(repo, run, squash)))
    if run.job and (run.settings.is_reviewed or run.settings.holdout) and not is_winner:
        console.warn(f"{run.job.title} did not win, so no review and no holdout has seen it")
    if not force:
        refuse_unless_done(repo, run)
    with cancel_on_signals() as cancel:
        console.say(apply_run(repo, run, repo.branch, not no_verify, cancel, EventBus(console)))
    if run.done and run.is_worktree_run and not attempt:
        console.steps([("tidy up", f"ralph clean --run {run.name}")])
    if not run.done and before and before != repo.head:
        console.warn(f"this run is not done: {format.headline(run)}")
        if unapproved := join_names(finding.subject for finding in run.verdict.pending):
            console.warn(f"merged without approval: {unapproved}")
        console.steps([("take it back", f"git reset --keep {before[:10]}")])


def _squashes(repo: Repo, run: Run, flag: bool | None) -> bool:
    if flag is not None:
        return flag
    directory = repo.top / run.latest_start.directory
    return run.settings.squash or load_settings(directory, layer_from_environment()).squash


@click.command()
@click.option(
    "--with-my-commits", is_flag=True, help="Also publish your commits that are not pushed yet."
)
@run_option
def pr(with_my_commits: bool, name: str | None) -> None:
    """Push a run as a branch, and open or update its pull request, with the report as its text.

    It is a draft unless the run is done and verified. This needs `gh`, logged in.
    """
    repo, run = load_run(name)
    refuse_if_running(repo, run.name)
    with finishing(repo, run.name):
        open_pull_request(repo, run, EventBus(Console()), with_my_commits)


@click.command()
@click.option("--branch", metavar="NAME", help="The new branch. [ralph-squash/RUN]")
@click.option("-m", "--message", "subject", metavar="TEXT", help="The subject. [the goal]")
@run_option
def squash(branch: str | None, subject: str | None, name: str | None) -> None:
    """Put a run into one commit on a new branch, with its decisions in the message.

    No file and no other branch changes, and the rounds stay in the run's journal.
    """
    (repo, run), console = load_run(name), Console()
    overview, branch = Overview(repo, run), branch or f"ralph-squash/{run.name}"
    tree = work_alone(repo, overview.span, (*GOAL_FILES, *PLAN_FILES))
    message = squash_message(overview, subject)
    commit = squash_run(repo, overview.span, tree, branch, message, console.warn)
    console.say(f"{commit[:7]} on {branch}. For a pull request: git push -u origin {branch}")


@click.command()
@click.argument("remote", default="origin")
@click.option(
    "--run",
    "names",
    metavar="RUN",
    multiple=True,
    help="Send this run, with any commits that REMOTE lacks.",
)
def push(remote: str, names: tuple[str, ...]) -> None:
    """Send notes, checkpoint tags and journals to REMOTE, without secrets and local paths.

    This sends the runs whose commits REMOTE has, so `git push` comes first. Prompts, transcripts,
    feedback and the uncommitted work that a rollback saved stay here.
    """
    console = Console()
    sent = sharing.push(current_repo(), remote, names, cache(console.warn))
    if sent:
        console.say(f"pushed {join_names(sent)} to {remote}. Others get that with: ralph fetch")
    else:
        console.say(f"no run was new to {remote}; the notes of those that it has are up to date")


@click.command()
@click.argument("remote", default="origin")
def fetch(remote: str) -> None:
    """Get notes, checkpoint tags and journals from REMOTE. Nothing here is overwritten."""
    console = Console()
    sharing.fetch(current_repo(), remote, console.warn)
    console.say(f"fetched from {remote}. See: ralph runs")
