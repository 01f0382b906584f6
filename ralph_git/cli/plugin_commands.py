"""/ralph:loop, /ralph:run, /ralph:status and /ralph:stop, on the commands of the same meaning."""

import io
import shutil
import socket
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import msgspec

from ralph_git import api
from ralph_git.cli import status
from ralph_git.cli.common import current_repo
from ralph_git.cli.plugin_arguments import how_it_was_read, split_goal
from ralph_git.cli.run import parse_task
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


def answer_command(event: HookInput, client_pid: int, notes: str) -> Answer:
    """Carry out the command in a prompt. `notes` are shown before its output."""
    name, text = event.command
    if name in ("status", "stop"):
        output = _status_or_stop(name, text)
        # A turn would end the round. In Codex, a block would end the turn that is at work.
        if name == "status" and event.client == "claude" and session.has_loop(event):
            return protocol.block(output)
    else:
        goal, options = split_goal(text)
        notes += "".join(f"[ralph] {line}\n" for line in how_it_was_read(goal, options))
        # The space keeps a goal that starts with "-" from being read as an option.
        arguments = [f" {goal}", *options] if goal else options
        arguments = _default_agent(event.client, arguments) + arguments
        if name == "loop":
            task = msgspec.structs.replace(parse_task(arguments), client=event.client)
            request = LoopRequest(task, client_pid, event.transcript_path or "")
            return session.start_loop(event, request, notes)
        output = background.start_run(current_repo(), ["--worktree", *arguments])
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
            is_done = summary.outcome == "done"
            result = LoopResult(is_done, summary.headline, bool(summary.run) and not is_done)
        except RalphError as error:
            console.write(f"ralph: {error}")
            result = LoopResult(False, error.first_line)
    files.result.write_bytes(msgspec.json.encode(result))


def _default_agent(client: str, arguments: list[str]) -> list[str]:
    """Return the option that makes the client the agent, unless the user has chosen one."""
    task = parse_task(arguments)
    settings = load_settings(Path(task.directory), task.overrides)
    is_chosen = settings.agent or settings.agent_cmd or task.resume
    return [] if is_chosen or not shutil.which(client) else ["--agent", client]


def _status_or_stop(name: str, text: str) -> str:
    starts = list(background.failed_starts(current_repo()))
    output = io.StringIO()
    try:
        with redirect_stdout(output):
            getattr(status, name).main(text.split(), f"/ralph:{name}", standalone_mode=False)
    except RalphError:
        if not starts:
            raise
    return "\n\n".join([*starts, output.getvalue()])
