"""ralph feedback, decisions and lessons."""

import sys

import click

from ralph_git import templates
from ralph_git.cli.common import current_repo, echo, echo_json, json_option, load_run, run_option
from ralph_git.errors import RalphError
from ralph_git.git.repo import Repo
from ralph_git.history import feedback as stored
from ralph_git.history import runs
from ralph_git.history.current import current_runs, latest_from_here
from ralph_git.history.files import RunFiles
from ralph_git.history.heartbeat import is_running
from ralph_git.history.notes import append_to_decision, import_edits
from ralph_git.history.queue import load_queue
from ralph_git.loop.prompt import build_prompt
from ralph_git.memory import decisions as parsing
from ralph_git.memory.lessons import current_lessons, lifted_by
from ralph_git.model.journal import Feedback
from ralph_git.model.run import Run
from ralph_git.report import format, next_steps
from ralph_git.report.console import Console
from ralph_git.report.overview import Overview
from ralph_git.text import one_line, sanitize

_MAX_FEEDBACK_BYTES = 1_000_000


@click.command()
@click.argument("text", required=False)
@click.option("--resolve", "ids", metavar="ID", multiple=True, help="Mark an item as dealt with.")
@click.option("--list", "listing", is_flag=True, help="List all items, as without TEXT.")
@click.option(
    "--from-pr", is_flag=True, help="Add the pull request's new comments and failed checks."
)
@click.option(
    "--trust-issue", is_flag=True, help="With that, also those by people without write access."
)
@click.option(
    "--run",
    "name",
    metavar="RUN",
    help="The run; by default the one that is working or unfinished, or else the next.",
)
@json_option
def feedback(
    text: str | None,
    ids: tuple[str, ...],
    listing: bool,
    from_pr: bool,
    trust_issue: bool,
    name: str | None,
    as_json: bool,
) -> None:
    """Put TEXT into every prompt until the agent, or you, resolve it. Use - for standard input.

    \b
    Examples:
      ralph feedback "Keep the old endpoint working"
      ruff check | ralph feedback -
      ralph feedback --resolve F1
      ralph feedback --from-pr
    """
    repo = current_repo()
    if ids:
        _resolve(repo, ids)
    if from_pr:
        if text is not None:
            raise RalphError("--from-pr takes no text.", "Give that in a command of its own.")
        _from_pull_request(repo, name, trust_issue, as_json)
        return
    if text is not None:
        text = _text(text)
        with stored.steering_lock(repo):
            hearers = [runs.load_or_latest(repo, name)] if name else current_runs(repo)
            names = [run.name for run in hearers] or [""]
            items = [stored.add(repo, text, each) for each in names]
        if as_json:
            echo_json({"id": items[0].id, "run": items[0].run or None})
            return
        echo(f"{item.id}: {_who_hears(repo, item.run)}" for item in items)
    if as_json or listing or (text is None and not ids):
        _list(stored.load_all(repo), as_json)


@click.command()
@click.option(
    "--lift", metavar="ID", help="Lift a constraint or ruled-out path, by its id or its words."
)
@run_option
@json_option
def decisions(lift: str | None, name: str | None, as_json: bool) -> None:
    """Show the memory that the next round will get. Change it with --lift, or by editing
    .ralph/runs/RUN/round_N_decision.md or a note (git notes --ref ralph edit COMMIT).
    """
    repo, run = _with_edits(name)
    if lift is not None:
        _lift(repo, run, lift)
        return
    memory = build_prompt(run, load_queue(repo, run), RunFiles(repo.home, run.name)).memory
    if as_json:
        items = [
            {
                "id": lesson.id,
                "kind": lesson.item.label,
                "text": lesson.item.text,
                "from": lesson.origin,
            }
            for lesson in current_lessons(run)
        ]
        echo_json({"memory": memory, "standing": items})
    else:
        echo(memory or "Nothing yet: the next round gets the goal alone.")


