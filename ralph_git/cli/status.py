"""ralph status, logs, stop and runs."""

import os
import signal
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import click

from ralph_git.cli.common import (
    current_repo,
    echo,
    echo_json,
    json_option,
    load_run,
    run_option,
)
from ralph_git.errors import RalphError
from ralph_git.git.repo import Repo
from ralph_git.history import old_formats
from ralph_git.history import runs as stored
from ralph_git.history.branch import as_on_branch
from ralph_git.history.files import RunFiles
from ralph_git.history.heartbeat import Heartbeat, is_finishing, is_running, starting
from ralph_git.model.cancel import STOP_AFTER_ROUND
from ralph_git.report import ending, format
from ralph_git.report.console import Console
from ralph_git.report.overview import Overview, current_overview
from ralph_git.report.summary import summarize, summary_of_start
from ralph_git.text import join_names, plural


@click.command()
@run_option
@json_option
def status(name: str | None, as_json: bool) -> None:
    """Show where a run stands: its round, task, gate and budget, and what to do next."""
    repo = current_repo()
    starts = _starts(repo, name)
    if not as_json:
        echo(starts.values())
    if starts and (name or not _running(repo)):
        if as_json:
            echo_json(summary_of_start(min(starts)))
        return
    repo, run = load_run(name)
    overview = current_overview(repo, run)
    if as_json:
        echo_json(summarize(overview))
    else:
        echo(ending.status(overview))
        if names := join_names(old_formats.files_set_aside(repo)):
            echo(f"A crash left this set aside, until the next run, rollback or apply: {names}")


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@run_option
def logs(follow: bool, name: str | None) -> None:
    """Print what a run has shown on its console."""
    repo = current_repo()
    if (starts := _starts(repo, name)) and (name or not _running(repo)):
        echo(starts[name := min(starts)])
        if not (follow and _wait_for_start(repo, name)):
            return
    repo, run = load_run(name)
    file, position = RunFiles(repo.home, run.name).console_log, 0
    while True:
        running = is_running(repo, run.name) or is_finishing(repo, run.name)
        for line in _lines(file, position):
            echo(line.decode(errors="replace").removesuffix("\n"))
            position += len(line)
        if not (follow and running):
            break
        position = position if file.exists() else 0  # an agent may delete it
        time.sleep(0.2)
    if not running:
        Console()(ending.ending(Overview(*load_run(run.name))))


@click.command()
@click.option("--now", is_flag=True, help="End the round at once, as Ctrl-C does.")
@run_option
def stop(now: bool, name: str | None) -> None:
    """End a run after its present round. The same `ralph run` resumes it."""
    repo = current_repo()
    name = name or _only_running_run(repo)
    if heartbeat := starting(repo).get(name):
        _signal(name, heartbeat, signal.SIGTERM)
        echo(f"{name} stops now, before its first round.")
        return
    run = stored.load_or_latest(repo, name)
    if not (heartbeat := current_overview(repo, run).heartbeat):
        raise RalphError(f"{name} is not running.", "`ralph runs` shows how each run ended.")
    _signal(name, heartbeat, signal.SIGINT if now else STOP_AFTER_ROUND)
    last = "the rounds that have begun" if heartbeat.jobs else f"round {run.next_number}"
    echo(f"{run.name} stops {'now' if now else f'after {last}; --now is sooner'}.")


@click.command()
@json_option
def runs(as_json: bool) -> None:
    """List all runs, the latest first."""
    repo = current_repo()
    loaded = (stored.load(repo, name) for name in stored.names(repo))
    every = [current_overview(repo, as_on_branch(repo, run)) for run in loaded]
    if as_json:
        echo_json(list(map(summarize, every)))
        return
    width, starts = max((len(each.run.name) for each in every), default=0), starting(repo)
    for each in every:
        run, started = each.run, datetime.fromtimestamp(each.run.first_start.at)
        outcome = "running" if each.heartbeat else format.outcome(run)
        columns = f"{outcome:<11} {plural(len(run.rounds), 'round'):>10}"
        echo(f"{run.name:<{width}}  {started:%Y-%m-%d %H:%M}  {columns}  {format.goal(run)}")
    echo(f"{name}  starting" for name in starts)
    if not (every or starts):
        echo('No run yet. Start one: ralph run "GOAL"')


def _starts(repo: Repo, name: str | None) -> dict[str, str]:
    """Return a line for each run that has no journal yet, or only for the named one."""
    found = ((each, last.text) for each, last in starting(repo).items() if name in (None, each))
    return {each: f"{each}: starting ({text})".removesuffix(" (starting)") for each, text in found}


def _wait_for_start(repo: Repo, name: str) -> bool:
    while is_running(repo, name) and not stored.exists(repo, name):
        time.sleep(0.2)
    if not (has_started := stored.exists(repo, name)):
        echo(f"{name} was skipped, refused or stopped before its first round.")
    return has_started


def _running(repo: Repo) -> list[str]:
    return [name for name in stored.names(repo) if is_running(repo, name)]


def _signal(name: str, heartbeat: Heartbeat, number: int) -> None:
    if not heartbeat.handles_signals:
        raise RalphError(
            f"{name} runs inside another program (process {heartbeat.pid}).", "Stop it there."
        )
    os.kill(heartbeat.pid, number)


def _only_running_run(repo: Repo) -> str:
    names = [*starting(repo), *_running(repo)]
    if not names:
        raise RalphError("no run is working on a round here.", "`ralph runs` shows how each ended.")
    if names[1:]:
        raise RalphError(
            f"several runs are working: {join_names(names)}.", "Choose one with --run."
        )
    return names[0]


def _lines(file: Path, position: int) -> Iterator[bytes]:
    if file.exists():
        with file.open("rb") as stream:
            stream.seek(position)
            yield from (line for line in stream if line.endswith(b"\n"))
