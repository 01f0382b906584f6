"""Retrying a session within the same round, after a limit or a transient failure."""

import time
from collections.abc import Callable
from datetime import datetime

from ralph_git.agents.base import SessionRequest, SessionResult, StopCondition
from ralph_git.agents.prices import add_running
from ralph_git.errors import Warn
from ralph_git.model.session import Failure, Usage
from ralph_git.units import format_duration

_TRANSIENT_DELAYS = (2.0, 10.0, 40.0)  # seconds; each CLI has already retried by itself
_FIRST_LIMIT_DELAY, _MAX_LIMIT_DELAY = 15.0, 900.0
_SAME_WAIT = 60.0  # seconds


class Pause:
    """Until when no session starts, because of a limit. Jobs that run side by side share one."""

    def __init__(self, warn: Warn) -> None:
        self._warn, self.until = warn, 0.0  # Unix time

    def extend(self, until: float, cause: str) -> None:
        """Announce a wait, unless it is about the same as one that has begun."""
        if self.until < time.time() or until > self.until + _SAME_WAIT:
            self._warn(_waiting(until, cause))
        self.until = max(self.until, until)


def run_with_retries(
    attempt: Callable[[SessionRequest, Callable[[Usage], Failure | None]], SessionResult],
    request: SessionRequest,
    should_stop: StopCondition,
    max_wait: float,
    pause: Pause,
    warn: Warn,
) -> SessionResult:
    """Return the last attempt's result, with the usage and dangerous commands of all attempts."""
    backoff, total = _Backoff(max_wait), SessionResult()
    retry_at = 0.0

    def should_stop_attempt(used: Usage) -> Failure | None:
        return should_stop(add_running(total.usage, used))

    while True:
        if failure := _wait(retry_at, pause, should_stop, total.usage):
            return total._replace(failure=failure)
        left = request.dollars_left and max(request.dollars_left - total.usage.cost, 0.0001)
        last = attempt(request._replace(dollars_left=left), should_stop_attempt)
        usage, dangerous = total.usage + last.usage, total.dangerous + last.dangerous
        total = last._replace(usage=usage, dangerous=dangerous)
        if not total.failure or (delay := backoff.delay_after(total.failure)) is None:
            return total
        if total.failure.kind == "limit":
            pause.extend(time.time() + delay, total.failure.message)
        else:
            warn(_waiting(retry_at := time.time() + delay, total.failure.message))


class _Backoff:
    def __init__(self, max_wait: float) -> None:
        self._wait_left = max_wait
        self._transient = iter(_TRANSIENT_DELAYS)
        self._limit_delay = _FIRST_LIMIT_DELAY

    def delay_after(self, failure: Failure) -> float | None:
        """Return the seconds to wait before a retry, or None if there is to be none."""
        if failure.kind == "transient":
            return next(self._transient, None)
        if failure.kind != "limit" or self._wait_left <= 0:
            return None
        until_reset = (failure.until or 0) - time.time()
        if until_reset > self._wait_left:
            return None
        wanted = until_reset + 1 if until_reset > 0 else self._next_limit_delay()
        delay = min(wanted, self._wait_left)
        self._wait_left -= delay
        return delay

    def _next_limit_delay(self) -> float:
        delay, self._limit_delay = self._limit_delay, min(2 * self._limit_delay, _MAX_LIMIT_DELAY)
        return delay


def _waiting(until: float, cause: str) -> str:
    delay = format_duration(round(until - time.time(), 1))
    return f"waiting {delay}, until {datetime.fromtimestamp(until):%H:%M:%S}: {cause}"


def _wait(until: float, pause: Pause, should_stop: StopCondition, used: Usage) -> Failure | None:
    """Wait by the wall clock, which keeps running while a laptop sleeps."""
    while time.time() < max(until, pause.until):
        if failure := should_stop(used, waiting=True):
            return failure
        time.sleep(0.1)
    return None
