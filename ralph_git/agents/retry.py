"""Retrying a session within the same round: after a wait, or at once with the fallback agent."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec import structs

from ralph_git.agents.base import SessionRequest, SessionResult, StopCondition
from ralph_git.agents.limits import Limits
from ralph_git.agents.prices import add_running
from ralph_git.errors import Warn
from ralph_git.model.session import FATAL, Failure, Usage
from ralph_git.units import format_duration

_TRANSIENT_DELAYS = (2.0, 10.0, 40.0)  # seconds; each CLI has already retried by itself
_LIMIT_DELAYS = (15.0, 30.0, 60.0, 120.0, 240.0, 480.0, 900.0)  # if no reset is named
_MARGIN = 1.0  # seconds after a reset

Attempt = Callable[[str, SessionRequest, Callable[[Usage], Failure | None]], SessionResult]


@dataclass
class _Backoff:
    """One agent's failures in one request."""

    retry_at: float  # Unix time; infinite if it cannot work at all
    transient_failures: int = 0
    limits: int = 0


class Retries:
    """One request's attempts. Each goes to the first of the agents that is available."""

    def __init__(
        self, agents: Iterable[str], not_before: float, limits: Limits, max_wait: float, warn: Warn
    ) -> None:
        self._backoffs = {agent: _Backoff(not_before) for agent in agents}
        self._limits, self._wait_left, self._warn = limits, max_wait, warn
        self.fallback_error = ""

    def run(
        self, attempt: Attempt, request: SessionRequest, should_stop: StopCondition
    ) -> SessionResult:
        """Return the last attempt's result, with the usage and the agents of all attempts."""
        total = SessionResult()

        def should_stop_attempt(used: Usage) -> Failure | None:
            return should_stop(add_running(total.usage, used))

        while not (failure := self._wait(should_stop, total.usage)):
            agent = min(self._backoffs, key=self._ready_in)
            left = request.dollars_left and max(request.dollars_left - total.usage.cost, 0.0001)
            last = attempt(agent, request._replace(dollars_left=left), should_stop_attempt)
            total = _after(total, last)
            if not (last.failure and self._schedule_retry(agent, last.failure, _has_worked(last))):
                return total
        return total._replace(failure=failure)

    def _ready_in(self, agent: str) -> float:
        limit = self._limits.by_agent.get(agent)
        return max(self._backoffs[agent].retry_at - time.time(), limit.seconds_left if limit else 0)

    def _next_attempt_in(self, without: str = "") -> float:
        agents = (agent for agent in self._backoffs if agent != without)
        return min(map(self._ready_in, agents), default=math.inf)

    def _wait(self, should_stop: StopCondition, used: Usage) -> Failure | None:
        """Wait by the wall clock, which keeps running while a laptop sleeps."""
        if limits := [each for each in self._limits.by_agent.values() if each.seconds_left]:
            if not self._may_wait(delay := self._next_attempt_in()):
                return min(limits, key=lambda limit: limit.seconds_left)
            self._wait_left = max(self._wait_left - delay, 0)
        while self._next_attempt_in():
            if failure := should_stop(used, waiting=True):
                return failure
            time.sleep(0.1)
        return None

    def _may_wait(self, seconds: float) -> bool:
        return seconds <= self._wait_left + _MARGIN

    def _schedule_retry(self, agent: str, failure: Failure, has_worked: bool) -> bool:
        """Note until when the agent is unavailable, and return whether to go on."""
        backoff = self._backoffs[agent]
        if failure.kind == "limit":
            delay = self._limit_delay(agent, failure)
            limit = structs.replace(failure, until=time.time() + delay)
            self._limits.add(agent, limit, self._announcement(agent, delay, failure))
            return True
        if failure.kind == "transient":
            delay = _nth_or_last(_TRANSIENT_DELAYS + _LIMIT_DELAYS[2:], backoff.transient_failures)
            backoff.retry_at = time.time() + delay
            backoff.transient_failures += 1
        elif agent != next(iter(self._backoffs)) and _cannot_work(failure, has_worked):
            cause = f"{failure.message.rstrip('.')}. {failure.hint}".strip()
            self.fallback_error = f"{agent} cannot take over: {cause}"
            self._warn(self.fallback_error)
            backoff.retry_at = math.inf  # the first agent may still come back
        else:
            return False
        if all(map(self._is_exhausted, self._backoffs)):
            return False
        if text := self._announcement(agent, self._ready_in(agent), failure):
            self._warn(text)
        return True

    def _is_exhausted(self, agent: str) -> bool:
        backoff, limit = self._backoffs[agent], self._limits.by_agent.get(agent)
        if backoff.retry_at == math.inf or backoff.transient_failures > len(_TRANSIENT_DELAYS):
            return True
        has_transient = any(each.transient_failures for each in self._backoffs.values())
        return has_transient and limit is not None and not self._may_wait(limit.seconds_left)

    def _limit_delay(self, agent: str, limit: Failure) -> float:
        """Wait until the reset. If none is named, or the last two did not help, back off."""
        backoff = self._backoffs[agent]
        delay = _nth_or_last(_LIMIT_DELAYS, backoff.limits)
        if self._wait_left > 0.1 and self._next_attempt_in(without=agent):
            delay = min(delay, self._wait_left)  # one last try at the end of --max-wait
        backoff.limits += 1
        if not limit.seconds_left:
            return delay
        return max(limit.seconds_left + _MARGIN, delay if backoff.limits > 2 else 0)

    def _announcement(self, agent: str, delay: float, failure: Failure) -> str:
        if not (delay := min(delay, self._next_attempt_in(without=agent))):
            other = min((each for each in self._backoffs if each != agent), key=self._ready_in)
            until = f" until {_clock_time(failure.seconds_left)}" if failure.seconds_left else ""
            return f"{agent} is unavailable{until}, so {other} takes over: {failure.message}"
        if failure.kind != "transient" and not self._may_wait(delay):
            return ""
        waiting = f"waiting {format_duration(round(delay, 1))}, until {_clock_time(delay)}"
        is_new = failure.kind in ("limit", "transient")  # any other has had its own warning
        return f"{waiting}: {failure.message}" if is_new else waiting


def _nth_or_last(delays: Sequence[float], index: int) -> float:
    return delays[min(index, len(delays) - 1)]


def _has_worked(result: SessionResult) -> bool:
    return result.usage.tokens > 0 and not (result.usage.estimated and result.failure)


def _cannot_work(failure: Failure, has_worked: bool) -> bool:
    return failure.kind in FATAL or (failure.kind == "failed" and not has_worked)


def _after(total: SessionResult, last: SessionResult) -> SessionResult:
    agents = last.agents if _has_worked(last) or not last.failure else ()
    return last._replace(
        usage=total.usage + last.usage,
        dangerous=total.dangerous + last.dangerous,
        agents=(*(agent for agent in total.agents if agent not in agents), *agents),
    )


def _clock_time(seconds_from_now: float) -> str:
    moment = datetime.fromtimestamp(time.time() + seconds_from_now)
    return f"{moment:%H:%M:%S}" if seconds_from_now < 20 * 3600 else f"{moment:%Y-%m-%d %H:%M}"
