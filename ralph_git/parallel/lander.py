"""Carrying out the merge queue's steps, and following what people commit to the run's branch."""

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate import stored_results
from ralph_git.gate.baseline import user_edits
from ralph_git.gate.gate import with_plan_check
from ralph_git.gate.job_findings import with_findings_of_jobs
from ralph_git.gate.runners.results import Outcomes
from ralph_git.git import trees
from ralph_git.git.repo import Head
from ralph_git.git.workspace import BranchMoved
from ralph_git.loop.progress import metric_regression
from ralph_git.model.journal import BranchCheck, End, Job
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.parallel import merge_queue, scheduler
from ralph_git.parallel.merge_queue import Candidate
from ralph_git.parallel.merges import Merger
from ralph_git.parallel.regression import first_regression, with_flaky
from ralph_git.parallel.slots import SharedRun
from ralph_git.report import format
from ralph_git.text import one_line

BRANCH = 0  # stands in the queue like a job, while the branch itself needs a check


class Lander:
    def __init__(self, shared: SharedRun, merger: Merger, is_tip_checked: bool) -> None:
        self._shared, self._merger, self._repo = shared, merger, shared.workspace.repo
        self._candidates: list[Candidate] = []
        self._tip, self._is_tip_checked = shared.run.tip, is_tip_checked
        self.held_up: dict[int, str] = {}  # the jobs that a person's files are in the way of
        self.failure: End | None = None  # why no job can work

    def follow_branch(self) -> bool:
        """Take in people's commits. Return False while the checkout is off the run's line."""
        repo, run, head = self._repo, self._shared.run, self._repo.read_head()
        if not head.commit or head != Head(run.branch, head.commit):
            return False
        if head.commit != self._tip:
            if not repo.contains(head.commit, run.tip):
                return False
            changed = trees.changed_paths(repo, repo.tree_of(run.tip), repo.tree_of(head.commit))
            is_checked = (
                self._is_tip_checked and self._tip == run.tip and set(changed) <= {run.plan}
            )
            self._tip, self._is_tip_checked, self.held_up = head.commit, False, {}
            if is_checked:
                self._record_tip(self._with_plan(run.verdict, head.commit))
        return True

    @property
    def is_tip_checked(self) -> bool:
        return self._is_tip_checked

    def advance(self) -> None:
        """Take every step that is possible now."""
        shared = self._shared
        actions = {
            "merge": self._merge,
            "check": self._check,
            "land": self._land,
            "reject": self._reject,
        }
        while shared.may_check and not self.failure and self.follow_branch():
            waiting = [BRANCH] * (not self._is_tip_checked)
            waiting += (job.id for job in shared.run.merge_queue if job.id not in self.held_up)
            self._keep(merge_queue.still_valid(self._tip, waiting, self._candidates))
            busy = {
                s.commit for s in shared.slots.values() if s.kind == "merge" and not s.is_cancelled
            }
            judged = [*map(self._judged, self._candidates[:1]), *self._candidates[1:]]
            if not (
                step := merge_queue.next_step(
                    self._tip, waiting, judged, busy, bool(shared.free_slots)
                )
            ):
                break
            actions[step.action](step.candidate)
        if not (self._candidates or any(slot.kind != "rounds" for slot in shared.slots.values())):
            shared.workspace.pins.release()

    def add_verdict(self, commit: str, verdict: Verdict) -> None:
        def added(candidate: Candidate) -> Candidate:
            earlier = candidate.verdicts
            marked = with_flaky(earlier[0], verdict, self._outcomes) if earlier else verdict
            return candidate._replace(verdicts=(*earlier, marked))

        self._candidates = [added(c) if c.commit == commit else c for c in self._candidates]

    def _keep(self, candidates: list[Candidate]) -> None:
        self._candidates, commits = candidates, {candidate.commit for candidate in candidates}
        for slot in self._shared.slots.values():
            slot.is_cancelled |= slot.kind == "merge" and slot.commit not in commits

    def _judged(self, first: Candidate) -> Candidate:
        if not first.verdicts:
            return first
        run, verdict = self._shared.run, first.verdicts[-1]
        if first.job == BRANCH and not run.settings.setup:  # a guess may fail with no harm
            own = (c for c in verdict.checks if c.name in run.settings.verify)
            verdict = structs.replace(
                verdict, checks=tuple(own) or verdict.checks * bool(run.settings.verify)
            )
        problem = first_regression(run.verdict, verdict, self._outcomes, run.flaky)
        by_metric = metric_regression(run, verdict) if run.settings.ratchet else ""
        return first._replace(problem=problem or by_metric)

    def _merge(self, unmerged: Candidate) -> None:
        run, id, parent = self._shared.run, unmerged.job, unmerged.parent
        try:
            self._candidates.append(
                self._merger.candidate(run, run.jobs[id], parent)
                if id
                else Candidate(BRANCH, parent, parent)
            )
        except RalphError as error:
            self._hold_up(run.jobs[id], error)

    def _check(self, candidate: Candidate) -> None:
        settings = self._shared.run.settings
        if settings.no_verify and not settings.metric:
            self.add_verdict(candidate.commit, self._with_plan(Verdict(""), candidate.commit))
        else:
            self._shared.start("merge", candidate.job, candidate.commit)

    def _land(self, candidate: Candidate) -> None:
        shared, verdict = self._shared, candidate.verdicts[-1]
        if candidate.job == BRANCH:
            self._record_tip(verdict)
            return
        job, spec = shared.run.jobs[candidate.job], shared.run.gate_spec
        of_jobs = (*spec.of_jobs, *filter(None, [scheduler.last_verdict(shared.run, job)]))
        verdict = with_findings_of_jobs(self._repo, spec._replace(of_jobs=of_jobs), verdict)
        try:
            shared.run = shared.store.record_landing(shared.run, job, candidate.commit, verdict)
        except BranchMoved:
            return
        except RalphError as error:
            self._hold_up(job, error)
            return
        if shared.run.tip == candidate.commit:
            self._tip = candidate.commit
            shared.events_of(job).info(f"landed as {self._tip[:7]} ({format.result(verdict)})")
            shared.checkpoint(job)

    def _reject(self, candidate: Candidate) -> None:
        if candidate.job == BRANCH:
            self._reject_tip(candidate)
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

    def _reject_tip(self, candidate: Candidate) -> None:
        """Accept a person's commit as it is. Else the fault is with the fresh work tree."""
        if candidate.commit != self._shared.run.tip:
            self._record_tip(candidate.verdicts[-1])
            return
        for check in candidate.verdicts[-1].failed_checks:
            self._shared.events.warn(f"{format.check_line(check)}\n{check.report}".strip())
        names = ", ".join(f"`{check.name}`" for check in candidate.verdicts[-1].failed_checks)
        reason = (
            f"{names} fails in a fresh work tree, as each job gets, and not so in your checkout. "
            "--setup installs what it needs, and --copy brings ignored files"
        )
        self.failure = End(outcome="blocked", reason=reason, failure_kind="setup")

    def _record_tip(self, verdict: Verdict) -> None:
        shared, run = self._shared, self._shared.run
        old = self._repo.tree_of(run.tip)
        baseline = user_edits.with_commits(shared.workspace, run.gate_spec, old, verdict.tree)
        verdict = with_findings_of_jobs(self._repo, run.gate_spec, verdict)
        check = BranchCheck(commit=self._tip, verdict=verdict, baseline=baseline)
        shared.run, self._is_tip_checked = shared.store.record_check(run, check), True

    def _hold_up(self, job: Job, error: RalphError) -> None:
        self.held_up[job.id] = f"{error.first_line} {error.hint}"
        self._shared.events_of(job).warn(f"it cannot land yet: {self.held_up[job.id]}")

    def _with_plan(self, verdict: Verdict, commit: str) -> Verdict:
        """Return a verdict for a commit that differs from its tree only in the plan."""
        plan, tree = self._shared.run.plan, self._repo.tree_of(commit)
        checks = tuple(check for check in verdict.checks if check.kind in ("verify", "metric"))
        data = trees.read(self._repo, tree, plan) if plan else b""
        return with_plan_check(Verdict(tree, checks, metric=verdict.metric), plan, data, EventBus())

    def _outcomes(self, check: CheckResult) -> Outcomes:
        return stored_results.load(self._repo, check.tests)
