"""The state that the coordinator shares with the threads that serve its workers."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from msgspec import structs

from ralph_git.agents.limits import Limits
from ralph_git.agents.prices import with_list_price
from ralph_git.events import EventBus, JobEvent, JobsUpdated
from ralph_git.history.jobs import JobStore
from ralph_git.loop.allowance import Allowance, for_rounds
from ralph_git.model.activity import Activity
from ralph_git.model.cancel import CancelToken
from ralph_git.model.journal import End, Job
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import Verdict
from ralph_git.parallel import scheduler
from ralph_git.plans.queue import TaskQueue
from ralph_git.sandbox.suspend import clock
from ralph_git.text import one_line
from ralph_git.workers.executors import Submit
from ralph_git.workers.link import WorkKind
from ralph_git.workspace.workspace import Workspace


@dataclass
class Slot:
    """The place of one worker, and what that has reported."""

    number: int
    kind: WorkKind
    job: int  # 0 if it checks the run's branch itself
    commit: str  # to check
    activity: Activity = field(default_factory=Activity)
    is_cancelled: bool = False
    verdict: Verdict | None = None
    usage: Usage = field(default_factory=Usage)  # of a review
    future: Future[End | None] = field(default_factory=Future)

    def take_lost_usage(self, run: Run) -> Usage:
        """Return what a round has used that will never be recorded, and forget that round."""
        lost, self.activity = self.activity, Activity()
        is_used = lost.is_in_round(run) and not lost.usage.estimated
        return with_list_price(lost.usage) if is_used else Usage()


@dataclass
class SharedRun:
    """A run while its jobs work. Whoever reads or changes it holds `changed`."""

    run: Run
    workspace: Workspace
    store: JobStore
    events: EventBus
    cancel: CancelToken
    submit: Submit
    limits: Limits
    queue: TaskQueue = field(default_factory=TaskQueue)
    slots: dict[int, Slot] = field(default_factory=dict)  # those in use, by number
    is_halted: bool = False  # no job is to begin another round
    failure: End | None = None  # set once the run cannot go on, whatever its jobs do
    changed: threading.Condition = field(default_factory=threading.Condition)
    _clock: float = field(default_factory=clock)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self.changed:
            self.count_time()
            yield

    def count_time(self) -> None:
        previous, self._clock = self._clock, clock()
        self.run = replace(self.run, seconds=self.run.seconds + self._clock - previous)

    @property
    def free_slots(self) -> list[int]:
        return [n for n in range(1, self.run.settings.slots + 1) if n not in self.slots]

    @property
    def in_round(self) -> list[Activity]:
        activities = (slot.activity for slot in self.slots.values())
        return [activity for activity in activities if activity.is_in_round(self.run)]

    def slots_for(self, kind: WorkKind) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.kind == kind]

    @property
    def spent(self) -> str:
        """The limit that all jobs together have reached, with the rounds that are under way."""
        settings, running = self.run.settings, [each.usage for each in self.in_round]
        priced = map(with_list_price, running) if settings.max_cost else running
        return for_rounds(self.run).exceeded(sum(priced, self.run.usage), self.run.seconds)

    @property
    def may_check(self) -> bool:
        """Whether checks may run. They need no tokens, and `ralph stop` waits for them."""
        is_time_up = Allowance(self.run.settings).exceeded(Usage(), self.run.seconds)
        return not (self.cancel.immediate or self.failure or is_time_up)

    def take_ended(self) -> list[Slot]:
        ended = [slot for slot in self.slots.values() if slot.future.done()]
        return [self.slots.pop(slot.number) for slot in ended]

    def wake(self) -> None:
        with self.changed:
            self.changed.notify()

    def update(self, job: Job, **changes: object) -> Job:
        self.run = self.store.record_job(self.run, job, **changes)
        return self.run.jobs[job.id]

    def end_job(self, job: Job, end: End | None, **changes: object) -> None:
        """Record that a job is finished, is parked, or with no `end` needs more rounds."""
        state, rounds = scheduler.state_after(job, end), self.run.rounds_of(job)
        # An answer may have come while the round that asked was still under way.
        has_asked = end and end.outcome == "blocked" and rounds and rounds[-1].reply.blocked
        seen = rounds[-1].last_feedback if has_asked else self.queue.last_feedback
        changes |= {"rounds_at_last_end": len(rounds), "last_feedback": seen}
        self.store.set_branch(self.update(job, state=state, end=end, **changes))
        if end and state == "parked":
            self.events_of(job).warn(f"parked ({end.outcome}): {one_line(end.reason, 500)}")

    def checkpoint(self, job: Job) -> None:
        """Make a checkpoint if one is due, without the files of the rounds that are under way."""
        archived = min([self.run.next_number, *(each.round for each in self.in_round)]) - 1
        self.run = replace(self.store.checkpoint(self.run, job, archived), seconds=self.run.seconds)

    def announce(self) -> None:
        activities = {slot.job: structs.replace(slot.activity) for slot in self.slots.values()}
        self.events.emit(JobsUpdated(self.run, tuple(self.queue.open_tasks), activities))

    def events_of(self, job: Job) -> EventBus:
        return EventBus(lambda event: self.events.emit(JobEvent(job, event)))
