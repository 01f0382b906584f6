"""ralph run."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import click

from ralph_git.cli import common, options
from ralph_git.conduct import conduct
from ralph_git.errors import Refusal
from ralph_git.interrupt import letting_through
from ralph_git.report.console import Console
from ralph_git.start.preview import preview
from ralph_git.start.request import Project, Request, locate

_NOT_WITH_RESUME = {
    "goal": "a goal",
    "new": "--new",
    "name": "--name",
    "clean_slate": "--clean-slate",
}


def switch(name: str, text: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    variable = "RALPH_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, is_flag=True, envvar=variable, help=text)


@click.command(cls=options.WithSettings)
@click.argument("goal", required=False)
@click.option("--name", default="", envvar="RALPH_NAME", metavar="NAME", help="Name the run.")
@switch("--worktree", "Work on a new branch in a linked work tree, and leave this one alone.")
@switch("--clean-slate", "A worktree run from --base, with no earlier memory. Leaves a branch.")
@click.option(
    "--base", default="", envvar="RALPH_BASE", metavar="REF", help="For a worktree. [HEAD]"
)
@switch("--skip-if-green", "Do nothing if the gate already holds.")
@switch("--allow-dirty", "Commit uncommitted files as the run's start.")
@switch("--resume", "Go on with a run, however it ended.")
@click.option("--run", metavar="RUN", help="The run to resume; the latest by default.")
@switch("--new", "Inherit nothing from an earlier run.")
@switch("--dry-run", "Print the prompt and the agent's command line, and change nothing.")
@switch("--quiet", "Print only how the run ended, and nothing if it is done.")
@switch("--json", "Print the outcome as JSON; all else goes to standard error.")
def run(dry_run: bool, quiet: bool, json: bool, **flags: Any) -> None:
    """Work on GOAL, or on PROMPT.md, until the gate holds and the agent promises that it is done.

    Flags win over the environment (RALPH_VERIFY for --verify), and that over ralph.config.json.
    Arguments after -- go to the agent.

    \b
    Examples:
      ralph run "Make the failing tests pass"
      ralph run --verify "ruff check" --verify "pytest -q" -n 40 --worktree
      ralph run "Halve the start-up time" --metric ./bench.sh --target '<120' --ratchet
    """
    project, request = _request(flags)
    if dry_run:
        _show_preview(project, request, json)
        return
    summary = conduct(project, request, _console(sys.stderr if json else sys.stdout, quiet))
    if json:
        with suppress(BrokenPipeError):
            common.echo_json(summary)
    sys.exit(summary["exit_code"])


def parse(arguments: Sequence[str]) -> tuple[Project, Request]:
    """The options of `ralph run`, for commands that store them."""
    with run.make_context("ralph run", list(arguments)) as context:
        if context.params["dry_run"]:
            raise Refusal("--dry-run makes no run.", "Try it with `ralph run` itself.")
        return _request(context.params)


def _console(stream: TextIO, quiet: bool) -> Console:
    if quiet or not (stream and stream.isatty()) or os.environ.get("TERM") == "dumb":
        return Console(stream, quiet)
    from ralph_git.report.live import LiveConsole

    return LiveConsole(stream)


def _from_flags(flags: dict[str, Any]) -> Request:
    for name, rival in _NOT_WITH_RESUME.items():
        if flags["resume"] and flags[name]:
            raise Refusal(
                f"--resume goes on with a run as it is, so not with {rival}.", "Drop one."
            )
    if flags["run"] and not flags["resume"]:
        raise Refusal("--run chooses the run to --resume.", "To name a new run, use --name.")
    if flags["base"] and not (flags["worktree"] or flags["clean_slate"]):
        raise Refusal("--base is where a new work tree starts.", "Add --clean-slate or --worktree.")
    asked = {name: flags[name] for name in Request.__dataclass_fields__ if name in flags}
    return Request(**asked, given=options.given(flags), confirm=_confirm)


def _request(flags: dict[str, Any]) -> tuple[Project, Request]:
    request = _from_flags(flags)
    project = locate(Path.cwd())
    return project, replace(request, given=project.anchored(request.given, Path.cwd()))


def _confirm(question: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    with letting_through(), suppress(click.Abort):
        return click.confirm(question[0].upper() + question[1:], err=True)
    return False


def _show_preview(project: Project, request: Request, as_json: bool) -> None:
    prompt, argv = preview(project, request)
    if as_json:
        common.echo_json({"prompt": prompt.text, "system": prompt.system, "command": argv})
        return
    common.echo(prompt.text)
    if prompt.system:
        common.echo(f"[ralph] in the system prompt:\n{prompt.system}\n")
    common.echo(f"[ralph] the agent's command: {shlex.join(argv)}")
