"""ralph log, show, diff, why and checkpoints."""

import re
import sys
from pathlib import Path

import click

from ralph_git.cli.common import (
    ROUND,
    attempt_option,
    current_repo,
    echo,
    echo_json,
    existing_round,
    json_option,
    load_run,
    run_option,
)
from ralph_git.errors import RalphError
from ralph_git.git import trees
from ralph_git.history import archives
from ralph_git.history import checkpoints as tags
from ralph_git.history.blame import line_origin
from ralph_git.history.branch import branch_tip
from ralph_git.history.files import CHECKS, OUTPUT, PROMPT, SYSTEM, RunFiles
from ralph_git.history.recorded import commits_by_people
from ralph_git.history.span import span_of
from ralph_git.model.journal import Round
from ralph_git.model.verdict import Verdict
from ralph_git.report import format, jobs
from ralph_git.report.overview import current_overview
from ralph_git.report.summary import round_as_json
from ralph_git.runner.job_run import run_of_attempt
from ralph_git.text import head_and_tail, join_names


@click.command()
@run_option
@json_option
def log(name: str | None, as_json: bool) -> None:
    """List a run's rounds with their decisions."""
    repo, run = load_run(name)
    if as_json:
        echo_json([round_as_json(round) for round in run.rounds])
    else:
        overview = current_overview(repo, run)
        *rounds, headline = format.log(run, is_running=overview.heartbeat is not None)
        lines = ["", *jobs.as_text(overview.job_lines), ""] if run.jobs else []
        echo([*rounds, *lines, headline])


@click.command()
@click.argument("number", metavar="N", type=ROUND)
@click.option("--transcript", is_flag=True, help="Print the agent's whole output instead.")
@run_option
def show(number: int, transcript: bool, name: str | None) -> None:
    """Show round N: its prompt, reflection, decision, check output and diff."""
    repo, run = load_run(name)
    files = RunFiles(repo.home, run.name)
    if transcript:
        _transcript(files, existing_round(run, number))
    elif not (round := run.round(existing_round(run, number))):
        _section("Goal", run.first_start.goal)
        _section("Checks", _checks(files, 0, run.first_start.verdict))
    else:
        echo(format.round_details(round))
        _section("System prompt", _file(files, number, SYSTEM))
        _section("Prompt", _file(files, number, PROMPT) or "(gone: git keeps no prompts)")
        _notes(round)
        _section("Checks", _checks(files, number, round.verdict))
        _section("Diff", trees.diff(repo, round.before, round.tree) or "(no file changed)")


@click.command()
@click.argument("first", metavar="[N", type=ROUND, required=False)
@click.argument("last", metavar="[M]]", type=ROUND, required=False)
@click.option("--stat", is_flag=True, help="Only the files, and how much each changed.")
@attempt_option
@run_option
def diff(
    first: int | None, last: int | None, stat: bool, attempt: int | None, name: str | None
) -> None:
    """Show what the run changed; with N, what round N did; with M too, from after N to after M.

    For a worktree run that is all that `ralph apply` would merge, earlier runs' work too.
    """
    repo, run = load_run(name)
    if attempt and first is None:
        own = run_of_attempt(run, attempt)
        old, new = own.first_start.commit, branch_tip(repo, own)
    elif first and last is None and (round := run.round(existing_round(run, first))):
        old, new = round.before, round.tree
    elif first is None:
        span = span_of(repo, run)
        old, new = span.start, span.tip
        if ids := join_names(commit.id[:7] for commit in commits_by_people(repo, new, old)):
            click.echo(f"[ralph] this includes commits that no round made: {ids}", err=True)
    else:
        old, new = (
            run.commit_after(existing_round(run, n)) or run.commit_of(n) for n in (first, last or 0)
        )
    if text := trees.diff(repo, old, new, stat=stat):
        # A pipe gets the exact bytes, so that they can be applied. A terminal gets safe text.
        if sys.stdout.isatty():
            echo(text)
        else:
            sys.stdout.buffer.write(f"{text}\n".encode(errors="surrogateescape"))


@click.command()
@click.argument("place", metavar="FILE:LINE")
def why(place: str) -> None:
    """Show the round that last wrote a line, and what it decided."""
    if not (match := re.fullmatch(r"(.+?):([1-9][0-9]{0,8})(:\d+)?", place)):
        raise RalphError(f'"{place}" is not FILE:LINE.', "Example: ralph why src/app.py:42")
    origin = line_origin(current_repo(), Path(match[1]), int(match[2]))
    echo(f"{place}  {origin.text}")
    if not origin.round:
        echo(origin.source)
        return
    echo(f"round {origin.round.number} of {origin.source}: {origin.round.reply.summary}")
    _notes(origin.round)


@click.command()
@run_option
@json_option
def checkpoints(name: str | None, as_json: bool) -> None:
    """List a run's checkpoint tags, and their archives."""
    repo, run = load_run(name)
    packed = archives.by_round(RunFiles(repo.home, run.name))
    rows = [
        {
            "round": number,
            "tag": tags.tag_name(run.name, number),
            "commit": run.commit_after(number),
            "archive": str(packed[number].relative_to(repo.home)) if number in packed else None,
        }
        for number in tags.numbers(repo, run.name)
        if number < run.next_number
    ]
    if as_json:
        echo_json(rows)
    else:
        echo(
            f"{row['tag']}  {str(row['commit'])[:7]}  {row['archive'] or ''}".strip()
            for row in rows
        )


def _section(title: str, text: str) -> None:
    if text:
        echo(f"\n==> {title}\n{text.rstrip()}")


def _notes(round: Round) -> None:
    _section("Reflection", round.reply.reflection)
    _section("Decision", round.reply.decision)


def _checks(files: RunFiles, number: int, verdict: Verdict | None) -> str:
    checks = verdict.checks if verdict else ()
    output = _file(files, number, CHECKS) or "\n".join(check.report for check in checks)
    return "\n".join([*map(format.check_line, checks), head_and_tail(output, 100_000)]).strip()


def _file(files: RunFiles, number: int, kind: str) -> str:
    with archives.open_file(files, number, kind) as stream:
        return stream.read(20_000_000).decode(errors="replace") if stream else ""


def _transcript(files: RunFiles, number: int) -> None:
    with archives.open_file(files, number, OUTPUT) as stream:
        if not stream:
            raise RalphError(
                f"round {number} has no transcript here.",
                "Transcripts stay in .ralph/ where the run was made, up to maxArchiveSize.",
            )
        while line := stream.readline(1_000_000):
            echo(line.decode(errors="replace").removesuffix("\n"))
