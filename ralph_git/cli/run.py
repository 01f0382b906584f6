"""`ralph run`: from flags to a Task, and running it on the console."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from ralph_git import api
from ralph_git.cli import common, options
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.interrupts import allow_keyboard_interrupt, cancel_on_signals
from ralph_git.model.task import Task
from ralph_git.report.console import Console
from ralph_git.report.summary import RunSummary
from ralph_git.runner.dry_run import prompt_and_command
from ralph_git.runner.flags import make_task

_DISPLAY_FLAGS = ("dry_run", "quiet", "json")


def env_flag(name: str, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = "RALPH_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, is_flag=True, envvar=variable, help=text)


@click.command(cls=options.SettingsCommand)
@click.argument("goal", required=False)
@click.option(
    "--issue", envvar="RALPH_ISSUE", metavar="N", help="Take the goal from this issue on GitHub."
)
@click.option("--name", default="", envvar="RALPH_NAME", metavar="NAME", help="Name the run.")
@env_flag("--worktree", "Keep the rounds on a branch of their own, until `ralph apply`.")
@env_flag("--clean-slate", "A worktree run from --base, with no earlier memory. Leaves a branch.")
@click.option(
    "--base",
    default="",
    envvar="RALPH_BASE",
    metavar="REF",
    help="Where a new work tree starts. [HEAD]",
)
@env_flag("--skip-if-green", "Do nothing if the gate already passes.")
@env_flag("--allow-dirty", "Commit uncommitted files as the run's start.")
@env_flag("--resume", "Resume a run, however it ended.")
@click.option("--run", metavar="RUN", help="The run to resume; the latest by default.")
@env_flag("--new", "Inherit nothing from an earlier run.")
@env_flag("--dry-run", "Print the prompt and the agent's command line, and change nothing.")
@env_flag("--quiet", "Print only how the run ended, and nothing if it is done.")
@env_flag("--json", "Print the outcome as JSON; all else goes to standard error.")
def run(dry_run: bool, quiet: bool, json: bool, **flags: Any) -> None:
    """Work on GOAL, or on PROMPT.md, until the gate passes and the agent promises that it is done.

    Flags win over the environment (RALPH_VERIFY for --verify), and that over ralph.config.json.
    Arguments after -- go to the agent.

    \b
    Examples:
      ralph run "Make the failing tests pass"
      ralph run --verify "ruff check" --verify "pytest -q" -n 40 --worktree
      ralph run "Halve the start-up time" --metric ./bench.sh --target '<120' --ratchet
      ralph run --issue 12 --worktree --pr
    """
    if dry_run:
        _show_dry_run(make_task(Path.cwd(), flags), json)
        return
    console = _console(sys.stderr if json else sys.stdout, quiet)
    summary = run_on_console(partial(api.run, directory=Path.cwd(), **flags), console)
    if json:
        with suppress(BrokenPipeError):
            common.echo_json(summary)
    sys.exit(summary.exit_code)


def run_on_console(start: Callable[..., RunSummary], console: Console) -> RunSummary:
    """Call `api.run` or `api.run_task` in the foreground, where signals stop it."""
    with cancel_on_signals() as cancel, closing(console):
        summary = start(on_event=console, cancel=cancel, confirm=_confirm)
    if not summary.run and summary.outcome not in ("done", "blocked"):  # those have said why
        cause = f" ({summary.reason})" if summary.reason else ""
        console.say(f"{summary.headline}; nothing was recorded{cause}")
    return summary


def parse_task(arguments: Sequence[str]) -> Task:
    """Parse the options of `ralph run`, for cron and the plugin."""
    with run.make_context("ralph run", list(arguments), help_option_names=[]) as context:
        if context.params["dry_run"]:
            raise RalphError("--dry-run cannot be used here.", "Try it with `ralph run` itself.")
        flags = {
            name: value for name, value in context.params.items() if name not in _DISPLAY_FLAGS
        }
        return make_task(Path.cwd(), flags)


def _console(stream: TextIO, quiet: bool) -> Console:
    if quiet or not (stream and stream.isatty()) or os.environ.get("TERM") == "dumb":
        return Console(stream, quiet)
    from ralph_git.report.live import LiveConsole

    return LiveConsole(stream)


def _confirm(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    with allow_keyboard_interrupt(), suppress(click.Abort):
        return click.confirm(question[0].upper() + question[1:], err=True)
    return False


def _show_dry_run(task: Task, as_json: bool) -> None:
    prompt, argv = prompt_and_command(task, EventBus(Console(sys.stderr)))
    if as_json:
        common.echo_json({"prompt": prompt.text, "system": prompt.system, "command": argv})
        return
    common.echo(prompt.text)
    if prompt.system:
        common.echo(f"[ralph] in the system prompt:\n{prompt.system}\n")
    common.echo(f"[ralph] the agent's command: {shlex.join(argv)}")
