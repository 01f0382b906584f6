"""A worker's heartbeat: its events go to the coordinator, and orders come back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ralph_git.events import AgentOutput, Event, UsageUpdated
from ralph_git.model.cancel import CancelToken
from ralph_git.model.session import Failure
from ralph_git.workers.link import Link

_INTERVAL = 0.1  # seconds


class Reporter:
    """An event handler, and the Limits that this worker shares with all others."""

    def __init__(self, link: Link) -> None:
        self.by_agent, self.cancel = dict[str, Failure](), CancelToken()
        self._link, self._events = link, list[Event]()
        self._adding, self._sending = threading.Lock(), threading.Lock()

    def __call__(self, event: Event) -> None:
        with self._adding:
            if isinstance(event, AgentOutput | UsageUpdated):  # only the latest is of use
                self._events = [each for each in self._events if type(each) is not type(event)]
            self._events.append(event)

    def add(self, agent: str, limit: Failure, announcement: str) -> None:
        self._link.add_limit(agent, limit, announcement)
        self.send()

    def send(self) -> None:
        with self._sending:
            with self._adding:
                events, self._events = self._events, []
            orders = self._link.heartbeat(events)
            self.by_agent = orders.limits
            vars(self.cancel).update(vars(orders.cancel))

    def send_until(self, ended: threading.Event) -> None:
        try:
            while not ended.wait(_INTERVAL):
                self.send()
        except Exception:  # the coordinator is gone, so nothing could be recorded
            self.cancel.cancel_now()


@contextmanager
def reporting(link: Link) -> Iterator[Reporter]:
    reporter, ended = Reporter(link), threading.Event()
    thread = threading.Thread(target=reporter.send_until, args=[ended], daemon=True)
    thread.start()
    try:
        yield reporter
    finally:
        ended.set()
        thread.join()
        with suppress(ConnectionError):
            reporter.send()
