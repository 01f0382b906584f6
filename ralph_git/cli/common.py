"""What several commands share."""

import json
from collections.abc import Iterable
from pathlib import Path

import click

from ralph_git.errors import Refusal
from ralph_git.history import live, runs
from ralph_git.history.repo import Repo, open_repo
from ralph_git.run import Run
from ralph_git.text import plain


def _run_names(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    try:
        return [name for name in runs.names(here()) if name.startswith(typed)]
    except Refusal:
        return []


run_option = click.option(
    "--run",
    "name",
    metavar="RUN",
    shell_complete=_run_names,
    help="The run; the latest by default.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON alone.")
ROUND = click.IntRange(min=0)


def here() -> Repo:
    return open_repo(Path.cwd())


def chosen(name: str | None) -> tuple[Repo, Run]:
    repo = here()
    return repo, runs.choose(repo, name)


def pulse_of(repo: Repo, run: Run) -> live.Pulse | None:
    is_alive = run.end is None and live.is_running(repo, run.name)
    return live.last_pulse(repo, run.name) if is_alive else None


def existing(run: Run, number: int) -> int:
    if number >= run.next_number:
        raise Refusal(
            f"{run.name} has no round {number}; its last is {len(run.rounds)}.",
            "See `ralph log`, or choose another run with --run.",
        )
    return number


def echo(lines: str | Iterable[str]) -> None:
    for line in [lines] if isinstance(lines, str) else lines:
        click.echo(plain(line))


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))
