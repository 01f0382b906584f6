"""Running a run's jobs: starting them, taking their results, and ending or handing over."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from signal import SIGINT

from ralph_git.agents.limits import LocalLimits
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError, is_disk_full
from ralph_git.events import EventBus
from ralph_git.history.jobs import JobStore
from ralph_git.history.store import RunStore
from ralph_git.loop import stop
from ralph_git.model.cancel import CancelToken
from ralph_git.model.journal import BranchCheck, End
from ralph_git.model.run import Run
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.parallel import jobs, scheduler
from ralph_git.parallel.branch_tip import BranchTip
from ralph_git.parallel.lander import Lander
from ralph_git.parallel.merges import Merger
from ralph_git.parallel.shared import SharedRun, Slot
from ralph_git.parallel.slot_link import start_worker
from ralph_git.runner.runner import RunJobs
from ralph_git.text import one_line
from ralph_git.workers.executors import Submit, open_job_workers
from ralph_git.workers.link import ClusterError

_POLL_INTERVAL = 0.25  # seconds between looks at signals, the plan and the branch


@contextmanager
def open_jobs(settings: Settings, events: EventBus) -> Iterator[RunJobs]:
    with open_job_workers(settings.slots, settings.scheduler, events.warn) as submit:
        yield partial(_run_jobs, submit, events)


def _run_jobs(
    submit: Submit,
    events: EventBus,
    run: Run,
    own: RunStore,
    cancel: CancelToken,
) -> Run:
    workspace, limits = own.workspace, LocalLimits(events.warn)
    store = JobStore(workspace, run.name, events, own.arrival)
    shared = SharedRun(run, workspace, store, events, cancel, submit, limits)
    return _Coordinator(shared).coordinate()


class _Coordinator:
    def __init__(self, shared: SharedRun) -> None:
        self._shared, self._tip = shared, BranchTip(shared)
        self._merger = Merger(shared.workspace)
        self._lander = Lander(shared, self._merger, self._tip)
        self._final_commit = ""  # on which the whole gate has run

    def coordinate(self) -> Run:
        """Return the run with its End recorded, or without one if ordinary rounds are to follow."""
        shared = self._shared
        with shared.locked():
            try:
                jobs.prepare(shared)
                while self._step():
                    shared.changed.wait(_POLL_INTERVAL)
                    shared.count_time()
            finally:
                self._stop_all()
        return shared.run

    def _step(self) -> bool:
        """Do all that can be done now. Return whether any worker runs."""
        shared = self._shared
        for slot in shared.take_ended():
            self._take_result(slot)
        with shared.store.steering_lock():
            shared.queue = shared.store.next_queue(shared.run)
            while self._advance():
                shared.queue = shared.store.next_queue(shared.run)
            if not shared.slots and (end := self._end()):
                shared.run = shared.store.record_end(shared.run, end)
        shared.announce()
        return bool(shared.slots)

    def _advance(self) -> bool:
        """Land what can land, or else start what can start. Return whether to look again."""
        shared, before = self._shared, self._shared.run.tip
        jobs.cancel_unwanted(shared)
        self._lander.advance()
        if shared.run.tip != before:
            return True
        shared.is_halted = bool(shared.failure or scheduler.fatal_end(shared.run, shared.queue))
        if not (self._tip.is_followed and self._tip.is_checked):
            return False
        if jobs.queue_winner(shared) or jobs.start_ready(shared, self._merger):
            return True
        if not shared.slots and shared.may_check and self._needs_final_gate():
            shared.events.info("all has landed, so the whole gate runs")
            start_worker(shared, "final", 0, shared.run.tip)
        return False

    def _take_result(self, slot: Slot) -> None:
        shared, error = self._shared, slot.future.exception()
        if error and is_disk_full(error) and not shared.run.settings.scheduler:
            raise error  # no job's fault. A resume records what the jobs' trees hold
        if isinstance(error, ClusterError):
            shared.failure = shared.failure or _end_without_cluster(shared, error)
        if isinstance(error, ClusterError) or shared.cancel.immediate:  # which may have hit git
            error = None
        end = None if slot.future.exception() else slot.future.result()
        if slot.kind == "rounds":
            crash = End(outcome="agent-error", reason=f"its worker failed: {_describe(error)}")
            jobs.take_end(shared, slot, crash if error else end)
        elif end and slot.kind == "final":
            shared.failure = end
        elif (slot.verdict or error) and not slot.is_cancelled:
            tree = shared.workspace.repo.tree_of(slot.commit)
            self._take_verdict(slot, slot.verdict or _not_run(tree, error))

    def _take_verdict(self, slot: Slot, verdict: Verdict) -> None:
        shared = self._shared
        if slot.kind == "merge":
            self._lander.add_verdict(slot.commit, verdict)
        elif slot.commit == shared.run.tip:
            check = BranchCheck(commit=slot.commit, verdict=verdict, usage=slot.usage)
            shared.run = shared.store.record_check(shared.run, check)
            self._final_commit = slot.commit

    def _needs_final_gate(self) -> bool:
        run, queue = self._shared.run, self._shared.queue
        if self._shared.store.has_conflict:  # which an ordinary round resolves first
            return False
        return self._final_commit != run.tip and scheduler.needs_final_gate(run, queue)

    def _end(self) -> End | None:
        """Return the run's end now that nothing runs, or None for ordinary rounds."""
        run, queue, signal = self._shared.run, self._shared.queue, self._shared.cancel.signal
        if self._shared.failure:
            return self._shared.failure
        if not self._tip.is_followed:
            reason = (
                f"{self._shared.workspace.repo.top} was moved; each job's work is on its own branch"
            )
            return End(outcome="interrupted", reason=reason, signal=SIGINT)
        if not self._shared.may_check and (self._needs_final_gate() or not self._tip.is_checked):
            return stop.end_at_limit(run, signal)
        if (end := self._lander.held_up.end) and not signal:
            return end
        if scheduler.work_left(run, queue):
            return scheduler.ending(run, queue, signal)
        return scheduler.final_end(run, queue) if self._final_commit == run.tip else None

    def _stop_all(self) -> None:
        """After an error, wait until each worker has recorded its round and cleaned up."""
        slots = self._shared.slots.values()
        for slot in slots:
            slot.is_cancelled = True
        while not all(slot.future.done() for slot in slots):
            self._shared.changed.wait(_POLL_INTERVAL)


def _end_without_cluster(shared: SharedRun, error: ClusterError) -> End:
    reason = f"{error.message} To go on without it: --scheduler none"
    at_limit = stop.end_at_limit(shared.run, shared.cancel.signal)
    return at_limit or End(outcome="blocked", reason=reason, failure_kind="cluster")


def _not_run(tree: str, error: BaseException | None) -> Verdict:
    result = f"they could not run: {_describe(error)}"
    return Verdict(tree, (CheckResult("verify", "the checks", False, result),))


def _describe(error: BaseException | None) -> str:
    if not error:
        return ""
    kind = "" if isinstance(error, RalphError) else f"{type(error).__name__}: "
    return one_line(f"{kind}{error}", 600)
