"""The slots in which workers run, and the state that they share with the coordinator."""

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import structs

from ralph_git.agents.prices import with_list_price
from ralph_git.agents.retry import Pause
from ralph_git.events import Event, EventBus, JobEvent, JobsUpdated
from ralph_git.git import pack
from ralph_git.git.workspace import Workspace
from ralph_git.history.branch import RoundBase
from ralph_git.history.heartbeat import follow
from ralph_git.history.jobs import JobStore
from ralph_git.loop.stop import end_at_limit, exceeded_limit
from ralph_git.model.activity import Activity
from ralph_git.model.cancel import CancelToken
from ralph_git.model.journal import End, Feedback, Job, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Usage
from ralph_git.model.verdict import Verdict
from ralph_git.parallel import assignments
from ralph_git.plans.queue import TaskQueue
from ralph_git.sandbox.suspend import clock
from ralph_git.text import one_line
from ralph_git.workers.executors import StartWorker
from ralph_git.workers.link import Assignment, Orders, Upload, WorkKind


@dataclass
class SharedRun:
    """A run while its jobs work. Whoever reads or changes it holds `changed`."""

    run: Run
    workspace: Workspace
    store: JobStore
    events: EventBus
    cancel: CancelToken
    start_worker: StartWorker
    pause: Pause
    queue: TaskQueue = field(default_factory=TaskQueue)
    slots: dict[int, "Slot"] = field(default_factory=dict)  # those in use, by number
    is_halted: bool = False  # no job is to begin another round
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
        return [
            slot.activity for slot in self.slots.values() if slot.activity.is_in_round(self.run)
        ]

    @property
    def spent(self) -> str:
        """The limit that all jobs together have reached, with the rounds that are under way."""
        settings, running = self.run.settings, [each.usage for each in self.in_round]
        priced = map(with_list_price, running) if settings.max_cost else running
        return exceeded_limit(settings, sum(priced, self.run.usage), self.run.seconds)

    @property
    def may_check(self) -> bool:
        """Whether checks may run. They need no tokens, and `ralph stop` waits for them."""
        is_time_up = exceeded_limit(self.run.settings, Usage(), self.run.seconds)
        return not (self.cancel.immediate or is_time_up)

    def start(self, kind: WorkKind, job: int, commit: str = "") -> None:
        slot = Slot(self, self.free_slots[0], kind, job, commit)
        self.slots[slot.number] = slot
        slot.future = self.start_worker(slot, slot.is_remote)
        slot.future.add_done_callback(lambda _future: self.wake())

    def take_ended(self) -> list["Slot"]:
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
        finished = "queued" if job.task else "finished"
        state = "returned" if not end else finished if end.outcome == "done" else "parked"
        rounds = self.run.rounds_of(job)
        seen = (
            rounds[-1].last_feedback
            if end and end.outcome == "blocked" and rounds and rounds[-1].reply.blocked
            else self.queue.last_feedback
        )
        job = self.update(
            job, state=state, end=end, rounds_at_last_end=len(rounds), last_feedback=seen, **changes
        )
        self.store.set_branch(job)
        if end and state == "parked":
            self.events_of(job).warn(f"parked ({end.outcome}): {one_line(end.reason, 500)}")

    def checkpoint(self, job: Job) -> None:
        """Leave the files of the rounds that are under way out of the archive."""
        archived = min([self.run.next_number, *(each.round for each in self.in_round)]) - 1
        self.run = replace(self.store.checkpoint(self.run, job, archived), seconds=self.run.seconds)

    def announce(self) -> None:
        activities = {slot.job: structs.replace(slot.activity) for slot in self.slots.values()}
        self.events.emit(JobsUpdated(self.run, tuple(self.queue.open_tasks), activities))

    def events_of(self, job: Job) -> EventBus:
        return EventBus(lambda event: self.events.emit(JobEvent(job, event)))


