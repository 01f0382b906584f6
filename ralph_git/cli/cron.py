"""`ralph cron`: adding, listing, removing and running scheduled jobs."""

import os
import re
import shlex
import shutil
import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import structs

from ralph_git import api
from ralph_git.agents.claude import Claude
from ralph_git.agents.registry import ADAPTERS, choose_agent
from ralph_git.cli.common import echo, echo_json, json_option
from ralph_git.cli.run import parse_task, run_on_console
from ralph_git.config.load import load_settings
from ralph_git.config.settings import AGENT_NAMES
from ralph_git.errors import BusyError, RalphError, StorageError
from ralph_git.events import EventBus
from ralph_git.git import trees
from ralph_git.integrations import cron_job, cron_line, crontab
from ralph_git.integrations.cron_job import JobLog
from ralph_git.integrations.cron_line import CronJob, CronLine
from ralph_git.model.task import Task
from ralph_git.report.summary import RunSummary
from ralph_git.runner import inputs
from ralph_git.runner.checkout import resolve_base, uncommitted_goal_error, valid_or_new_name
from ralph_git.runner.project import Project, open_project
from ralph_git.sandbox.credentials import GITHUB_TOKENS
from ralph_git.text import one_line

_TOOLS = ("git", "git-lfs", "gh", "bwrap", "node", "npm", "python3", "pytest", "uv", "cargo", "go")
_KEY_VARIABLES = [name for adapter in ADAPTERS.values() for name in adapter.key_variables]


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
    # Check the schedule first: if it was not quoted, its parts look like options.
    cron_line.build_line(schedule, CronJob("", "", "", "", ()))
    has_checkout_option = in_place or {"--worktree", "--resume", "--clean-slate"} & set(options)
    options = options if has_checkout_option else ("--clean-slate", *options)
    task = parse_task(options)
    project = open_project(Path(task.directory))
    name = name or re.sub(r"\W+", "-", project.directory.name).strip("-") or "ralph"
    valid_or_new_name(name)
    secrets = cron_job.read_env_file(env_file) if env_file else {}
    warnings = _warnings(project, task, secrets)
    file = str(env_file.absolute()) if env_file else ""
    job = CronJob(name, str(Path.cwd()), _job_path(project, task), file, options)
    new = cron_line.build_line(schedule, job)
    for warning in warnings:
        click.echo(f"warning: {warning}", err=True)
    if only_print:
        click.echo(new.text)
        return
    crontab.add(new)
    echo(f"added {name}: {new.schedule}")
    times = _next_times(new)
    if times:
        echo(f"Its next times: {', '.join(times)}")
    echo(f"Try it now, in cron's bare environment: ralph cron run {name}")


@cron.command(name="list")
@json_option
def list_jobs(as_json: bool) -> None:
    """List the jobs, with their next times and last outcome."""
    rows = [_row(line) for line in crontab.jobs()]
    if as_json:
        echo_json(rows)
        return
    for row in rows:
        row["then"] = ", ".join(row["then"])
        row["last"] = _describe_last(row["last"])
        echo(row.pop("name"))
        echo(f"  {key + ':':<11}{value or 'none'}" for key, value in row.items())
    if not rows:
        echo('No jobs. Add one: ralph cron add "0 2 * * *" -- "GOAL"')


@cron.command()
@click.argument("name")
def remove(name: str) -> None:
    """Take a job out of the crontab. Its runs and its log stay."""
    crontab.remove(name)
    cron_job.state_file(name, "json").unlink(missing_ok=True)
    echo(f"removed {name}")
    if cron_job.is_running(name):
        echo("Its present run goes on. To end it, in the job's directory: ralph stop")


@cron.command()
@click.argument("name")
def run(name: str) -> None:
    """Run a job now, in cron's bare environment, so that a missing PATH or login shows today."""
    line = crontab.find(name)
    os.chdir(Path.home())
    environment = crontab.bare_environment(line) | {cron_job.ECHO: "1"}
    os.execve("/bin/sh", ["sh", "-c", f"exec {line.command}"], environment)


