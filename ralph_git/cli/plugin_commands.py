"""/ralph:loop, /ralph:run, /ralph:status and /ralph:stop, on the commands of the same meaning."""

import io
import re
import shlex
import shutil
import socket
import sys
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path

import click
import msgspec

from ralph_git import api
from ralph_git.cli import status
from ralph_git.cli.common import current_repo
from ralph_git.cli.run import parse_task, run
from ralph_git.config.load import load_settings
from ralph_git.errors import RalphError
from ralph_git.events import Event
from ralph_git.integrations.plugin import background, protocol, session
from ralph_git.integrations.plugin.protocol import Answer, HookInput
from ralph_git.integrations.plugin.session import LoopRequest, LoopResult, SessionFiles
from ralph_git.integrations.plugin.session_agent import (
    HookServer,
    SessionAgent,
    stop_before_client_does,
)
from ralph_git.interrupts import cancel_on_signals
from ralph_git.report.console import Console

_FLAGS = {flag for param in run.params for flag in (*param.opts, *param.secondary_opts)}
_OPTION = re.compile(r"(?<=\s)(?<!\ba )(?<!\ban )(?<!\bthe )--?[a-z][\w-]*")  # not "a --name flag"
_MAX_OPTIONS = 100


def answer_command(event: HookInput, client_pid: int, notes: str) -> Answer:
    """Carry out the command in a prompt. `notes` are shown before its output."""
    name, text = event.command
    if name in ("status", "stop"):
        output = _status_or_stop(name, text)
    else:
        goal, options = split_goal(text)
        options = [*_default_agent(event.client, [*goal, *options]), *options]
        notes += "".join(_options_in_goal(*goal))
        if name == "loop":
            task = msgspec.structs.replace(parse_task([*goal, *options]), client=event.client)
            request = LoopRequest(task, client_pid, event.transcript_path or "")
            return session.start_loop(event, request, notes)
        output = background.start_run(current_repo(), [*goal, "--worktree", *options])
    return protocol.tell_both(notes + output, f"A message from ralph:\n\n{notes}{output}")


def serve_loop(files: SessionFiles) -> None:
    """Play the run of a /ralph:loop. Standard input is the socket on which its hooks call."""
    request, console = msgspec.json.decode(files.request.read_bytes(), type=LoopRequest), Console()

    def on_event(event: Event) -> None:
        console(event)
        stop_before_client_does(request.task.client, cancel, event)

    with cancel_on_signals() as cancel:
        server = HookServer(socket.socket(fileno=sys.stdin.fileno()), request, cancel)
        try:
            summary = api.run_task(
                request.task,
                on_event=on_event,
                cancel=cancel,
                wrap_agent=partial(SessionAgent, server),
            )
            result = LoopResult(summary.outcome == "done", summary.headline)
        except RalphError as error:
            console.write(f"ralph: {error}")
            result = LoopResult(False, error.first_line)
    files.result.write_bytes(msgspec.json.encode(result))


def split_goal(text: str) -> tuple[list[str], list[str]]:
    """Return the goal, if there is one, and the options. The goal needs no quotes."""
    if not text or re.match("--?[a-z]", text):
        return _split_after_options(text)
    with suppress(ValueError):
        if text[0] in "\"'" and _plain_words(words := shlex.split(text)) == words[:1]:
            return words[:1], words[1:]
    starts = [found.start() for found in _OPTION.finditer(text) if found[0] in _FLAGS]
    for start in starts[-_MAX_OPTIONS:]:
        with suppress(ValueError):
            if _plain_words(words := shlex.split(text[start:])) == []:
                return [text[:start].strip()], words
    return [text], []


def _split_after_options(text: str) -> tuple[list[str], list[str]]:
    with suppress(ValueError):
        if not (plain := _plain_words(words := shlex.split(text))):
            return [], words
        if words[-len(plain) :] == plain:
            return [" ".join(plain)], words[: -len(plain)]
    raise RalphError("the goal cannot be told from the options.", "Put the goal first.")


def _plain_words(words: list[str]) -> list[str] | None:
    """Return the words that belong to no option of `ralph run`, or None if an option is wrong."""
    with suppress(click.UsageError):
        context = run.make_context("", list(words), allow_extra_args=True, help_option_names=[])
        goal = context.params["goal"]
        return [] if goal is None else [goal, *context.args]
    return None


def _options_in_goal(goal: str = "") -> list[str]:
    flag = next((word for word in goal.split() if word[:1] == "-" and word in _FLAGS), "")
    return [f"[ralph] {flag} is read as part of the goal, and not as an option\n"] * bool(flag)


def _default_agent(client: str, arguments: list[str]) -> list[str]:
    """Return the option that makes the client the agent, unless the user has chosen one."""
    task = parse_task(arguments)
    settings = load_settings(Path(task.directory), task.overrides)
    is_chosen = settings.agent or settings.agent_cmd or task.resume
    return [] if is_chosen or not shutil.which(client) else ["--agent", client]


def _status_or_stop(name: str, text: str) -> str:
    starts = list(background.unrecorded_starts(current_repo(), stop=name == "stop" and not text))
    output = io.StringIO()
    try:
        with redirect_stdout(output):
            getattr(status, name).main(text.split(), f"/ralph:{name}", standalone_mode=False)
    except RalphError:
        if not starts:
            raise
    return "\n\n".join([*starts, output.getvalue()])