@click.command()
@run_option
def lessons(name: str | None) -> None:
    """Print a run's constraints and ruled-out paths as Markdown.

    \b
    Example:
      ralph lessons > ~/lessons.md
      ralph run --lessons ~/lessons.md
    """
    _, run = _with_edits(name)
    current = current_lessons(run)
    echo(templates.render("lessons.md.j2", run=run, goal=format.goal(run), lessons=current))


def _from_pull_request(repo: Repo, name: str | None, trusts_all: bool, as_json: bool) -> None:
    from ralph_git.github.reviews import import_feedback

    overview = Overview(*load_run(name))
    items = import_feedback(overview, trusts_all, Console(sys.stderr).warn)
    if items or as_json:
        _list(items, as_json)
    if not as_json:
        echo(_who_hears(repo, items[0].run) if items else "The pull request has nothing new.")


def _who_hears(repo: Repo, name: str) -> str:
    if not name:
        text = "the next run that starts will be told, and no later one."
        if (latest := latest_from_here(repo)) and latest.first_start.clean_slate:
            text += " A clean slate, as from cron, is never told: put this into its goal."
        return text
    if is_running(repo, name):
        return f"the next round of {name} will be told."
    resume = next_steps.resume_command(Overview(repo, runs.load(repo, name)))
    return f"{name} will be told when it goes on: {resume}"


def _list(items: list[Feedback], as_json: bool) -> None:
    if as_json:
        fields = ("id", "text", "run", "resolved_by")
        echo_json([{key: getattr(item, key) or None for key in fields} for item in items])
        return
    for item in items:
        is_open = f"open, for {item.run or 'the next run'}"
        state = f"resolved by {item.resolved_by}" if item.resolved_by else is_open
        echo(f"{item.id}  {one_line(item.text, 100)}  ({state})")
    if not items:
        echo('No feedback yet. Give some: ralph feedback "TEXT"')


def _with_edits(name: str | None) -> tuple[Repo, Run]:
    repo, run = load_run(name)
    is_edited = import_edits(repo, RunFiles(repo.home, run.name), run)
    return repo, runs.load(repo, run.name) if is_edited else run


def _text(argument: str) -> str:
    data = (
        sys.stdin.buffer.read(_MAX_FEEDBACK_BYTES + 1)
        if argument == "-"
        else argument.encode(errors="replace")
    )
    if len(data) > _MAX_FEEDBACK_BYTES:
        raise RalphError(
            "the feedback is over 1 MB.", "Send the part that matters, as with | head."
        )
    if not (text := sanitize(data.decode("utf-8-sig", "replace")).strip()):
        raise RalphError(
            "the feedback is empty, so none was recorded.", 'Try: ralph feedback "TEXT"'
        )
    return text


def _resolve(repo: Repo, ids: tuple[str, ...]) -> None:
    known = {item.id: item for item in stored.load_all(repo)}
    wanted = ["F" + id.upper().removeprefix("F") for id in ids]
    if unknown := [id for id in wanted if id not in known]:
        raise RalphError(f"there is no feedback {unknown[0]}.", "`ralph feedback` lists the items.")
    stored.resolve(repo, (known[id] for id in wanted if not known[id].resolved_by), by="a person")
    click.echo(f"{', '.join(wanted)}: resolved.", err=True)


def _lift(repo: Repo, run: Run, text: str) -> None:
    lifted = next(iter(parsing.items(text)), None)
    found = lifted_by(lifted, current_lessons(run)) if lifted else []
    last = next((round for round in reversed(run.remembered) if round.kept), None)
    if found and not last:
        raise RalphError(
            "no kept round is left whose note could record the lift.",
            "Start afresh with: ralph run --new",
        )
    if not (found and last):
        raise RalphError(
            f'no constraint or ruled-out path has the id or the words "{one_line(text)}".',
            "Copy its id from `ralph decisions`.",
        )
    append_to_decision(repo, last, "\n".join(f"- lifted: {lesson.item.text}" for lesson in found))
    echo(f"lifted {lesson.line().removeprefix('- ')}" for lesson in found)