@cron.command(hidden=True)
@click.argument("words", nargs=-1)
def fire(words: tuple[str, ...]) -> None:
    """Run a job from its crontab line. Cron mails any output, so success prints nothing."""
    job = CronJob.decode(list(words))
    log = JobLog(job.name)
    try:
        with cron_job.lock_job(job):
            summary = _run_job(job, log)
            fields = msgspec.to_builtins(summary)
            cron_job.record_outcome(job.name, fields | {"failures": log.failures})
    except BusyError as busy:
        log.say(str(busy))
        if not cron_job.is_running(job.name):  # it was the checkout that was busy
            cron_job.record_outcome(job.name, {"outcome": "skipped", "reason": busy.first_line})
        sys.exit(busy.exit_code)
    except (RalphError, StorageError, OSError) as error:
        log.append(f"refused: {error}")
        reason = str(error).partition("\n")[0]
        cron_job.record_outcome(job.name, {"outcome": "refused", "reason": reason})
        raise
    if summary.exit_code or log.failures:
        headline = f"ralph cron job {job.name}: {summary.headline}"
        echo([headline, *log.failures, f"Its log: {log.path}"])
    sys.exit(summary.exit_code)


def _row(line: CronLine) -> dict[str, Any]:
    job, times = line.job, _next_times(line)
    return {
        "name": job.name,
        "schedule": line.schedule,
        "next": times[0] if times else None,
        "then": times[1:],
        "directory": job.directory,
        "command": shlex.join(["ralph", "run", *job.arguments]),
        "log": str(cron_job.state_file(job.name, "log")),
        "last": cron_job.last_outcome(job.name),
    }


def _next_times(line: CronLine) -> list[str]:
    return [f"{moment:%Y-%m-%d %H:%M}" for moment in line.next_times()]


def _describe_last(last: dict[str, Any] | None) -> str:
    if not last:
        return "never ran"
    outcome = last["outcome"]
    if outcome == "done" and not last.get("run"):
        outcome = "nothing to do"
    elif outcome == "blocked" and (last.get("gate") == "approval" or not last.get("run")):
        outcome = "to approve"
    details = [*map(last.get, ("at", "run", "reason", "pull_request"))]
    details += (one_line(text, 100) for text in last.get("failures", ()))
    return ", ".join(filter(None, (outcome, *details)))


def _run_job(job: CronJob, log: JobLog) -> RunSummary:
    os.chdir(job.directory)
    os.environ.update(cron_job.job_environment(job))
    task = parse_task(job.arguments)
    if task.clean_slate and not task.name:
        task = structs.replace(task, name=f"{job.name}-{datetime.now():%Y%m%d-%H%M}")
    return run_on_console(partial(api.run_task, task), log)


def _warnings(project: Project, task: Task, secrets: dict[str, str]) -> list[str]:
    """Return warnings about the job, and refuse one that would certainly fail."""
    settings = load_settings(project.directory, task.overrides)
    warnings = [
        f"{key} is set here, but cron will not have it. Put it in a file, and name that with "
        "--env-file."
        for key in (*_KEY_VARIABLES, *(GITHUB_TOKENS if task.issue_number or settings.pr else ()))
        if key in os.environ and key not in secrets
    ]
    try:
        choose_agent(settings, project.directory)
    except RalphError as error:
        warnings.append(f"{error.message} {error.hint}")
    if task.base and "/" not in task.base:  # a remote's is fetched when the job fires
        resolve_base(project.repo, task.base, EventBus())
    if task.base or task.resume or task.issue_number:
        return warnings
    has_key = any(key in secrets for key in Claude.key_variables)
    if sys.platform == "darwin" and settings.agent in ("", "claude") and not has_key:
        warnings.append(
            "on macOS, cron cannot read Claude Code's login in the Keychain. Run `claude "
            "setup-token`, and put the token into an --env-file as CLAUDE_CODE_OAUTH_TOKEN."
        )
    goal = inputs.read_goal(project, settings, task.goal).file
    if goal and task.clean_slate and "goal.promptFile" not in task.overrides:
        committed = project.repo.tree_of(project.repo.head)
        if not trees.find(project.repo, committed, project.repo_path(goal)):
            raise uncommitted_goal_error(goal.name)
    return warnings


def _job_path(project: Project, task: Task) -> str:
    """Return the PATH entries that the job may need. The whole PATH would not fit in a line."""
    settings = load_settings(project.directory, task.overrides)
    commands = (*settings.verify, settings.metric, settings.agent_cmd)
    commands += (settings.setup, *settings.service, settings.notify)
    programs = {*_TOOLS, *AGENT_NAMES, *re.findall(r"(?<![\w./-])[\w.-]+", " ".join(commands))}
    needed = {str(Path(found).parent) for found in filter(None, map(shutil.which, programs))}
    entries = dict.fromkeys(str(Path(entry)) for entry in os.get_exec_path())
    kept = (entry for entry in entries if entry in needed and entry.startswith("/"))
    # fnm's entry is a link that lasts only as long as this login.
    return os.pathsep.join(os.path.realpath(e) if "fnm_multishells" in e else e for e in kept)
