"""ralph cron."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import click

from ralph_git import config
from ralph_git.cli import run as running
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.conduct import conduct
from ralph_git.cron import firing, line, table
from ralph_git.cron.line import Job
from ralph_git.errors import Busy, Refusal, StorageError
from ralph_git.history import linked, trees
from ralph_git.settings import AGENT_NAMES
from ralph_git.start import draft, inputs
from ralph_git.start.request import Project, Request

_TOOLS = ("git", "git-lfs", "bwrap", "node", "npm", "python3", "pytest", "uv", "cargo", "go")
_KEYS = ("ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "CODEX_API_KEY", "GEMINI_API_KEY")


@click.group()
def cron() -> None:
    """Schedule runs in your crontab.

    \b
    Example:
      ralph cron add "0 2 * * *" --name nightly -- "Fix the failing tests" --skip-if-green
      ralph cron run nightly
    """


@cron.command(context_settings={"ignore_unknown_options": True})
@click.argument("schedule")
@click.argument("options", metavar="-- RUN OPTIONS", nargs=-1, type=click.UNPROCESSED)
@click.option("--name", help="The job's name; this directory's by default.")
@click.option(
    "--env-file", type=click.Path(path_type=Path), help="KEY=VALUE lines, read each time."
)
@click.option("--in-place", is_flag=True, help="Work in this checkout, not from a clean slate.")
@click.option("--print", "only_print", is_flag=True, help="Show the line, and install nothing.")
def add(
    schedule: str,
    options: tuple[str, ...],
    name: str | None,
    env_file: Path | None,
    in_place: bool,
    only_print: bool,
) -> None:
    """Add a job that runs here, with these options of `ralph run`."""
    line.make(schedule, Job("", "", "", "", ()))  # an unquoted one would pass for options
    has_place = in_place or {"--worktree", "--resume", "--clean-slate"} & set(options)
    options = options if has_place else ("--clean-slate", *options)
    project, request = running.parse(options)
    name = name or re.sub(r"\W+", "-", project.directory.name).strip("-") or "ralph"
    draft.wished_name(Request(name=name))
    secrets = firing.variables(env_file) if env_file else {}
    warnings = _doubts(project, request, secrets)
    file = str(env_file.absolute()) if env_file else ""
    new = line.make(schedule, Job(name, str(Path.cwd()), _path(project, request), file, options))
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
    if only_print:
        click.echo(new.text)
        return
    table.add(new)
    echo(f"added {name}: {new.in_words()}")
    echo(f"Try it now, in cron's bare environment: ralph cron run {name}")


@cron.command(name="list")
@json_option
def list_jobs(as_json: bool) -> None:
    """List the jobs, with their next time and last outcome."""
    rows = [
        {
            "name": each.job.name,
            "schedule": each.in_words(),
            "next": f"{moment:%Y-%m-%d %H:%M}" if (moment := each.next_time()) else None,
            "directory": each.job.directory,
            "command": shlex.join(["ralph", "run", *each.job.arguments]),
            "log": str(firing.state_file(each.job.name, "log")),
            "last": firing.last(each.job.name),
        }
        for each in table.jobs()
    ]
    if as_json:
        echo_json(rows)
        return
    for row in rows:
        last = row["last"] if isinstance(row["last"], dict) else {"outcome": "never ran"}
        row["last"] = ", ".join(filter(None, map(last.get, ("outcome", "at", "run", "reason"))))
        echo(str(row.pop("name")))
        echo(f"  {key + ':':<11}{value or 'none'}" for key, value in row.items())
    echo([] if rows else ['No jobs. Add one: ralph cron add "0 2 * * *" -- "GOAL"'])


@cron.command()
@click.argument("name")
def remove(name: str) -> None:
    """Take a job out of the crontab. Its runs and its log stay."""
    table.remove(name)
    firing.state_file(name, "json").unlink(missing_ok=True)
    echo(f"removed {name}")


@cron.command()
@click.argument("name")
def run(name: str) -> None:
    """Run a job now, in cron's bare environment, so that a missing PATH or login shows today."""
    job = table.find(name)
    os.chdir(Path.home())
    environment = table.bare_environment(job) | {firing.ECHO: "1"}
    os.execve("/bin/sh", ["sh", "-c", f"exec {job.command}"], environment)


@cron.command(hidden=True)
@click.argument("words", nargs=-1)
def fire(words: tuple[str, ...]) -> None:
    """What a crontab line calls. Cron mails whatever is printed, so success prints nothing."""
    job = Job.decode(list(words))
    log = firing.JobLog(job.name)
    try:
        with firing.firing(job):
            project, request = running.parse(job.arguments)
            name = request.name or f"{job.name}-{datetime.now():%Y%m%d-%H%M}"
            named = replace(request, name=name) if request.clean_slate else request
            firing.record(job.name, summary := conduct(project, named, log))
    except Busy as busy:
        log.say(str(busy))
        if not firing.is_running(job.name):  # it was the checkout that was busy
            firing.record(job.name, {"outcome": "skipped", "reason": str(busy).partition("\n")[0]})
        sys.exit(busy.exit_code)
    except (Refusal, StorageError, OSError) as error:
        log.keep(f"refused: {error}")
        firing.record(job.name, {"outcome": "refused", "reason": str(error).partition("\n")[0]})
        raise
    if summary["exit_code"]:
        echo(f"ralph cron job {job.name}: {summary['headline']}\nIts log: {log.path}")
    sys.exit(summary["exit_code"])


def _doubts(project: Project, request: Request, secrets: dict[str, str]) -> list[str]:
    """What would fail tonight. Where it surely would, the job is refused."""
    doubts = [
        f"{key} is set here, but cron will not have it. Put it in a file, and name that with "
        "--env-file."
        for key in _KEYS
        if key in os.environ and key not in secrets
    ]
    if request.base and "/" not in request.base:  # a remote's is fetched when the job fires
        linked.resolve_base(project.repo, request.base, lambda _: None)
    if request.base or request.resume:
        return doubts
    settings = config.load(project.directory, request.given)
    goal = inputs.read_goal(project, settings, request.goal).file
    is_usual = goal and request.clean_slate and "goal.promptFile" not in request.given
    committed = project.repo.tree_of(project.repo.head)
    if goal and is_usual and not trees.find(project.repo, committed, project.from_top(goal)):
        raise Refusal(
            f"{goal.name} is not committed, and a job starts from what is.",
            f"Commit it, or add: --prompt-file {goal.name}",
        )
    return doubts


def _path(project: Project, request: Request) -> str:
    """Those entries of this PATH that have a program the job may need. All would not fit."""
    settings = config.load(project.directory, request.given)
    commands = (
        *settings.verify,
        settings.metric,
        settings.agent_cmd,
        settings.setup,
        settings.notify,
    )
    programs = {*_TOOLS, *AGENT_NAMES, *re.findall(r"(?<![\w./-])[\w.-]+", " ".join(commands))}
    needed = {str(Path(found).parent) for found in filter(None, map(shutil.which, programs))}
    entries = dict.fromkeys(str(Path(entry)) for entry in os.get_exec_path())
    return os.pathsep.join(entry for entry in entries if entry in needed and entry.startswith("/"))
