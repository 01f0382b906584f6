"""`ralph tasks`: showing a plan, and adding or skipping a task."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from ralph_git.cli.common import (
    current_repo,
    echo,
    echo_json,
    json_option,
    load_run,
    refuse_in_agents_shell,
    run_option,
)
from ralph_git.config.load import layer_from_environment, load_settings
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.repo import Repo
from ralph_git.history import plan_edits
from ralph_git.history.branch import is_unmerged
from ralph_git.history.current import current_runs, latest_from_here
from ralph_git.history.heartbeat import is_running
from ralph_git.history.queue import load_queue
from ralph_git.model.run import Run
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.plans.queue import TaskQueue
from ralph_git.plans.steering import PlanRequest
from ralph_git.plans.waves import waves
from ralph_git.report.console import Console
from ralph_git.runner import inputs, steering
from ralph_git.runner.inputs import InputFile
from ralph_git.runner.project import find_project
from ralph_git.text import join_names, one_line, read_text


class _RunsPlan(NamedTuple):
    repo: Repo
    run: Run


@click.command()
@click.option("--add", metavar="TEXT", multiple=True, help="Add a task at the end.")
@click.option(
    "--skip", metavar="TASK", multiple=True, help="Make a task optional: its title, id or number."
)
@click.option("--prd", type=click.Path(path_type=Path), envvar="RALPH_PRD", help="The plan file.")
@run_option
@json_option
def tasks(
    add: tuple[str, ...], skip: tuple[str, ...], prd: Path | None, name: str | None, as_json: bool
) -> None:
    """Show a plan's tasks and which is next, or change the plan.

    That is the plan of the run that is working or unfinished here, and else the plan file.

    \b
    Examples:
      ralph tasks --add "The README describes the export"
      ralph tasks --skip "Sync with the server"
    """
    requests = [*(PlanRequest("skip", t) for t in skip), *(PlanRequest("add", t) for t in add)]
    of_run = _plan_of_run(prd, name)
    if skip:
        run = of_run[1] if of_run else None
        refuse_in_agents_shell("skips a task", "Say what you need in <blocked>.", run)
    if requests:
        lines = _change(of_run, prd, requests)
        if not as_json:
            echo(lines)
            return
    queue = _queue_of(of_run.repo, of_run.run) if of_run else _queue_in(_find_file(prd))
    if as_json:
        echo_json((queue.counts if of_run else None) or count_items(queue.items))
    else:
        echo([f"{of_run.run.plan} of the run {of_run.run.name}:"] if of_run else [])
        echo(_listing(queue))
        echo([] if of_run or prd else _unmerged_note())


def _change(of_run: _RunsPlan | None, prd: Path | None, requests: list[PlanRequest]) -> list[str]:
    if of_run:
        return steering.change_run(of_run.repo, of_run.run, requests, EventBus(Console()))
    plan = _find_file(prd, may_be_new=all(request.kind == "add" for request in requests))
    assert plan.file
    return steering.change_file(plan.file, plan.text, requests)


def _plan_of_run(prd: Path | None, name: str | None) -> _RunsPlan | None:
    """Return the run that is meant. With --prd, that is only one which is working on that file."""
    if name:
        repo, run = load_run(name)
        if not run.plan:
            raise RalphError(f"{run.name} has no plan.", 'Steer it with: ralph feedback "TEXT"')
        return _RunsPlan(repo, run)
    found: list[Run] = []
    with suppress(RalphError):  # a plan file needs no repository
        repo = current_repo()
        directory = find_project(Path.cwd()).directory
        found = [run for run in current_runs(repo) if _is_meant(repo, run, prd, directory)]
    if found[1:]:
        names = join_names(run.name for run in found)
        raise RalphError(f"several runs are working on a plan: {names}.", "Choose one with --run.")
    return _RunsPlan(repo, found[0]) if found else None


def _unmerged_note() -> Iterator[str]:
    with suppress(RalphError):  # a plan file needs no repository
        run = latest_from_here(repo := current_repo())
        if run and run.done and run.plan and not run.is_in_checkout and is_unmerged(repo, run):
            yield f"{run.name} has finished this plan. To merge it: ralph apply --run {run.name}"


def _is_meant(repo: Repo, run: Run, prd: Path | None, directory: Path) -> bool:
    if prd:
        is_same_file = run.branch == repo.branch and prd.resolve() == repo.top / run.plan
        return is_same_file and is_running(repo, run.name)
    has_file = run.branch != repo.branch or (repo.top / run.plan).is_file()
    return (
        bool(run.plan)
        and has_file
        and (repo.top / run.latest_start.directory).is_relative_to(directory)
    )


def _queue_of(repo: Repo, run: Run) -> TaskQueue:
    parse_plan(plan_edits.upcoming_text(repo, run), run.plan)  # says why it cannot be read
    return load_queue(repo, run)


def _queue_in(plan: InputFile) -> TaskQueue:
    return TaskQueue(parse_plan(plan.text, plan.file.name if plan.file else ""))


def _find_file(prd: Path | None, may_be_new: bool = False) -> InputFile:
    if prd:
        return InputFile("" if may_be_new and not prd.exists() else read_text(prd), prd)
    project = find_project(Path.cwd())
    settings = load_settings(project.directory, layer_from_environment())
    if (plan := inputs.read_plan(project, settings)).file:
        return plan
    if placeholder := project.find("PRD.md"):
        return InputFile(read_text(placeholder), placeholder)
    if not may_be_new:
        raise RalphError("there is no PRD.md or prd.json here.", "Name the plan with --prd FILE.")
    return InputFile("", project.directory / "PRD.md")


def _listing(queue: TaskQueue) -> Iterator[str]:
    asked = {question.position: question.text for question in queue.unanswered}
    depths: list[int] = []
    for n, item in enumerate(queue.items):
        depths.append(0 if item.parent is None else depths[item.parent] + 1)
        is_optional = item.optional and not item.done
        note = " (optional)" if is_optional else " (parked)" if n in queue.parked else ""
        indent, box = "  " * min(depths[n], 8), "[x]" if item.done else "[ ]"
        yield f"{n + 1:>3}  {indent}{box} {one_line(item.title)}{note}"
        if n in asked:
            yield f"     {indent}    question: {one_line(asked[n], 400)}"
    counts = count_items(queue.items)
    yield f"{counts.open} open, {counts.done} done, {counts.optional} optional"
    yield from _waves(queue)
    if queue.next:
        yield f"next: {one_line(queue.next.title, 2000)}"


def _waves(queue: TaskQueue) -> Iterator[str]:
    """Say which tasks --jobs would work on side by side, by their numbers."""
    if queue.cycle:
        yield f"not with --jobs: {queue.cycle}"
        return
    found = waves(queue.items)
    if any(wave[1:] for wave in found):
        for number, wave in enumerate(found, 1):
            yield f"wave {number} with --jobs: {', '.join(str(n + 1) for n in sorted(wave))}"
    elif found[1:]:
        yield "waves with --jobs: one task at a time"
