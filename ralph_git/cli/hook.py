"""`ralph hook`, which only the plugin calls: a client's event in, and its answer out.

A session's end leaves little time, so the modules of a run are imported only where needed.
"""

import json
import os
import sys
from pathlib import Path

import click

from ralph_git.errors import RalphError, StorageError
from ralph_git.integrations.plugin import protocol, session
from ralph_git.integrations.plugin.protocol import Answer, HookInput
from ralph_git.text import sanitize


@click.command(hidden=True)
@click.option("--client-pid", type=int, default=os.getppid)
@click.option("--serve", type=click.Path(path_type=Path), help="Play the loop of this session.")
def hook(client_pid: int, serve: Path | None) -> None:
    """Answer the hook of Claude Code or Codex whose event is on standard input."""
    if serve:
        from ralph_git.cli.plugin_commands import serve_loop

        serve_loop(session.SessionFiles(serve))
        return
    event = protocol.read_input(sys.stdin.buffer.read())
    if event.hook_event_name == "SessionEnd":
        click.echo(sanitize(session.on_session_end(event)), nl=False)
        return
    if event.client == "claude":  # it may start its hooks through a wrapper
        client_pid = int(os.environ.get("CLAUDE_PID") or client_pid)
    is_stop = event.hook_event_name == "Stop"
    click.echo(json.dumps(session.on_stop(event) if is_stop else _on_prompt(event, client_pid)))


def _on_prompt(event: HookInput, client_pid: int) -> Answer:
    if not event.command[0]:
        return session.on_prompt(event)
    from ralph_git.cli.plugin_commands import answer_command

    ending = session.unseen_ending(event)
    try:
        os.chdir(event.cwd)
        return answer_command(event, client_pid, ending)
    except (RalphError, StorageError, OSError, click.UsageError) as error:
        return protocol.block(f"{ending}ralph: {error}")
