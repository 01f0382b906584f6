"""The tip of the run's branch, which needs a verdict before any job can start or land on it."""

from ralph_git.events import EventBus
from ralph_git.gate.baseline import user_edits
from ralph_git.gate.job_findings import with_findings_of_jobs
from ralph_git.gate.plan_check import with_plan_check
from ralph_git.git import trees
from ralph_git.git.repo import Head, Repo
from ralph_git.model.journal import BranchCheck, End
from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict
from ralph_git.parallel.shared import SharedRun
from ralph_git.report import format


class BranchTip:
    def __init__(self, shared: SharedRun) -> None:
        self._shared, self._repo = shared, shared.workspace.repo
        self.commit = shared.run.tip
        # A cluster's workers may lack what the checks had here.
        self.is_checked = not (shared.run.settings.scheduler and shared.run.gate_spec.has_commands)
        self.is_followed = True

    def follow(self) -> bool:
        """Take in people's commits. Return False while the agent's tree is off the run's line."""
        self._shared.store.take_in(self._shared.run)
        was_followed, self.is_followed = self.is_followed, self._take_head()
        if was_followed and not self.is_followed:
            self._shared.events.warn(f"{self._repo.top} was moved, so no task starts or lands")
        return self.is_followed

    def _take_head(self) -> bool:
        repo, run, head = self._repo, self._shared.run, self._repo.read_head()
        if not head.commit or head != Head(run.own_branch, head.commit):
            return False
        if head.commit == self.commit:
            return True
        if not repo.contains(head.commit, run.tip):
            return False
        changed = trees.changed_paths(repo, repo.tree_of(run.tip), repo.tree_of(head.commit))
        keeps_verdict = self.is_checked and set(changed) <= {run.plan}
        self.commit, self.is_checked = head.commit, False
        if keeps_verdict:
            self.record(with_plan_of(repo, run, run.verdict, head.commit))
        return True

    def record(self, verdict: Verdict) -> None:
        shared, run = self._shared, self._shared.run
        old = self._repo.tree_of(run.tip)
        repo, pins = shared.workspace.repo, shared.workspace.pins
        baseline = user_edits.with_commits(repo, pins, run.gate_spec, old, verdict.tree)
        verdict = with_findings_of_jobs(self._repo, run.gate_spec, verdict, final=False)
        check = BranchCheck(commit=self.commit, verdict=verdict, baseline=baseline)
        shared.run, self.is_checked = shared.store.record_check(run, check), True

    def take_regression(self, verdict: Verdict, cause: str) -> None:
        """Accept a person's commit as it is. With none, the fault is with the workers."""
        if self.commit != self._shared.run.tip:
            self._shared.events.warn(f"your commit {self.commit[:7]} is taken, though {cause}")
            self.record(verdict)
            return
        for check in verdict.failed_checks:
            self._shared.events.warn(f"{format.check_line(check)}\n{check.report}".strip())
        names = ", ".join(f"`{check.name}`" for check in verdict.failed_checks)
        reason = (
            f"{names} fails on the cluster's workers, but not here. "
            "They have none of your ignored files, and --setup installs what it needs"
        )
        self._shared.failure = End(outcome="blocked", reason=reason, failure_kind="setup")


def with_plan_of(repo: Repo, run: Run, verdict: Verdict, commit: str) -> Verdict:
    """Return a verdict for a commit that differs from its tree only in the plan."""
    tree = repo.tree_of(commit)
    checks = tuple(check for check in verdict.checks if check.kind in ("verify", "metric"))
    data = trees.read(repo, tree, run.plan) if run.plan else b""
    return with_plan_check(Verdict(tree, checks, metric=verdict.metric), run.plan, data, EventBus())
