"""Which agent gets the next attempt, and when, on a clock that only sleeping advances."""

from pathlib import Path

import pytest

from ralph_git.agents import adapter, retry
from ralph_git.agents.base import SessionRequest, SessionResult
from ralph_git.agents.claude import Claude
from ralph_git.agents.limits import LocalLimits
from ralph_git.model import session
from ralph_git.model.session import Failure, Usage

HOUR = 3600


class Clock:
    now = 0.0

    def time(self):
        return 1e9 + self.now

    def sleep(self, _seconds):
        self.now += 1


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    for module in (retry, session):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(adapter, "clock", clock.time)
    return clock


def attempts(clock, **outcomes):
    """An outcome is a failure's kind and its seconds until a reset. An agent's last repeats."""
    made = []

    def attempt(agent, _request, _should_stop):
        kind, reset = outcomes[agent][min(made.count(agent), len(outcomes[agent]) - 1)]
        made.append(agent)
        clock.now += 20
        failure = kind and Failure(kind, agent, reset and clock.time() + reset)
        return SessionResult(usage=Usage(input=not kind), failure=failure, agents=(agent,))

    retries = retry.Retries(outcomes, 0, LocalLimits(print), 6 * HOUR, print)
    result = retries.run(attempt, SessionRequest(Path(), Path(), {}, ""), lambda *_, **__: None)
    return "".join(made), result


WORKS, OVERLOADED = (None, 0), ("transient", 0)


@pytest.mark.parametrize(
    ("a", "b", "order", "ending"),
    [
        ([OVERLOADED], [OVERLOADED], "abababab", "transient"),
        ([OVERLOADED], [("limit", 99 * HOUR)], "abaaa", "transient"),
        ([OVERLOADED], [("limit", 100), WORKS], "abaaab", None),
        ([("limit", 100), WORKS], [("failed", 0)], "aba", None),
        ([("limit", 99 * HOUR)], [("login", 0)], "ab", "limit"),
    ],
)
def test_the_order_of_attempts(clock, a, b, order, ending):
    made, result = attempts(clock, a=a, b=b)
    assert (made, result.failure and result.failure.kind) == (order, ending)
    assert result.agents == (() if ending else (order[-1],))


@pytest.mark.parametrize("reset", [0, 1])
def test_limits_that_never_end_are_given_up_after_max_wait(clock, reset):
    made, result = attempts(clock, a=[("limit", reset)], b=[("limit", reset)])
    assert result.failure.kind == "limit" and 5 * HOUR < clock.now < 7 * HOUR and len(made) < 99


def test_only_a_clis_notices_add_to_the_time_that_it_has_retried(clock, tmp_path):
    claude = Claude(adapter.SessionOptions(tmp_path))
    notice = b'{"type": "system", "subtype": "api_retry", "error_status": 529}'
    claude.read(notice)
    clock.now += 40
    assert claude.retrying.seconds == 0
    claude.read(notice)
    assert claude.retrying.seconds == 40
    claude.read(b'{"type": "stream_event", "event": {"type": "content_block_delta"}}')
    assert claude.retrying is None
