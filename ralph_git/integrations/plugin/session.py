"""/ralph:loop, as the hooks see it.

The loop is an ordinary run in a process of its own. A hook sends it the agent's final message, and
waits for the next prompt. The session's directory exists until the user knows how the run ended.
"""

import os
import shutil
import socket
import time
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import msgspec

from ralph_git.errors import RalphError
from ralph_git.git.locks import is_locked, lock
from ralph_git.integrations.plugin import protocol
from ralph_git.integrations.plugin.process import start_detached
from ralph_git.integrations.plugin.protocol import Answer, HookInput
from ralph_git.model.task import Task

_MAX_AGE = 30 * 86400  # seconds, for the directory of a session that never came back
_EXIT_TIMEOUT = 0.5  # seconds; Claude Code gives the hook 1.5 when a session ends
_RESUME = "To go on: /ralph:loop --resume, or in a terminal: ralph run --resume"
_AT_WORK = "[ralph] the loop is at work, so this turn is part of its round. `ralph stop` ends it."
_KILLED = "interrupted: the loop's process was killed"


class LoopRequest(msgspec.Struct, frozen=True):
    task: Task
    client_pid: int
    transcript: str


class HookCall(msgspec.Struct, frozen=True):
    event: str
    message: str = ""


class LoopResult(msgspec.Struct, frozen=True):
    is_done: bool
    headline: str
    is_resumable: bool = False


@dataclass(frozen=True)
class SessionFiles:
    directory: Path

    @property
    def log(self) -> Path:
        """The run's console output that the user has not seen. It is locked while the run works."""
        return self.directory / "log"

    @property
    def request(self) -> Path:
        """What the loop is to do. It is deleted once the run has started."""
        return self.directory / "request.json"

    @property
    def result(self) -> Path:
        return self.directory / "result.json"


def files_of(session_id: str) -> SessionFiles:
    name = quote(session_id, safe="").strip(".") or "unnamed"
    return SessionFiles(Path.home() / ".local/state/ralph-git/sessions" / name)  # as in plugin/


def start_loop(hook: HookInput, request: LoopRequest, notes: str) -> Answer:
    files = files_of(hook.session_id)
    if has_loop(hook):
        raise RalphError(
            "a loop is at work in this session.",
            "Any prompt continues it, and /ralph:stop ends it.",
        )
    _remove_old_sessions(files)
    files.directory.mkdir(mode=0o700, parents=True)
    files.request.write_bytes(msgspec.json.encode(request))
    with socket.socket(socket.AF_UNIX) as listener:
        with chdir(files.directory):  # a socket's path may have only about 100 bytes
            listener.bind("socket")
        listener.listen()
        arguments = ["hook", "--serve", str(files.directory)]
        start_detached(arguments, Path(hook.cwd), files.log, stdin=listener.fileno())
    if prompt := _call(files, HookCall(hook.hook_event_name)):
        files.request.unlink()
        return protocol.tell_both(notes + _take_output(files), f"A message from ralph:\n\n{prompt}")
    return protocol.block(notes + _take_ending(files)[0])


def has_loop(hook: HookInput) -> bool:
    return is_locked(files_of(hook.session_id).log)


def unseen_ending(hook: HookInput) -> str:
    """Return how the session's loop has ended, if the user does not know that yet."""
    files = files_of(hook.session_id)
    return _take_ending(files)[0] if files.log.exists() and not has_loop(hook) else ""


def on_prompt(hook: HookInput) -> Answer:
    """Answer a prompt that is no command of the plugin."""
    if ending := unseen_ending(hook):
        return protocol.tell_both(ending, f"ralph's loop is over:\n{ending}")
    return protocol.tell_user(_AT_WORK) if has_loop(hook) else {}


def on_stop(hook: HookInput) -> Answer:
    files = files_of(hook.session_id)
    if not files.log.exists() or hook.waits_for_subagent:
        return {}
    if prompt := _call(files, HookCall("Stop", hook.last_assistant_message or "")):
        return protocol.tell_user(_take_output(files)) | protocol.send_back(hook.client, prompt)
    text, result = _take_ending(files)
    if result.is_done:
        return protocol.tell_user(text)
    # Without a terminal, a client shows only the agent's last message, which may say done.
    return protocol.tell_user(text) | protocol.send_back(
        hook.client,
        f"ralph's run has ended, and it is not done ({result.headline}). Tell the user that, and "
        "that `ralph status` has the rest. Do nothing else.",
    )


def on_session_end(hook: HookInput) -> str:
    """End the loop, and return what the user does not know yet."""
    files = files_of(hook.session_id)
    if not files.log.exists():
        return ""
    _call(files, HookCall("SessionEnd"), _EXIT_TIMEOUT)
    if is_locked(files.log):
        return f"ralph: the session ended before the loop, so the run is not done. {_RESUME}"
    return _take_ending(files)[0]


def _call(files: SessionFiles, call: HookCall, timeout: float | None = None) -> str:
    """Return the next prompt, or nothing if the loop has ended."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        with chdir(files.directory):
            connection.connect("socket")
        connection.sendall(msgspec.json.encode(call) + b"\n")
        connection.settimeout(timeout)
        return connection.makefile("rb").read().decode()
    return ""


def _take_output(files: SessionFiles) -> str:
    text = files.log.read_text(encoding="utf-8", errors="replace")
    os.truncate(files.log, 0)
    return text


def _take_ending(files: SessionFiles) -> tuple[str, LoopResult]:
    with lock(files.log):
        text = _take_output(files)
    if files.result.exists():
        result = msgspec.json.decode(files.result.read_bytes(), type=LoopResult)
        if result.is_resumable:
            text += "[ralph] to resume in a session, type /ralph:loop in place of `ralph run`\n"
    else:
        advice = "Give the command again." if files.request.exists() else _RESUME
        result, text = LoopResult(False, _KILLED), f"{text}[ralph] not done, {_KILLED}. {advice}\n"
    shutil.rmtree(files.directory)
    return text, result


def _remove_old_sessions(own: SessionFiles) -> None:
    for directory in own.directory.parent.glob("*"):
        with suppress(OSError):  # another session may be doing the same
            is_old = (
                directory == own.directory or directory.stat().st_mtime < time.time() - _MAX_AGE
            )
            if is_old and not is_locked(SessionFiles(directory).log):
                shutil.rmtree(directory)