@dataclass
class Slot:
    """One worker's place, and its link: the methods are called from the worker's threads."""

    shared: SharedRun
    number: int
    kind: WorkKind
    job: int  # 0 if it checks the run's branch itself
    commit: str  # to check
    activity: Activity = field(default_factory=Activity)
    is_cancelled: bool = False
    verdict: Verdict | None = None
    usage: Usage = field(default_factory=Usage)  # of a review
    future: Future[End | None] = field(default_factory=Future)

    @property
    def is_remote(self) -> bool:
        return bool(self.shared.run.settings.scheduler) and self.kind != "final"

    def assignment(self) -> Assignment:
        with self.shared.locked():
            if self.activity.round:
                self._job_events.warn("its worker was lost, so another goes on from its last round")
                self.shared.update(self._job, usage=self.take_lost_usage())
            repo, run = self.shared.workspace.repo, self.shared.run
            if self.kind == "rounds":
                found = assignments.for_job(run, self._job, self.number)
            else:
                found = assignments.for_check(run, self.kind, self.commit, self.number)
            return (
                assignments.packed(repo, found)
                if self.is_remote
                else assignments.local(repo, found)
            )

    def heartbeat(self, events: list[Event]) -> Orders:
        with self.shared.locked():
            for event in events:
                follow(self.activity, event)
                if self.kind != "merge":
                    self._job_events.emit(event)
            cancel = replace(self.shared.cancel, spent=self.shared.spent)
            if self.is_cancelled:
                cancel.cancel_now()
            elif self.shared.is_halted:
                cancel.cancel_after_round()
            return Orders(cancel, self.shared.pause.until)

    def feedback(self) -> list[Feedback]:
        with self.shared.locked():
            return assignments.feedback_for(self.shared.workspace.repo, self.shared.run, self._job)

    def begin_round(self) -> Run | None:
        with self.shared.locked():
            shared = self.shared
            has_room = (
                len(shared.run.rounds) + len(shared.in_round) < shared.run.settings.max_iterations
            )
            must_stop = self.is_cancelled or shared.is_halted or shared.spent
            if must_stop or not has_room or end_at_limit(shared.run, shared.cancel.signal):
                return None
            shared.run = replace(shared.store.load_edits(shared.run), seconds=shared.run.seconds)
            taken = (slot.activity.round for slot in shared.slots.values())
            self.activity.begin_round(max(shared.run.last_number, *taken) + 1)
            shared.announce()  # a recovery finds the round's number in the heartbeat
            own = assignments.for_job(shared.run, self._job, self.number).run
            return replace(own, reserved_number=self.activity.round)

    def pause(self, until: float, cause: str) -> None:
        with self.shared.locked():
            self.shared.pause.extend(until, cause)

    def record_round(self, round: Round, base: RoundBase, upload: Upload) -> tuple[str, bytes]:
        with self.shared.locked():
            shared, repo = self.shared, self.shared.workspace.repo
            pack.unpack(repo, upload.pack)
            for kind, data in upload.files:
                shared.store.files.writable_path(round.number, kind).write_bytes(data)
            shared.run = shared.store.record_round_of_job(shared.run, self._job, round, base)
            commit, known = self._job.tip, [base.parent, round.committed_tree]
            return commit, pack.pack(repo, [commit], known) if self.is_remote else b""

    def record_verdict(self, verdict: Verdict, usage: Usage, upload: Upload) -> None:
        with self.shared.locked():
            pack.unpack(self.shared.workspace.repo, upload.pack)
            for commit in filter(None, verdict.stored_results):
                self.shared.workspace.pins.add(partial(str, commit))
            self.verdict, self.usage = verdict, usage

    def take_lost_usage(self) -> Usage:
        """Return what a round has used that will never be recorded, and forget that round."""
        lost, self.activity = self.activity, Activity()
        is_used = lost.is_in_round(self.shared.run) and not lost.usage.estimated
        return with_list_price(lost.usage) if is_used else Usage()

    @property
    def _job(self) -> Job:
        return self.shared.run.jobs[self.job]

    @property
    def _job_events(self) -> EventBus:
        return self.shared.events_of(self._job) if self.job else self.shared.events
