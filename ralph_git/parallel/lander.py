"""Carrying out the merge queue's steps."""

from contextlib import suppress

from ralph_git.errors import RalphError
from ralph_git.gate import stored_results
from ralph_git.gate.job_findings import with_findings_of_jobs
from ralph_git.gate.runners.results import Outcomes
from ralph_git.git.workspace import BranchMoved
from ralph_git.loop.progress import metric_regression
from ralph_git.model.journal import End, Job
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.parallel import merge_queue, scheduler
from ralph_git.parallel.branch_tip import BranchTip, with_plan_of
from ralph_git.parallel.merge_queue import Candidate, QueueStep
from ralph_git.parallel.merges import Merger
from ralph_git.parallel.regression import first_regression, with_flaky
from ralph_git.parallel.shared import SharedRun
from ralph_git.parallel.slot_link import start_worker
from ralph_git.report import format
from ralph_git.text import one_line

_TIP = 0  # stands in the queue like a job, while the branch itself needs a check


class Lander:
    def __init__(self, shared: SharedRun, merger: Merger, tip: BranchTip) -> None:
        self._shared, self._merger, self._tip = shared, merger, tip
        self._repo, self._candidates = shared.workspace.repo, list[Candidate]()
        self._held_up: dict[tuple[int, str], str] = {}  # the cause, by job and tip

    @property
    def held_up(self) -> dict[int, str]:
        """Why each job cannot land, such as a person's files in its way. A new tip clears that."""
        return {id: why for (id, tip), why in self._held_up.items() if tip == self._tip.commit}

    def advance(self) -> None:
        """Take every step that is possible now."""
        shared, tip = self._shared, self._tip
        take = {
            "merge": self._merge,
            "check": self._check,
            "land": self._land,
            "reject": self._reject,
        }
        while shared.may_check and not tip.failure and tip.follow() and (step := self._next_step()):
            take[step.action](step.candidate)
        if not (self._candidates or shared.slots_for("merge") or shared.slots_for("final")):
            shared.workspace.pins.release()

    def add_verdict(self, commit: str, verdict: Verdict) -> None:
        def added(candidate: Candidate) -> Candidate:
            earlier = candidate.verdicts
            marked = with_flaky(earlier[0], verdict, self._outcomes) if earlier else verdict
            return candidate._replace(verdicts=(*earlier, marked))

        self._candidates = [added(c) if c.commit == commit else c for c in self._candidates]

    def _next_step(self) -> QueueStep | None:
        """Drop the merges that are out of date, with their checks, and ask the queue."""
        shared, tip, held_up = self._shared, self._tip.commit, self.held_up
        waiting = [] if self._tip.is_checked else [_TIP]
        waiting += (job.id for job in shared.run.merge_queue if job.id not in held_up)
        self._candidates = valid = merge_queue.still_valid(tip, waiting, self._candidates)
        for slot in (slots := shared.slots_for("merge")):
            slot.is_cancelled |= all(slot.commit != candidate.commit for candidate in valid)
        busy = {slot.commit for slot in slots if not slot.is_cancelled}
        judged = [*map(self._judged, valid[:1]), *valid[1:]]
        return merge_queue.next_step(tip, waiting, judged, busy, bool(shared.free_slots))

    def _judged(self, first: Candidate) -> Candidate:
        if not first.verdicts:
            return first
        run, verdict = self._shared.run, first.verdicts[-1]
        verdict = self._tip.checks_that_count(verdict) if first.job == _TIP else verdict
        problem = first_regression(run.verdict, verdict, self._outcomes, run.flaky)
        by_metric = metric_regression(run, verdict) if run.settings.ratchet else ""
        return first._replace(problem=problem or by_metric)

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
        if run.settings.no_verify and not run.settings.metric:
            self.add_verdict(commit, with_plan_of(self._repo, run, Verdict(""), commit))
        else:
            start_worker(self._shared, "merge", candidate.job, commit)

    def _land(self, candidate: Candidate) -> None:
        shared, commit = self._shared, candidate.commit
        if candidate.job == _TIP:
            self._tip.record(candidate.verdicts[-1])
            return
        job = shared.run.jobs[candidate.job]
        verdict = self._with_findings(job, candidate.verdicts[-1])
        try:
            with suppress(BranchMoved):
                shared.run = shared.store.record_landing(shared.run, job, commit, verdict)
        except RalphError as error:
            self._hold_up(job, error)
        if shared.run.tip == commit:
            self._tip.commit = commit
            shared.events_of(job).info(f"landed as {commit[:7]} ({format.result(verdict)})")
            shared.checkpoint(job)

    def _reject(self, candidate: Candidate) -> None:
        if candidate.job == _TIP:
            self._tip.take_regression(candidate.verdicts[-1])
            return
        shared, job = self._shared, self._shared.run.jobs[candidate.job]
        cause = one_line(candidate.problem.partition("\n")[0], 500)
        is_own_fault = bool(candidate.commit or self._merger.unresolved(job))
        if (count := job.rejections + is_own_fault) > shared.run.settings.patience:
            end = End(outcome="stalled", reason=f"the merge queue keeps sending it back: {cause}")
            shared.end_job(job, end, rejection=candidate.problem, rejections=0)
        else:
            shared.events_of(job).warn(f"sent back by the merge queue: {cause}")
            shared.end_job(job, None, rejection=candidate.problem, rejections=count)

    def _hold_up(self, job: Job, error: RalphError) -> None:
        cause = f"{error.first_line} {error.hint}"
        if all(id != job.id for id, _ in self._held_up):
            self._shared.events_of(job).warn(f"it cannot land yet: {cause}")
        self._held_up[job.id, self._tip.commit] = cause

    def _with_findings(self, job: Job, verdict: Verdict) -> Verdict:
        spec, own = self._shared.run.gate_spec, scheduler.last_verdict(self._shared.run, job)
        spec = spec._replace(of_jobs=(*spec.of_jobs, own)) if own else spec
        return with_findings_of_jobs(self._repo, spec, verdict)

    def _outcomes(self, check: CheckResult) -> Outcomes:
        return stored_results.load(self._repo, check.tests)
