"""ralph rollback and ralph revert."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from ralph_git.cli.common import existing_round, load_run, run_option
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.history import checkpoints
from ralph_git.history.branch import find_checkout
from ralph_git.history.undo import previous_checkpoint, revert_round, roll_back, undo_rollback
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.run import Run
from ralph_git.report.console import Console
from ralph_git.runner.recovery import recover
from ralph_git.text import one_line
from ralph_git.workspace.workspace import Workspace, open_workspace


@click.command()
@click.argument("target", metavar="[N|TAG]", required=False)
@click.option(
    "--undo", is_flag=True, help="Bring back all that the last rollback or revert dropped."
)
@click.option("--force", is_flag=True, help="Also drop commits that a person made.")
@run_option
def rollback(target: str | None, undo: bool, force: bool, name: str | None) -> None:
    """Reset the branch and its files to round N, or to the checkpoint before the present round.

    All that is dropped is saved first, uncommitted work too. Ignored files are left alone.
    """
    if undo and target:
        raise RalphError("--undo takes no round.", "Use `ralph rollback --undo` by itself.")
    name, number = _target(target, name)
    console = Console()
    with _recovered_checkout(name, console) as (workspace, run):
        if undo:
            run = undo_rollback(workspace, run, force)
            subject = one_line(workspace.repo.commit(run.tip).subject, 60)
            console.say(f"undone: back at {run.tip[:7]} ({subject}), with the files as they were")
            return
        number = previous_checkpoint(workspace.repo, run) if number is None else number
        run = roll_back(workspace, run, existing_round(run, number), force)
    console.say(f"rolled {run.name} back to {_named(run, number)} ({run.tip[:7]})")
    if run.is_worktree_run:
        console.say(f"only its branch {run.branch} has moved; a merge of it elsewhere stays")
    console.say("all that was dropped is saved: `ralph rollback --undo` brings it back")


@click.command()
@click.argument("number", metavar="N", type=click.IntRange(min=1))
@run_option
def revert(number: int, name: str | None) -> None:
    """Undo round N in a new commit, and keep the later rounds."""
    console = Console()
    with _recovered_checkout(name, console) as (workspace, run):
        run = revert_round(workspace, run, existing_round(run, number))
    console.say(
        f"reverted {_named(run, number)} in {run.tip[:7]}; `ralph rollback --undo` takes that back"
    )


def _named(run: Run, number: int) -> str:
    if (round := run.round(number)) and round.job:
        return f'the landing of "{one_line(run.jobs[round.job].title)}", with round {number}'
    return f"round {number}"


def _target(text: str | None, name: str | None) -> tuple[str | None, int | None]:
    if text is None or (text.isascii() and text.isdecimal() and len(text) < 10):
        return name, None if text is None else int(text)
    if not (tag := checkpoints.parse_tag(text)):
        raise RalphError(
            f'"{text}" is neither a round nor a checkpoint tag.',
            "`ralph log` lists the rounds, and `ralph checkpoints` the tags.",
        )
    return tag


@contextmanager
def _recovered_checkout(name: str | None, console: Console) -> Iterator[tuple[Workspace, Run]]:
    """Lock the run's work tree and recover it. Signals wait until the block has ended."""
    repo, run = load_run(name)
    if not run.is_worktree_run:  # during a rebase, no checkout has the run's branch
        repo.refuse_if_mid_operation()
    events = EventBus(console)
    with (
        cancel_on_signals(),
        open_workspace(find_checkout(repo, run), events.warn, run.name) as workspace,
    ):
        workspace.repo.refuse_if_mid_operation()
        run = recover(workspace, run.name, events)
        yield workspace.for_run(run.name, run.local_files), run
