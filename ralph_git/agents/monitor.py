"""Watching one session: passing its output on, and deciding when it is over or must be ended."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph_git.agents.adapter import Adapter, is_report
from ralph_git.agents.base import SessionResult
from ralph_git.agents.dangerous import DangerousCommands
from ralph_git.agents.prices import with_list_price
from ralph_git.config.settings import Settings
from ralph_git.events import AgentOutput, EventBus
from ralph_git.model.session import FATAL, Failure, Usage
from ralph_git.sandbox.process import Elapsed, Output, Tail
from ralph_git.sandbox.suspend import clock
from ralph_git.text import join_names, one_line, sanitize
from ralph_git.units import format_duration

_BYTES_PER_TOKEN = 4
_POLL_INTERVAL = 0.25  # seconds
_TOOL_CALL_TIMEOUT = 1.0  # seconds
_EXIT_TIMEOUT = 5.0  # seconds from a session's last result until it is killed
_BACKGROUND_TIMEOUT = 30.0  # the same after a report, while a command such as a server runs


class SessionLimits(NamedTuple):
    should_stop: Callable[[Usage], Failure | None]
    max_retry_seconds: float  # for which the CLI may retry a request by itself


class SessionMonitor:
    def __init__(
        self,
        adapter: Adapter,
        prompt: Path,
        settings: Settings,
        events: EventBus,
        limits: SessionLimits,
    ) -> None:
        self._adapter, self._settings, self._events = adapter, settings, events
        self._limits, self._dangerous = limits, DangerousCommands(adapter)
        self._prompt_bytes, self._output_bytes = prompt.stat().st_size, 0
        self._stderr = Tail(20_000)
        self._stopped_by: Failure | None = None
        self._last_poll = self._last_working = clock()
        self._last_request = -math.inf  # when a poll last found one
        self._passing_request = math.inf  # when it found the one that passed the budget

    @property
    def stderr(self) -> str:
        return sanitize(str(self._stderr)).strip()

    def on_output(self, output: Output) -> None:
        self._output_bytes += len(output.lines)
        if output.is_stderr:
            self._stderr.add(output.lines)
            self._adapter.read_stderr(output.lines.decode(errors="replace"))
            return
        texts = self._adapter.read(output.lines)
        held_back = {f"$ {command}" for command in self._dangerous.check_pending()}
        for text in texts:
            if text and text not in held_back:  # those are shown once they have been refused
                self._events.emit(AgentOutput(text))

    def should_stop(self, elapsed: Elapsed) -> bool:
        adapter, now = self._adapter, clock()
        if now - self._last_poll > _POLL_INTERVAL:
            self._poll()
        if adapter.finished and not adapter.background:
            return now - self._last_working > _EXIT_TIMEOUT
        self._last_working = now
        if failure := self._stop_reason(now):
            self._stopped_by = failure
            return True
        # A subagent may work without a word on the session's output.
        elapsed = elapsed._replace(silent=min(elapsed.silent, now - self._last_request))
        if adapter.finished and "agent" not in adapter.background:
            return self._has_waited_enough(elapsed)
        self._stopped_by = self._endless_retry() or self._timeout(elapsed)
        return self._stopped_by is not None

    def result(self, status: int) -> SessionResult:
        adapter = self._adapter
        self._poll()
        dangerous, denied = self._dangerous.outcomes_and_denials()
        failure = (
            self._stopped_by
            or adapter.failure
            or adapter.failure_at_exit(status, self.stderr)
            or self._all_denied(denied)
        )
        usage = with_list_price(self._usage())
        if usage.estimated and failure and failure.kind in (*FATAL, "limit", "transient"):
            usage = Usage()  # no model was reached
        elif not usage.estimated and usage.tokens and adapter.misses_tokens:
            usage = structs.replace(usage, is_lower_bound=True)
        return SessionResult(adapter.message, usage, failure, dangerous, denied)

    def _poll(self) -> None:
        tokens, self._last_poll = self._adapter.tokens, clock()
        known = tokens.requests
        self._adapter.poll()
        if tokens.requests > known:
            self._last_request = self._last_poll
        for command in self._dangerous.newly_refused():
            self._events.emit(AgentOutput(f"refused: {command}"))

    def _stop_reason(self, now: float) -> Failure | None:
        """Return why the session must end. A budget first lets the last request's tools start."""
        usage = with_list_price(self._usage()) if self._settings.max_cost else self._usage()
        failure = self._limits.should_stop(usage)
        if not failure or failure.kind != "budget":
            return failure
        self._passing_request = min(self._passing_request, self._last_request)
        has_gone_on = self._last_request > self._passing_request
        return failure if has_gone_on or now > self._last_request + _TOOL_CALL_TIMEOUT else None

    def _has_waited_enough(self, elapsed: Elapsed) -> bool:
        """Return whether to end a session that only waits for a command. Its result stands."""
        has_reported = self._adapter.failure or is_report(self._adapter.message)
        if self._timeout(elapsed) or (has_reported and elapsed.silent > _BACKGROUND_TIMEOUT):
            self._events.info("ending a background command that the agent left running")
            return True
        return False

    def _endless_retry(self) -> Failure | None:
        """Return why the CLI retries a request, if that takes too long."""
        retrying = self._adapter.retrying
        if not retrying or retrying.seconds <= self._limits.max_retry_seconds:
            return None
        return retrying.cause if retrying.cause.kind in ("limit", "transient") else None

    def _timeout(self, elapsed: Elapsed) -> Failure | None:
        round_timeout, idle_timeout = self._settings.round_timeout, self._settings.idle_timeout
        if elapsed.running > round_timeout:
            message = f"still running after {format_duration(round_timeout)} (--round-timeout)"
        elif elapsed.silent > idle_timeout:
            message = f"silent for {format_duration(idle_timeout)} (--idle-timeout)"
        else:
            return None
        retrying = self._adapter.retrying
        is_limit = retrying and retrying.cause.kind == "limit"
        return retrying.cause if retrying and is_limit else Failure("timeout", message)

    def _all_denied(self, denied: tuple[str, ...]) -> Failure | None:
        if not denied or len(denied) < self._adapter.tool_calls:
            return None
        message = one_line(self._adapter.message)
        return Failure("denied", f"every tool call was denied: {join_names(denied, 3)}. {message}")

    def _usage(self) -> Usage:
        return self._adapter.tokens.usage or Usage(
            input=self._prompt_bytes // _BYTES_PER_TOKEN,
            output=self._output_bytes // _BYTES_PER_TOKEN,
            price="unknown",
            estimated=True,
        )
