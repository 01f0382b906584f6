"""/ralph:loop, as the run sees it: an Agent whose rounds are the turns of the client's session."""

import select
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue

import msgspec
import psutil

from ralph_git.agents.base import Agent, SessionRequest, SessionResult, StopCondition
from ralph_git.events import Event, RoundEnded
from ralph_git.integrations.plugin import protocol
from ralph_git.integrations.plugin.session import HookCall, LoopRequest
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.text import head_and_tail, plural
from ralph_git.units import format_duration
from ralph_git.workspace.workspace import Workspace

_POLL_INTERVAL = 0.05  # seconds
_UNKNOWN_USAGE = Usage(price="unknown", is_lower_bound=True)  # hooks get no counts


class HookServer:
    """Takes the hooks' calls, and cancels the run if the client goes on without an answer."""

    def __init__(self, listener: socket.socket, request: LoopRequest, cancel: CancelToken) -> None:
        self._listener, self._request, self._cancel = listener, request, cancel
        self._calls: SimpleQueue[HookCall] = SimpleQueue()
        self._prompts: SimpleQueue[bytes] = SimpleQueue()
        self._open: list[socket.socket] = []  # their hooks wait until this process exits
        self._last_answer = time.time()
        threading.Thread(target=self._serve, daemon=True).start()

    def answer(self, prompt: str) -> None:
        self._last_answer = time.time()
        self._prompts.put(prompt.encode(errors="replace"))

    def next_message(self) -> str | None:
        """Return the agent's final message, or None if it has not stopped yet."""
        with suppress(Empty):
            if (call := self._calls.get(timeout=_POLL_INTERVAL)).event == "Stop":
                return call.message
        return None

    def end_if_idle(self, seconds: float) -> None:
        """A forgotten loop would hold the checkout, and later commit all that a person did."""
        active = self._last_answer
        with suppress(OSError):
            active = max(active, Path(self._request.transcript or "-").stat().st_mtime)
        if time.time() - active > seconds:
            self._end(f"the session was idle for {format_duration(seconds)} (--round-timeout)")

    def _serve(self) -> None:
        with suppress(psutil.Error):
            client, waiting = psutil.Process(self._request.client_pid), None
            while client.is_running() and client.status() != psutil.STATUS_ZOMBIE:
                waiting = self._attend(waiting) if waiting else self._accept()
        self._end("the client has exited")

    def _accept(self) -> socket.socket | None:
        if not select.select([self._listener], [], [], _POLL_INTERVAL)[0]:
            return None
        self._open.append(connection := self._listener.accept()[0])
        with suppress(OSError, msgspec.DecodeError), connection.makefile("rb") as stream:
            self._calls.put(call := msgspec.json.decode(stream.readline(), type=HookCall))
            if call.event == "SessionEnd":
                self._end("the session has ended")
        return connection

    def _attend(self, hook: socket.socket) -> socket.socket | None:
        """Send a waiting hook its prompt. Return the hook if it still waits."""
        if select.select([hook], [], [], _POLL_INTERVAL)[0]:  # it sends no more, so it has gone
            self._end("the client ended its hook before the gate had answered")
        elif self._prompts.empty():
            return hook
        else:
            with suppress(OSError):
                hook.sendall(self._prompts.get())
        hook.close()
        return None

    def _end(self, cause: str) -> None:
        self._cancel.cause = self._cancel.cause or cause
        self._cancel.cancel_now()


@dataclass(frozen=True)
class SessionAgent:
    server: HookServer
    run_at_start: Run
    other_agent: Agent  # a planner and a review get sessions of their own
    max_system_bytes: int = 0

    def run(
        self, request: SessionRequest, workspace: Workspace, should_stop: StopCondition
    ) -> SessionResult:
        if request.role != "round":
            return self.other_agent.run(request, workspace, should_stop)
        self.server.answer(_prompt_for_hook(request.prompt))
        result = SessionResult(
            usage=_UNKNOWN_USAGE, agents=(self.run_at_start.latest_start.client,)
        )
        while (message := self.server.next_message()) is None:
            self.server.end_if_idle(self.run_at_start.settings.round_timeout)
            if failure := should_stop(Usage()):
                return result._replace(failure=failure)
        request.log.write_bytes(message.encode(errors="replace"))
        return result._replace(message=message)


def stop_before_client_does(client: str, cancel: CancelToken, event: Event) -> None:
    """End the run while the client still honours a block, so that the user can be told."""
    if not (isinstance(event, RoundEnded) and (limit := protocol.max_stops_without_work(client))):
        return
    count = max(limit - 1, 1)
    latest = event.run.rounds[event.run.rounds_at_last_start :][-count:]
    if len(latest) == count and not any(round.changed for round in latest):
        cancel.cause = f"{plural(count, 'round')} changed nothing, and the client may allow no more"
        cancel.cancel_after_round()


def _prompt_for_hook(file: Path) -> str:
    text, room = file.read_text(encoding="utf-8"), protocol.MAX_TEXT - len(str(file)) - 200
    if len(text) <= room:
        return text
    return f"First read all of this message, in {file}\n\n{head_and_tail(text, room)}"
