"""ralph rollback and ralph revert."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from ralph_git import interrupt
from ralph_git.cli.common import chosen, existing, run_option
from ralph_git.errors import Refusal
from ralph_git.history import checkpoints, linked, merge, worktree
from ralph_git.history import rollback as moving
from ralph_git.history.worktree import WorkTree
from ralph_git.report.console import Console
from ralph_git.run import Run
from ralph_git.start.recovery import recover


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
        raise Refusal("--undo takes no round.", "Use `ralph rollback --undo` by itself.")
    name, number = _target(target, name)
    console = Console()
    with _claimed(name, console) as (work, run):
        if undo:
            run = moving.undo(work, run, force)
            console.say(f"undone: back at {run.tip[:7]}, with the files as they were")
            return
        number = moving.previous_checkpoint(work.repo, run) if number is None else number
        run = moving.roll_back(work, run, existing(run, number), force)
    console.say(f"rolled {run.name} back to round {number} ({run.tip[:7]})")
    console.say("all that was dropped is saved: `ralph rollback --undo` brings it back")


@click.command()
@click.argument("number", metavar="N", type=click.IntRange(min=1))
@run_option
def revert(number: int, name: str | None) -> None:
    """Undo round N in a new commit, and keep the later rounds."""
    console = Console()
    with _claimed(name, console) as (work, run):
        run = merge.revert(work, run, existing(run, number), console)
    console.say(
        f"reverted round {number} in {run.tip[:7]}; `ralph rollback --undo` takes that back"
    )


def _target(text: str | None, name: str | None) -> tuple[str | None, int | None]:
    if text is None or (text.isascii() and text.isdecimal() and len(text) < 10):
        return name, None if text is None else int(text)
    if not (tag := checkpoints.parse_tag(text)):
        raise Refusal(
            f'"{text}" is neither a round nor a checkpoint tag.',
            "`ralph log` lists the rounds, and `ralph checkpoints` the tags.",
        )
    return tag


@contextmanager
def _claimed(name: str | None, console: Console) -> Iterator[tuple[WorkTree, Run]]:
    repo, run = chosen(name)
    repo.refuse_if_mid_operation()
    with interrupt.catching(), worktree.claim(linked.checkout_of(repo, run), console) as work:
        work.repo.refuse_if_mid_operation()
        yield work, recover(work, run.name, console)
