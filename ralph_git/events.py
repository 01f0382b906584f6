"""What a run reports while it works. Handlers display events and never steer the run.

docs/python.md lists the events and attributes that are public.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct, structs

from ralph_git.model.activity import Activity
from ralph_git.model.journal import Job, TaskName
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import CheckResult, PlanCounts, Verdict


class Event(Struct, frozen=True, kw_only=True):
    run_name: str = ""  # empty until the run has a name


class InfoEvent(Event, frozen=True):
    text: str


class WarningEvent(Event, frozen=True):
    text: str


class StepFailed(WarningEvent, frozen=True):
    """A step after the loop, such as --pr, has failed. The exit code does not show that."""


class RoundStarted(Event, frozen=True):
    run: Run
    rounds_with_notes: int
    decisions: int  # how many of their items the prompt has
    feedback: int
    tasks: PlanCounts | None = None  # with this round's as the next

    @property
    def number(self) -> int:
        return self.run.next_number


class SessionStarted(Event, frozen=True):
    """An agent begins on the round, or takes it over."""

    agent: str


class AgentOutput(Event, frozen=True):
    text: str


class UsageUpdated(Event, frozen=True):
    """The round's usage so far, sent about once a second while anything runs."""

    usage: Usage


class CheckStarted(Event, frozen=True):
    name: str


class CheckEnded(Event, frozen=True):
    result: CheckResult


class RoundEnded(Event, frozen=True):
    run: Run

    @property
    def number(self) -> int:
        return self.run.last_number

    @property
    def commit(self) -> str:
        return self.run.rounds[-1].commit

    @property
    def summary(self) -> str:
        return self.run.rounds[-1].reply.summary

    @property
    def gate(self) -> str:
        return self.run.rounds[-1].gate


class JobEvent(Event, frozen=True):
    """An event of one of the tasks or attempts that run side by side."""

    job: Job
    event: Event

    @property
    def title(self) -> str:
        return self.job.title


class JobsUpdated(Event, frozen=True):
    """Where all jobs stand, sent at least twice a second while any runs."""

    run: Run
    tasks: tuple[TaskName, ...]  # the plan's open ones
    activities: dict[int, Activity]  # of the jobs that have a slot, by id


class LoopEnded(Event, frozen=True):
    """The last round is over. Auto-apply and --notify are still to come."""


class RunEnded(Event, frozen=True):
    run: Run
    details: str  # what a person needs in order to act on this ending
    steps: list[tuple[str, str]]  # the commands that fit next, each after its purpose


class GateEnded(Event, frozen=True):
    """The gate of `ralph check` has its verdict."""

    verdict: Verdict
    details: tuple[str, ...]
    steps: list[tuple[str, str]]


EventHandler = Callable[[Event], None]


class EventBus:
    """Sends each event of one run to all handlers, with the run's name filled in."""

    def __init__(self, *handlers: EventHandler) -> None:
        self._handlers = list(handlers)
        self.run_name = ""

    def emit(self, event: Event) -> None:
        event = structs.replace(event, run_name=self.run_name)
        for handler in self._handlers:
            handler(event)

    def info(self, text: str) -> None:
        self.emit(InfoEvent(text))

    def warn(self, text: str) -> None:
        self.emit(WarningEvent(text))

    def without(self, kind: type[Event]) -> "EventBus":
        """Return a bus that passes on all events but this kind."""
        return EventBus(lambda event: None if isinstance(event, kind) else self.emit(event))

    @contextmanager
    def subscribe(self, handler: EventHandler) -> Iterator[None]:
        self._handlers.append(handler)
        try:
            yield
        finally:
            self._handlers.remove(handler)
