"""The `ralph` command. Each subcommand is imported only when it is used, so --help is instant."""

import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ralph_git.errors import RalphError, StorageError, is_disk_full

# By heading: each command's module, and its line in --help.
COMMANDS = {
    "Start here": {
        "demo": ("demo", "Watch a scripted agent fix a small project. Needs no key."),
        "run": ("run", "Work on a goal, round after round, until it is done."),
        "status": ("status", "Where a run stands, and what to do next."),
        "approve": ("check", "Accept the test changes that a finished run shows you."),
        "apply": ("apply", "Merge a worktree run into this branch."),
    },
    "Set up": {
        "init": ("init", "Create PROMPT.md, PRD.md and ralph.config.json."),
        "plan": ("plan", "Have an agent turn a goal into a plan of tasks."),
        "cron": ("cron", "Schedule runs, such as one each night."),
        "doctor": ("doctor", "Check git, the agents, the sandbox and the config."),
        "completion": ("completion", "Print the script for shell completion."),
    },
    "Watch and steer": {
        "logs": ("status", "A run's console output; -f follows it."),
        "stop": ("status", "End a run after this round, or --now."),
        "tasks": ("tasks", "Show the plan, or add or skip a task."),
        "feedback": ("feedback", "Tell the agent something, before or during a run."),
        "decisions": ("feedback", "What the next round will be told."),
    },
    "Read": {
        "report": ("report", "What happened, what it cost and what to do: Markdown or HTML."),
        "log": ("log", "A run's rounds and decisions."),
        "show": ("log", "One round: prompt, decision, check output and diff."),
        "diff": ("log", "What a run, a round or a span of rounds changed."),
        "why": ("log", "The round and the decision behind a line."),
        "runs": ("status", "All runs in this repository."),
        "checkpoints": ("log", "A run's checkpoints."),
        "lessons": ("feedback", "A run's constraints and ruled-out paths, for another run."),
    },
    "Check, undo and share": {
        "check": ("check", "Run the gate on this branch, and with --review a review."),
        "rollback": ("rollback", "Go back to a checkpoint or round, or undo that."),
        "revert": ("rollback", "Undo one round and keep the later ones."),
        "pr": ("apply", "Push a run, and open or update its pull request on GitHub."),
        "squash": ("apply", "A run as one commit on a new branch."),
        "push": ("apply", "Send notes, checkpoints and journals to a remote."),
        "fetch": ("apply", "Get notes, checkpoints and journals from a remote."),
        "clean": ("clean", "Remove old runs' worktrees, archives, tags and saved refs."),
    },
    "Learn from past runs": {
        "evolve": ("evolve", "Improve the round's instructions, and test the result."),
        "skills": ("evolve", "Distil, list and measure skills."),
    },
}
COMMANDS_BY_NAME = {name: entry for group in COMMANDS.values() for name, entry in group.items()}
ALL_COMMANDS = COMMANDS_BY_NAME | {"hook": ("hook", "")}  # only the plugin calls that


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS_BY_NAME)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in ALL_COMMANDS:
            return None
        module, line = ALL_COMMANDS[cmd_name]
        command: click.Command = getattr(importlib.import_module(f"{__name__}.{module}"), cmd_name)
        command.short_help = line
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in ALL_COMMANDS and not ctx.resilient_parsing:
            near = nearest_command(args[0])
            hint = f"Did you mean {near}?" if near else 'To start a run: ralph run "GOAL"'
            ctx.fail(f"No such command {args[0]!r}. {hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{name:<11}", line) for name, (_, line) in commands.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="ralph-git")
def ralph() -> None:
    """Run a coding agent on one goal, a fresh session and a commit each round, until your checks
    say that it is done.

    \b
    Examples:
      ralph demo
      ralph run "Make the failing tests pass" --verify "pytest -q"
    """


def nearest_command(word: str) -> str:
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, COMMANDS_BY_NAME, 1, 0.75)), "")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and turn errors into messages and exit codes."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        ralph(arguments, prog_name="ralph", max_content_width=100)
    except RalphError as error:
        _fail(str(error), error.exit_code)
    except UnicodeEncodeError:
        if (encoding := sys.getfilesystemencoding()) == "utf-8":
            _fail_on_bug()
        cause = (
            f"a command or a path has a character that the locale's encoding, {encoding}, lacks."
        )
        _fail(f"{cause}\nRun it again with PYTHONUTF8=1.", RalphError.exit_code)
    except Exception as error:
        if not isinstance(error, StorageError | OSError) and not _is_from_pygit2(error):
            _fail_on_bug()
        if _is_current_directory_gone():  # as after a rollback that removed it
            _fail("the current directory is gone.\nGo to your project with cd.", os.EX_IOERR)
        fix = "Make room on the disk" if is_disk_full(error) else "Fix that"
        hint = f"Nothing that was recorded is lost. {fix}, and run the same command again."
        _fail(f"{error}\n{hint}", os.EX_IOERR)


def _is_current_directory_gone() -> bool:
    try:
        os.getcwd()  # noqa: PTH109
    except FileNotFoundError:
        return True
    return False


def _is_from_pygit2(error: Exception) -> bool:
    return type(error).__module__.endswith("pygit2")


def _fail_on_bug() -> NoReturn:
    """Exit with 70. Python's own exit status, 1, would read as the round cap."""
    import traceback

    _fail(
        f"{traceback.format_exc()}\nThis is a bug in ralph-git. Please report it.", os.EX_SOFTWARE
    )


def _fail(message: str, code: int) -> NoReturn:
    from contextlib import suppress

    from ralph_git.text import sanitize

    with suppress(OSError):
        click.echo(f"ralph: {sanitize(message)}", err=True)
    sys.exit(code)
