"""What several commands share."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import click
import msgspec

from ralph_git.errors import RalphError
from ralph_git.git.repo import Repo, open_repo
from ralph_git.history import runs
from ralph_git.history.branch import as_on_branch
from ralph_git.model.run import Run
from ralph_git.text import sanitize


def _run_names(_context: click.Context, _option: click.Parameter, typed: str) -> list[str]:
    try:
        return [name for name in runs.names(current_repo()) if name.startswith(typed)]
    except RalphError:
        return []


run_option = click.option(
    "--run",
    "name",
    metavar="RUN",
    shell_complete=_run_names,
    help="The run; the latest by default.",
)
attempt_option = click.option(
    "--attempt", type=click.IntRange(min=1), metavar="K", help="One of a run's --attempts."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
ROUND = click.IntRange(min=0)


def current_repo() -> Repo:
    return open_repo(Path.cwd())


def load_run(name: str | None) -> tuple[Repo, Run]:
    repo = current_repo()
    return repo, as_on_branch(repo, runs.load_or_latest(repo, name))


def refuse_in_agents_shell(action: str, hint: str, run: Run | None) -> None:
    """Refuse in a round's session, and in the client's shell if the run is a /ralph:loop."""
    clients = ("CLAUDECODE", "CODEX_THREAD_ID") if run and run.latest_start.client else ()
    if name := next((name for name in ("RALPH_ROUND", *clients) if name in os.environ), ""):
        raise RalphError(
            f"only a person {action}, and this is an agent's session ({name} is set).",
            hint if name == "RALPH_ROUND" else "A person can do it in another terminal.",
        )


def existing_round(run: Run, number: int) -> int:
    if number and not run.round(number):
        raise RalphError(
            f"{run.name} has no round {number}; its last is {run.last_number}.",
            "See `ralph log`, or choose another run with --run.",
        )
    return number


def echo(lines: str | Iterable[str]) -> None:
    for line in [lines] if isinstance(lines, str) else lines:
        click.echo(sanitize(line))


def echo_json(value: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))
