"""ralph check and approve."""

import os
import sys
from typing import Any

import click

from ralph_git import api
from ralph_git.cli import common, options
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.workspace import BranchMoved
from ralph_git.interrupts import cancel_on_signals
from ralph_git.model.cancel import Cancelled
from ralph_git.report import findings, next_steps
from ralph_git.report.console import Console
from ralph_git.report.summary import summarize_check
from ralph_git.runner.approve import approve_run
from ralph_git.runner.check import baseline_commit


class CheckCommand(options.SettingsCommand):
    settings_offered = (
        *("verify", "verify_timeout", "junit", "metric", "target", "protect", "prd", "strict"),
        *("allow_test_edits", "allow_test_edits_in", "allow_failing", "test_files"),
        *("runner_configs", *options.SANDBOX_SETTINGS),
    )
    listed_first = ()


@click.command(cls=CheckCommand)
@click.option(
    "--base",
    metavar="REF",
    help="The commit that has the baseline. [the merge base with the default branch]",
)
@common.json_option
def check(base: str | None, as_json: bool, **flags: Any) -> None:
    """Run the gate once on the work tree, with no agent and no run.

    Exits 0 if it passes, 1 if it fails, and 6 if only waivers are missing. The checks also run on
    the baseline, whose files are checked out for that time.
    """
    project, overrides = options.project_and_overrides(flags)
    console = Console(sys.stderr if as_json else sys.stdout)
    if base == "":
        raise RalphError("--base is empty.", "Name a commit, or leave the option out.")
    commit = baseline_commit(project.repo, base or "")
    with cancel_on_signals() as cancel:
        try:
            verdict = api.check(project.directory, commit, overrides, console, cancel)
        except Cancelled:
            console.say("the checks were stopped")
            sys.exit(128 + cancel.signal)
        except BranchMoved:
            raise RalphError(
                "the checkout was moved during the checks.", "Run them again."
            ) from None
    summary = summarize_check(commit, verdict)
    reports = (result.report for result in verdict.checks if result.blocks)
    baseline = project.repo.tree_of(commit)
    console.details(*reports, findings.as_text(project.repo, baseline, verdict, has_agent=False))
    console.say(summary.headline, {0: "green", 1: "red"}.get(summary.exit_code, "yellow"))
    console.steps(next_steps.after_check(verdict))
    if as_json:
        common.echo_json(summary)
    sys.exit(summary.exit_code)


@click.command()
@click.argument("selectors", metavar="[ID]...", nargs=-1)
@common.run_option
@common.json_option
def approve(selectors: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Grant the waivers that a finished run awaits: all, or those with these ids, paths or globs.

    Once none is left, the run is done, and --auto-apply and --notify follow. `ralph status` shows
    each waiver. To refuse one, say why with `ralph feedback`, and resume the run.
    """
    if "RALPH_ROUND" in os.environ:
        raise RalphError(
            "only a person grants a waiver, and this is an agent's session (RALPH_ROUND is set).",
            "Give the reason in <waivers>.",
        )
    (repo, run), console = common.load_run(name), Console(sys.stderr if as_json else sys.stdout)
    with cancel_on_signals() as cancel:
        summary = approve_run(repo, run.name, selectors, EventBus(console), cancel)
    if as_json:
        common.echo_json(summary)
