"""Trying a session again after a limit or a passing failure, within the same round."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from itertools import count

from ralph_git.agents.session import Brake, Runner, Session, Task
from ralph_git.events import Alert
from ralph_git.rounds import Fault, Usage
from ralph_git.units import show_duration

_TRANSIENT_PAUSES = (2.0, 10.0, 40.0)  # seconds; each CLI has retried by itself before
_FIRST_LIMIT_PAUSE, _LONGEST_LIMIT_PAUSE = 15.0, 900.0


def persist(runner: Runner, task: Task, brake: Brake, brake_wait: Brake) -> Session:
    schedule = _Schedule(runner.settings.max_wait)
    spent = Usage()
    dangerous: tuple[str, ...] = ()
    while True:
        left = task.dollars_left and max(task.dollars_left - spent.cost, 0.0001)
        session = runner.run(replace(task, dollars_left=left), _on_top(brake, spent))
        spent, dangerous = spent + session.usage, dangerous + session.dangerous
        session = replace(session, usage=spent, dangerous=dangerous)
        if not session.fault or (pause := schedule.pause_after(session.fault)) is None:
            return session
        until = datetime.fromtimestamp(time.time() + pause)
        waiting = f"waiting {show_duration(pause)}, until {until:%H:%M:%S}"
        runner.tell(Alert(f"{waiting}: {session.fault.words}"))
        if fault := _wait(until, brake_wait, spent):
            return replace(session, fault=fault)


class _Schedule:
    def __init__(self, max_wait: float) -> None:
        self._wait_left = max_wait
        self._transient = iter(_TRANSIENT_PAUSES)
        self._limit: Iterator[float] = (
            min(_FIRST_LIMIT_PAUSE * 2 ** min(n, 10), _LONGEST_LIMIT_PAUSE) for n in count()
        )

    def pause_after(self, fault: Fault) -> float | None:
        if fault.kind == "transient":
            return next(self._transient, None)
        if fault.kind != "limit" or self._wait_left <= 0:
            return None
        told = (fault.until or 0) - time.time()
        if told > self._wait_left:
            return None
        pause = min(told + 1 if told > 0 else next(self._limit), self._wait_left)
        self._wait_left -= pause
        return pause


def _on_top(brake: Brake, spent: Usage) -> Brake:
    return lambda usage: brake(spent + usage)


def _wait(until: datetime, brake: Brake, spent: Usage) -> Fault | None:
    """By the wall clock, which goes on while a laptop sleeps."""
    while not (fault := brake(spent)) and datetime.now() < until:
        time.sleep(0.1)
    return fault
