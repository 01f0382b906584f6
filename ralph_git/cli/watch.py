"""From a second terminal, or in the morning: logs, stop and report."""

import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path

import click

from ralph_git.cli.common import chosen, echo, here, pulse_of, run_option
from ralph_git.errors import Refusal
from ralph_git.history import live, runs
from ralph_git.history.files import RunFiles
from ralph_git.history.repo import Repo
from ralph_git.interrupt import STOP_AFTER_ROUND
from ralph_git.report.console import Console
from ralph_git.run import Run
from ralph_git.text import listing


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the run ends.")
@run_option
def logs(follow: bool, name: str | None) -> None:
    """Print what a run has shown on its console."""
    repo, run = chosen(name)
    file, position = RunFiles(repo.home, run.name).console_log, 0
    while True:
        is_running = live.is_running(repo, run.name)
        for line in _lines(file, position):
            echo(line.decode(errors="replace").removesuffix("\n"))
            position += len(line)
        if not (follow and is_running):
            break
        position = position if file.exists() else 0  # an agent may delete it
        time.sleep(0.2)
    if not is_running:
        Console().ending(runs.facts(repo, run.name))


@click.command()
@click.option("--now", is_flag=True, help="End the round at once, as Ctrl-C does.")
@run_option
def stop(now: bool, name: str | None) -> None:
    """End a run after its present round. The same `ralph run` goes on from there."""
    repo = here()
    run = runs.choose(repo, name) if name else _the_running_one(repo)
    if not (pulse := pulse_of(repo, run)):
        raise Refusal(f"{run.name} is not running.", "`ralph runs` shows how each run ended.")
    os.kill(pulse.pid, signal.SIGINT if now else STOP_AFTER_ROUND)
    echo(f"{run.name} stops {'now' if now else f'after round {run.next_number}; --now is sooner'}.")


@click.command()
@click.option(
    "--html",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write one self-contained page, with charts and diffs.",
)
@run_option
def report(file: Path | None, name: str | None) -> None:
    """Say what happened, what it cost and what to do, in Markdown that suits a pull request."""
    from ralph_git.report import digest

    repo, run = chosen(name)
    is_running = pulse_of(repo, run) is not None
    if not file:
        echo(digest.markdown(repo, run, is_running).rstrip())
        return
    if not file.parent.is_dir():
        raise Refusal(f"there is no directory {file.parent}.", "Create it, or choose another.")
    file.write_text(digest.html(repo, run, is_running), encoding="utf-8", errors="replace")
    echo(f"wrote {file}")


def _the_running_one(repo: Repo) -> Run:
    names = [name for name in runs.names(repo) if live.is_running(repo, name)]
    if not names:
        raise Refusal("no run is working on a round here.", "`ralph runs` shows how each ended.")
    if names[1:]:
        raise Refusal(f"several runs are working: {listing(names)}.", "Choose one with --run.")
    return runs.facts(repo, names[0])


def _lines(file: Path, position: int) -> Iterator[bytes]:
    if file.exists():
        with file.open("rb") as stream:
            stream.seek(position)
            yield from (line for line in stream if line.endswith(b"\n"))
