"""Watching one running session: its output, its usage, its timeouts and its commands."""

from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from ralph_git.agents.base import SessionResult
from ralph_git.agents.guard import REFUSAL, REFUSED_FILE, matching_pattern
from ralph_git.agents.prices import with_list_price
from ralph_git.agents.stream import Adapter, json_lines
from ralph_git.config.settings import Settings
from ralph_git.events import AgentOutput, EventBus
from ralph_git.model.session import Failure, Usage
from ralph_git.sandbox.process import Elapsed, Output, Tail
from ralph_git.sandbox.suspend import clock
from ralph_git.text import join_names, one_line, sanitize
from ralph_git.units import format_duration

_BYTES_PER_TOKEN = 4
_EXIT_TIMEOUT = 3.0  # seconds from a session's result until it is killed
_POLL_INTERVAL = 0.5  # seconds


class SessionMonitor:
    def __init__(
        self,
        adapter: Adapter,
        prompt: Path,
        settings: Settings,
        events: EventBus,
        should_stop: Callable[[Usage], Failure | None],
    ) -> None:
        self._adapter, self._settings, self._events = adapter, settings, events
        self._should_stop = should_stop
        self._prompt_bytes, self._output_bytes = prompt.stat().st_size, 0
        self._stderr = Tail(2000)
        self._dangerous: list[str] = []
        self._stopped_by: Failure | None = None
        self._last_poll = self._last_working = clock()

    def on_output(self, output: Output) -> None:
        adapter = self._adapter
        self._output_bytes += len(output.lines)
        if output.is_stderr:
            self._stderr.add(output.lines)
            adapter.read_stderr(output.lines.decode(errors="replace"))
            return
        adapter.retry_cause = None
        for text in filter(None, adapter.read(output.lines)):
            self._events.emit(AgentOutput(text))
        while adapter.pending_commands:
            self._flag_if_dangerous(adapter.pending_commands.pop(0))

    def should_stop(self, elapsed: Elapsed) -> bool:
        now = clock()
        if self._adapter.finished:
            return now - self._last_working > _EXIT_TIMEOUT
        if now - self._last_poll > _POLL_INTERVAL:
            self._adapter.poll()
            self._last_poll = now
        self._last_working = now
        usage = with_list_price(self._usage()) if self._settings.max_cost else self._usage()
        self._stopped_by = self._should_stop(usage) or self._timeout(elapsed)
        return self._stopped_by is not None

    def result(self, status: int) -> SessionResult:
        adapter = self._adapter
        adapter.poll()
        last_line = sanitize(str(self._stderr)).strip().rpartition("\n")[2]
        denied = self._denied_calls()
        failure = (
            self._stopped_by
            or adapter.failure
            or adapter.failure_at_exit(status, last_line)
            or self._all_denied(denied)
        )
        usage = with_list_price(self._usage())
        if failure and failure.kind in ("login", "limit") and usage.estimated:
            usage = Usage()  # no model was reached
        return SessionResult(adapter.message, usage, failure, tuple(self._dangerous), denied)

    def _denied_calls(self) -> tuple[str, ...]:
        """Return the calls that the agent's settings denied. Our guard's refusals are flagged."""
        log = self._adapter.options.scratch / REFUSED_FILE
        for refused in json_lines(log.read_bytes() if log.is_file() else b""):
            self._flag_if_dangerous(str(refused.get("command")))
        log.unlink(missing_ok=True)
        denials = (one_line(denial) for denial in self._adapter.denials if REFUSAL not in denial)
        return tuple(denial for denial in denials if denial not in self._dangerous)

    def _all_denied(self, denied: tuple[str, ...]) -> Failure | None:
        if not denied or len(denied) < self._adapter.tool_calls:
            return None
        message = one_line(self._adapter.message)
        return Failure("denied", f"every tool call was denied: {join_names(denied, 3)}. {message}")

    def _flag_if_dangerous(self, command: str) -> None:
        line, patterns = one_line(command), self._settings.dangerous_commands
        if line not in self._dangerous and matching_pattern(command, patterns):
            self._dangerous.append(line)

    def _usage(self) -> Usage:
        if self._adapter.usage is not None:
            return structs.replace(self._adapter.usage, model=self._adapter.model)
        return Usage(
            input=self._prompt_bytes // _BYTES_PER_TOKEN,
            output=self._output_bytes // _BYTES_PER_TOKEN,
            price="unknown",
            estimated=True,
        )

    def _timeout(self, elapsed: Elapsed) -> Failure | None:
        round_timeout, idle_timeout = self._settings.round_timeout, self._settings.idle_timeout
        if elapsed.running > round_timeout:
            message = f"still running after {format_duration(round_timeout)} (--round-timeout)"
        elif elapsed.silent > idle_timeout:
            message = f"silent for {format_duration(idle_timeout)} (--idle-timeout)"
        else:
            return None
        cause = self._adapter.retry_cause
        return cause if cause and cause.kind == "limit" else Failure("timeout", message)
