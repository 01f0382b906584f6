"""Carrying out the merge queue's steps."""

from contextlib import suppress

from ralph_git.errors import RalphError
from ralph_git.gate.compare import Merge, is_comparable, regression
from ralph_git.gate.job_findings import with_findings_of_jobs
from ralph_git.git import trees
from ralph_git.model.journal import End, Job
from ralph_git.model.verdict import Verdict
from ralph_git.parallel import merge_queue
from ralph_git.parallel.branch_tip import BranchTip, with_plan_of
from ralph_git.parallel.findings import doubts_about_conflicts
from ralph_git.parallel.held_up import HeldUp
from ralph_git.parallel.merge_queue import Candidate, QueueStep
from ralph_git.parallel.merges import Merger
from ralph_git.parallel.shared import SharedRun
from ralph_git.parallel.slot_link import start_worker
from ralph_git.report import format
from ralph_git.text import one_line
from ralph_git.workspace.checkout import CheckoutMovedError

_TIP = 0  # stands in the queue like a job, while the branch itself needs a check


class Lander:
    def __init__(self, shared: SharedRun, merger: Merger, tip: BranchTip) -> None:
        self._shared, self._merger, self._tip = shared, merger, tip
        self._repo, self._candidates = shared.workspace.repo, list[Candidate]()
        self.held_up = HeldUp(shared.workspace)

    def advance(self) -> None:
        """Take every step that is possible now."""
        shared, tip = self._shared, self._tip
        actions = {"merge": self._merge, "check": self._check, "land": self._land}
        self.held_up.retry_if_changed(at_once=not shared.slots)
        while not (shared.cancel.immediate or shared.failure) and tip.follow():
            if not (step := self._next_step()) or self._lacks_time_for(step):
                break
            actions.get(step.action, self._reject)(step.candidate)
        if not (self._candidates or shared.slots_for("merge") or shared.slots_for("final")):
            shared.workspace.pins.release()

    def add_verdict(self, commit: str, verdict: Verdict) -> None:
        every = self._candidates
        self._candidates = [c._replace(verdict=verdict) if c.commit == commit else c for c in every]

    def _next_step(self) -> QueueStep | None:
        """Drop the merges that are out of date, with their checks, and ask the queue."""
        shared, tip = self._shared, self._tip.commit
        waiting = [*([] if self._tip.is_checked else [_TIP]), *self._waiting_jobs()]
        self._candidates = valid = merge_queue.still_valid(tip, waiting, self._candidates)
        for slot in (slots := shared.slots_for("merge")):
            slot.is_cancelled |= all(slot.commit != candidate.commit for candidate in valid)
        busy = {slot.commit for slot in slots if not slot.is_cancelled}
        judged = [*map(self._judged, valid[:1]), *valid[1:]]
        return merge_queue.next_step(tip, waiting, judged, busy, bool(shared.free_slots))

    def _waiting_jobs(self) -> list[int]:
        run = self._shared.run
        busy = [slot.job for slot in self._shared.slots_for("rounds")]
        claims = merge_queue.claims(run, busy)

        def must_wait(job: Job) -> bool:
            if not claims or any(claim.job == job.id for claim in claims):
                return False
            paths = trees.changed_paths(self._repo, job.base_verdict.tree, job.tree)
            return any(claim.holds_back(job.id, paths) for claim in claims)

        return [job.id for job in run.merge_queue if not (job.id in self.held_up or must_wait(job))]

    def _judged(self, first: Candidate) -> Candidate:
        run, job = self._shared.run, self._shared.run.jobs.get(first.job)
        if not first.verdict:
            return first
        own = run.verdict_of(job) if job else None
        sides = Merge(job.base_verdict, own) if job and own else Merge(run.verdict, run.verdict)
        target = run.settings.target if job and run.settings.ratchet else ""
        problem = regression(self._repo, run.verdict, first.verdict, (), target, sides)
        return first._replace(problem=problem)

    def _merge(self, unmerged: Candidate) -> None:
        if unmerged.job == _TIP:
            self._candidates.append(unmerged._replace(commit=unmerged.parent))
            return
        run, job = self._shared.run, self._shared.run.jobs[unmerged.job]
        try:
            self._candidates.append(self._merger.candidate(run, job, unmerged.parent))
        except RalphError as error:
            self._hold_up(job, error)

    def _check(self, candidate: Candidate) -> None:
        run, commit = self._shared.run, candidate.commit
        if known := self._known_verdict(candidate):
            self.add_verdict(commit, with_plan_of(self._repo, run, known, commit))
        else:
            start_worker(self._shared, "merge", candidate.job, commit)

    def _lacks_time_for(self, step: QueueStep) -> bool:
        needs_worker = step.action == "check" and not self._known_verdict(step.candidate)
        return needs_worker and not self._shared.may_check

    def _known_verdict(self, candidate: Candidate) -> Verdict | None:
        """Return what can stand for a check: with none, or with no time left, an attempt's own."""
        run = self._shared.run
        if run.settings.no_verify and not run.settings.metric:
            return Verdict("")
        job = None if self._shared.may_check else run.jobs.get(candidate.job)
        is_same = job and job.attempt and job.tree == self._repo.tree_of(candidate.commit)
        return run.verdict_of(job) if job and is_same else None

    def _land(self, candidate: Candidate) -> None:
        shared, commit, checked = self._shared, candidate.commit, candidate.verdict
        assert checked
        if candidate.job == _TIP:
            self._tip.record(checked)
            return
        job = shared.run.jobs[candidate.job]
        verdict = self._with_findings(job, checked)
        try:
            with suppress(CheckoutMovedError):
                shared.run = shared.store.record_landing(shared.run, job, commit, verdict)
        except RalphError as error:
            self._hold_up(job, error)
        if shared.run.tip == commit:
            self._tip.commit = commit
            shared.events_of(job).info(f"landed as {commit[:7]} ({_result_of_landing(checked)})")
            shared.checkpoint(job)

    def _reject(self, candidate: Candidate) -> None:
        cause = one_line(candidate.problem.partition("\n")[0], 500)
        if candidate.job == _TIP and candidate.verdict:
            self._tip.take_regression(candidate.verdict, cause)
            return
        shared, job = self._shared, self._shared.run.jobs[candidate.job]
        is_own_fault = bool(candidate.commit or self._merger.unresolved(job))
        if (count := job.rejections + is_own_fault) > shared.run.settings.patience:
            end = End(outcome="stalled", reason=f"the merge queue keeps sending it back: {cause}")
            shared.end_job(job, end, rejection=candidate.problem, rejections=0)
        else:
            shared.events_of(job).warn(f"sent back by the merge queue: {cause}")
            doubts = doubts_about_conflicts(self._repo, job, job.tree)
            changes = {"rejections": count, "conflicts": candidate.conflicts, "doubts": doubts}
            shared.end_job(job, None, rejection=candidate.problem, **changes)

    def _hold_up(self, job: Job, error: RalphError) -> None:
        self.held_up.add(job, error)
        if job.conflicts:
            self._shared.update(job, conflicts=())  # so that nobody waits for it

    def _with_findings(self, job: Job, verdict: Verdict) -> Verdict:
        spec, own = self._shared.run.gate_spec, self._shared.run.verdict_of(job)
        spec = spec._replace(of_jobs=(*spec.of_jobs, own)) if own else spec
        return with_findings_of_jobs(self._repo, spec, verdict, final=False)


def _result_of_landing(verdict: Verdict) -> str:
    """The queue has compared test by test, so any test that fails did so before."""
    failed = verdict.failed_checks
    is_old = failed and all(check.kind == "verify" and is_comparable(check) for check in failed)
    return format.result(verdict, "no new failure" if is_old else "")
