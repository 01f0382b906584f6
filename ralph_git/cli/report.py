"""`ralph report`: a run as Markdown or as an HTML page."""

import sys
from pathlib import Path

import click

from ralph_git.cli.common import echo, load_run, run_option
from ralph_git.errors import RalphError
from ralph_git.report import report as rendering
from ralph_git.report.overview import current_overview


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
    repo, run = load_run(name)
    overview = current_overview(repo, run)
    if not file:
        echo(rendering.markdown(overview, for_terminal=sys.stdout.isatty()).rstrip())
        return
    if not file.parent.is_dir():
        raise RalphError(f"there is no directory {file.parent}.", "Create it, or choose another.")
    file.write_text(rendering.html(overview), encoding="utf-8", errors="replace")
    echo(f"wrote {file}")
