"""ralph check and approve."""

import sys
from pathlib import Path
from typing import Any

import click

from ralph_git import api
from ralph_git.cli import common, options
from ralph_git.events import EventBus
from ralph_git.interrupts import cancel_on_signals
from ralph_git.report.console import Console
from ralph_git.runner.approve import approve_run
from ralph_git.runner.check import CHECK_SETTINGS


class CheckCommand(options.SettingsCommand):
    settings_offered = CHECK_SETTINGS
    listed_first = ()


@click.command(cls=CheckCommand)
@click.option(
    "--base",
    metavar="REF",
    help="The commit that has the baseline. [the merge base with the default branch]",
)
@click.option(
    "--review", metavar="GOAL", help="Also have a session review the change against this goal."
)
@common.json_option
def check(base: str | None, as_json: bool, **flags: Any) -> None:
    """Run the gate once on the work tree, with no run.

    Exits 0 if it passes, 1 if it fails, and 6 if only an approval is missing. The checks run in a
    private work tree, on your files as they are and on the baseline.
    """
    console = Console(sys.stderr if as_json else sys.stdout)
    with cancel_on_signals() as cancel:
        summary = api.check(Path.cwd(), base, on_event=console, cancel=cancel, **flags)
    if as_json:
        common.echo_json(summary)
    sys.exit(summary.exit_code)


@click.command()
@click.argument("selectors", metavar="[ID]...", nargs=-1)
@common.run_option
@common.json_option
def approve(selectors: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Grant the waivers that a finished run awaits: all, or those with these ids, paths or globs.

    Once none is left, the run is done, and --auto-apply, --pr and --notify follow. `ralph status`
    shows each waiver. To refuse one, say why with `ralph feedback`, and resume the run.
    """
    (repo, run), console = common.load_run(name), Console(sys.stderr if as_json else sys.stdout)
    common.refuse_in_agents_shell("grants a waiver", "Give the reason in <waivers>.", run)
    with cancel_on_signals() as cancel:
        summary = approve_run(repo, run.name, selectors, EventBus(console), cancel)
    if as_json:
        common.echo_json(summary)
