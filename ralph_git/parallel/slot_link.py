"""Starting a worker in a slot, and answering its calls."""

from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from ralph_git.events import Event, EventBus, WarningEvent
from ralph_git.git import pack
from ralph_git.history.branch import RoundBase
from ralph_git.history.heartbeat import follow
from ralph_git.loop.stop import end_at_limit
from ralph_git.model.activity import rounds_begun
from ralph_git.model.journal import Feedback, Job, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Usage
from ralph_git.model.verdict import Verdict
from ralph_git.parallel import assignments
from ralph_git.parallel.findings import as_found_by
from ralph_git.parallel.shared import SharedRun, Slot
from ralph_git.runner.job_run import run_of_job
from ralph_git.workers.link import Assignment, Orders, Upload, WorkKind


def start_worker(shared: SharedRun, kind: WorkKind, job: int, commit: str = "") -> None:
    slot = Slot(shared.free_slots[0], kind, job, commit)
    is_remote = bool(shared.run.settings.scheduler) and kind != "final"
    shared.slots[slot.number] = slot
    slot.future = shared.submit(_SlotLink(shared, slot, is_remote), is_remote)
    slot.future.add_done_callback(lambda _future: shared.wake())


@dataclass(frozen=True)
class _SlotLink:
    """The Link of one worker. Its methods are called from that worker's threads."""

    shared: SharedRun
    slot: Slot
    is_remote: bool

    def assignment(self) -> Assignment:
        with self.shared.locked():
            shared, slot, repo = self.shared, self.slot, self.shared.workspace.repo
            if slot.activity.round:
                self._events.warn("its worker was lost, so another goes on from its last round")
                shared.update(self._job, usage=slot.take_lost_usage(shared.run))
            if slot.kind == "rounds":
                work = assignments.for_job(shared.run, self._job, slot.number)
            else:
                work = assignments.for_check(shared.run, slot.kind, slot.commit, slot.number)
        return assignments.packed(repo, work) if self.is_remote else assignments.local(repo, work)

    def heartbeat(self, events: list[Event]) -> Orders:
        with self.shared.locked():
            for event in events:
                follow(self.slot.activity, event)
                if self.slot.kind != "merge" or isinstance(event, WarningEvent):
                    self._events.emit(event)
            cancel = replace(self.shared.cancel, spent=self.shared.spent)
            if self.slot.is_cancelled:
                cancel.cancel_now()
            elif self.shared.is_halted:
                cancel.cancel_after_round()
            return Orders(cancel, dict(self.shared.limits.by_agent))

    def feedback(self) -> list[Feedback]:
        with self.shared.locked():
            return assignments.feedback_for(self.shared.workspace.repo, self.shared.run, self._job)

    def begin_round(self) -> Run | None:
        with self.shared.locked():
            if not self._may_begin_round():
                return None
            shared, activity = self.shared, self.slot.activity
            shared.run = replace(shared.store.load_edits(shared.run), seconds=shared.run.seconds)
            taken = (slot.activity.round for slot in shared.slots.values())
            activity.begin_round(max(shared.run.last_number, *taken) + 1)
            shared.announce()  # a recovery finds the round's number in the heartbeat
            return replace(run_of_job(shared.run, self._job), reserved_number=activity.round)

    def add_limit(self, agent: str, limit: Failure, announcement: str) -> None:
        with self.shared.locked():
            self.shared.limits.add(agent, limit, announcement)

    def record_round(self, round: Round, base: RoundBase, upload: Upload) -> tuple[str, bytes]:
        with self.shared.locked():
            shared, repo = self.shared, self.shared.workspace.repo
            pack.unpack(repo, upload.pack)
            for kind, data in upload.files:
                shared.store.files.writable_path(round.number, kind).write_bytes(data)
            if round.verdict:
                round = structs.replace(round, verdict=as_found_by(repo, self._job, round.verdict))
            shared.run = shared.store.record_round_of_job(shared.run, self._job, round, base)
            commit, known = self._job.tip, [base.parent, round.committed_tree]
            return commit, pack.pack(repo, [commit], known) if self.is_remote else b""

    def record_verdict(self, verdict: Verdict, usage: Usage, upload: Upload) -> None:
        with self.shared.locked():
            pack.unpack(self.shared.workspace.repo, upload.pack)
            for commit in filter(None, verdict.commits):
                self.shared.workspace.pins.add(partial(str, commit))
            self.slot.verdict, self.slot.usage = verdict, usage

    def _may_begin_round(self) -> bool:
        shared, run = self.shared, self.shared.run
        if self.slot.is_cancelled or shared.is_halted or shared.spent:
            return False
        has_room = rounds_begun(run, shared.in_round) < run.settings.max_iterations
        return has_room and not end_at_limit(run, shared.cancel.signal)

    @property
    def _job(self) -> Job:
        return self.shared.run.jobs[self.slot.job]

    @property
    def _events(self) -> EventBus:
        return self.shared.events_of(self._job) if self.slot.job else self.shared.events
