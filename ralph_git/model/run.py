"""A run's state, and what follows from it. `replay` computes it from a journal."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter, itemgetter

from msgspec import structs

from ralph_git.config.settings import Settings
from ralph_git.model.journal import (
    BranchCheck,
    End,
    Feedback,
    Job,
    Outcome,
    Rollback,
    Round,
    Start,
)
from ralph_git.model.review import MAX_REVIEWS, Point, Review
from ralph_git.model.session import Reply, Usage
from ralph_git.model.task import Issue
from ralph_git.model.verdict import Baseline, GateSpec, History, LocalFiles, Verdict


@dataclass(frozen=True)
class Run:
    name: str
    first_start: Start
    latest_start: Start
    settings: Settings
    verdict: Verdict  # on the run's current files
    baseline: Baseline
    tip: str  # the last commit that the run made or started from
    starts: tuple[Start, ...] = ()  # the first, and one for each resume
    rounds: tuple[Round, ...] = ()  # by number, with those of its jobs
    inherited: tuple[Round, ...] = ()  # the rounds of the runs whose memory it has
    end: End | None = None
    rounds_at_last_end: int = 0  # at the last End that was not an interruption
    rounds_at_last_start: int = 0
    dropped_at_last_end: frozenset[int] = frozenset()
    rollbacks: tuple[Rollback, ...] = ()  # those that can be undone
    pending_rollback: Rollback | None = None  # recorded, but not known to be carried out
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    granted: frozenset[str] = frozenset()  # the digests of what a person has approved
    flaky: frozenset[str] = frozenset()  # the tests and commands with two outcomes on one tree
    jobs: dict[int, Job] = field(default_factory=dict)  # by id
    branch_checks: tuple[BranchCheck, ...] = ()
    job: Job | None = None  # set if this is only one job's part of a run
    reserved_number: int = 0  # for that job's next round
    reviews: int = 0  # since it last finished, so that work which is sent back is reviewed again

    @property
    def branch(self) -> str:
        return self.latest_start.branch

    @property
    def own_branch(self) -> str:
        """The branch of the work tree that the agent works in."""
        return self.latest_start.own_branch or self.branch

    @property
    def arrives(self) -> bool:
        """Whether the person's branch follows the agent's, as it does by default."""
        return bool(self.latest_start.own_branch)

    @property
    def is_in_checkout(self) -> bool:
        return not (self.arrives or self.is_worktree_run)

    @property
    def start_tree(self) -> str:
        return self.first_start.verdict.tree

    @property
    def origin(self) -> str:
        """The name of the first run of those that it inherits from, or else its own."""
        return (*self.first_start.inherits, self.name)[0]

    @cached_property
    def plan(self) -> str:
        """The plan's path, or an empty string. A single task has no plan to finish."""
        if self.job and self.job.task:
            return ""
        rounds = reversed(self.rounds[self.rounds_at_last_start :])
        moves = (r.moved_plan for r in rounds if r.moved_plan and r.kept and not r.unmerged)
        return next(moves, self.latest_start.plan)

    @property
    def has_private_plan(self) -> bool:
        return self.plan in self.latest_start.private

    @property
    def is_worktree_run(self) -> bool:
        return self.latest_start.target_branch is not None

    def is_for(self, issue: Issue | None) -> bool:
        own = self.first_start.issue
        return bool(
            own and issue and (own.repository, own.number) == (issue.repository, issue.number)
        )

    @property
    def gate_spec(self) -> GateSpec:
        start = self.latest_start
        return GateSpec(
            self.settings,
            self.baseline,
            start.directory,
            self.plan,
            start.frozen,
            start.agent_settings,
            "" if self.job and self.job.task else start.goal,
            self._reasons,
            self.granted,
            self._verdicts_of_jobs,
            start.private,
            is_job=self.job is not None,
            review=self.review,
            reviews_left=self.reviews_left,
        )

    def gate_spec_for(self, reply: Reply, user_edits: Baseline | None, moved_plan: str) -> GateSpec:
        """Return the gate for a round that is not recorded yet."""
        baseline = with_user_edits(self.baseline, user_edits)
        reasons, plan = self._reasons | reply.waivers, moved_plan or self.plan
        return self.gate_spec._replace(
            baseline=baseline, reasons=reasons, plan=plan, disputes=reply.waivers
        )

    @cached_property
    def review(self) -> Review | None:
        """What its reviews have said, without those of rounds that were undone."""
        checks = (check for check in self.branch_checks if not self._is_undone(check))
        verdicts = _in_order([round for round in self.own_rounds if round.kept], (), checks)
        reviews = (verdict.review for verdict in reversed(verdicts) if verdict.review)
        return next(reviews, self.first_start.review)

    def _is_undone(self, check: BranchCheck) -> bool:
        """Return whether the last job that had landed before a check was rolled back."""
        landings = [(round.landing.at, round.dropped) for round in self.rounds if round.landing]
        _, is_dropped = max((each for each in landings if each[0] < check.at), default=(0, False))
        return is_dropped

    @property
    def reviews_left(self) -> int:
        return max(MAX_REVIEWS - self.reviews, 0) if self.settings.is_reviewed else 0

    @property
    def points(self) -> list[Point]:
        return self.review.points_on(self.verdict.tree) if self.review else []

    @cached_property
    def _reasons(self) -> dict[str, str]:
        replies = (round.reply for round in self.remembered if round.reply.waivers and round.kept)
        return {pattern: why for reply in replies for pattern, why in reply.waivers.items()}

    @cached_property
    def _verdicts_of_jobs(self) -> tuple[Verdict, ...]:
        last = (round for round in self.remembered if round.landing and round.kept)
        return tuple(round.verdict for round in last if round.verdict)

    @property
    def uses_jobs(self) -> bool:
        """Whether jobs do the work. With -j 1 they still do, while a task has one that is open."""
        return self.settings.is_parallel or any(j.task and j.is_open for j in self.jobs.values())

    @property
    def awaits_approval(self) -> bool:
        return self.end is not None and not self.end.failure_kind and self.verdict.awaits_approval

    @property
    def local_files(self) -> LocalFiles:
        return self.latest_start.baseline.local

    @property
    def next_number(self) -> int:
        return max(self.last_number + 1, self.reserved_number)

    @property
    def last_number(self) -> int:
        """A number stays unused if its job's round was never recorded."""
        return self.rounds[-1].number if self.rounds else 0

    def round(self, number: int) -> Round | None:
        position = bisect_left(self.rounds, number, key=attrgetter("number"))
        return next((r for r in self.rounds[position : position + 1] if r.number == number), None)

    @cached_property
    def own_rounds(self) -> tuple[Round, ...]:
        """The rounds that no job has played."""
        return tuple(round for round in self.rounds if not round.job) if self.jobs else self.rounds

    @cached_property
    def remembered(self) -> list[Round]:
        """The inherited rounds and its own, without those of the jobs that have not landed."""
        return [round for round in (*self.inherited, *self.rounds) if not round.unmerged]

    @cached_property
    def landed_jobs(self) -> list[Job]:
        """The jobs that have landed and were not undone since, in the order of their landing."""
        undone = {round.job for round in self.rounds if round.dropped}
        jobs = (j for j in self.jobs.values() if j.state == "landed" and j.id not in undone)
        return sorted(jobs, key=attrgetter("at"))

    @property
    def merge_queue(self) -> list[Job]:
        """The jobs that wait to land, oldest first."""
        return sorted((j for j in self.jobs.values() if j.state == "queued"), key=attrgetter("at"))

    @cached_property
    def rounds_since_resume(self) -> list[Round]:
        """The rounds after `rounds_at_last_end`, without the dropped and interrupted ones."""
        rounds = self.rounds[self.rounds_at_last_end :]
        return [r for r in rounds if not (r.dropped or r.job or "interrupted" in r.flags)]

    @property
    def last_round(self) -> Round | None:
        """The latest round that is still on the branch."""
        return next((r for r in reversed(self.rounds) if not (r.dropped or r.unmerged)), None)

    @property
    def outcome(self) -> Outcome:
        """How the run stands, unless it is working. One that was undone since is no longer done."""
        if self.end is None:
            return "interrupted"
        if self.end.outcome == "done" and self.dropped != self.dropped_at_last_end:
            return "interrupted"
        return self.end.outcome

    @property
    def done(self) -> bool:
        """What the exit code, `ralph apply`, `verified` and every display go by."""
        return self.outcome == "done"

    @property
    def was_interrupted(self) -> bool:
        return self.end is None or self.end.outcome == "interrupted"

    @property
    def dropped(self) -> frozenset[int]:
        return frozenset(round.number for round in self.rounds if round.dropped)

    @property
    def verified(self) -> bool:
        """Checks that the user has named define done. Found ones show only that nothing broke."""
        verdict, review = self.verdict, self.verdict.review
        if not (self.done and verdict.passed):
            return False
        if any(point.is_unsettled for point in verdict.points):
            return False
        if any(point.status == "shown" for point in verdict.points):
            return True
        is_named = not self.baseline.found or self.settings.metric or self.settings.holdout
        is_approved = review and review.tree == verdict.tree and not (review.points or review.veto)
        has_proof = verdict.proof and verdict.proof.shows_change
        return verdict.has_commands and bool(is_named or is_approved or has_proof)

    @property
    def changed_nothing(self) -> bool:
        return self.verdict.tree == self.start_tree

    @property
    def is_unchecked(self) -> bool:
        """Whether `verdict` has the results for earlier files, since a round ended unchecked."""
        has_results = self.verdict.tree == self.start_tree or self.verdicts_on(self.verdict.tree)
        return bool(self.verdict.checks) and not has_results

    def commit_of(self, number: int) -> str:
        found = self.round(number)
        return found.commit if found else self.first_start.commit

    def commit_after(self, number: int) -> str:
        """Return the commit that brought a round to the run's branch, if one has."""
        found = self.round(number)
        if found and found.job:
            return "" if found.unmerged else self.jobs[found.job].merge
        return self.commit_of(number)

    def rounds_of(self, job: Job) -> list[Round]:
        return [round for round in self.rounds if round.job == job.id]

    def verdict_of(self, job: Job) -> Verdict | None:
        """Return the latest verdict of a job's rounds on the files that it has now."""
        verdicts = (round.verdict for round in reversed(self.rounds_of(job)) if round.kept)
        return next((verdict for verdict in verdicts if verdict and verdict.tree == job.tree), None)

    def verdicts_on(self, tree: str) -> list[Verdict]:
        """The verdicts that this run has for a tree, from the latest back to the start."""
        landed = (job for job in self.jobs.values() if job.state == "landed")
        rounds = [round for round in self.own_rounds if round.tree == tree]
        checked = _in_order(rounds, landed, self.branch_checks)
        verdicts = [*reversed(checked), self.latest_start.verdict]
        return [v.with_grants(self.granted) for v in verdicts if v and v.tree == tree]

    def history_for(self, tree: str, final: bool, before: str = "") -> History:
        """Only the final checks read all verdicts. `before` is the tree that a round changed."""
        history = History(
            self.verdict, (), tuple(self.verdicts_on(tree)), self.flaky, before or tree
        )
        if not final:
            return history
        rounds = [round for round in self.inherited if round.kept]
        landings = (round.landing for round in rounds if round.landing)
        inherited = _in_order((round for round in rounds if not round.job), landings)
        start = structs.replace(self.first_start.verdict, before=self.start_tree)
        kept = (*inherited, start, *self.kept_verdicts)
        return history._replace(kept=kept)

    @property
    def kept_verdicts(self) -> list[Verdict]:
        return _in_order([round for round in self.own_rounds if round.kept], self.landed_jobs)

    def own_feedback(self, items: Iterable[Feedback]) -> list[Feedback]:
        """Select the items for this run. A clean slate ignores older ones."""
        first = self.first_start
        since, names = first.at if first.clean_slate else 0, ("", self.name, *first.inherits)
        return [item for item in items if item.run in names and item.at >= since]


def _in_order(
    rounds: Iterable[Round], jobs: Iterable[Job] = (), checks: Iterable[BranchCheck] = ()
) -> list[Verdict]:
    """Return the verdicts of these entries, oldest first."""
    timed = [(round.at, round.verdict) for round in rounds]
    if others := [*((j.at, j.merge_verdict) for j in jobs), *((c.at, c.verdict) for c in checks)]:
        timed = sorted([*timed, *others], key=itemgetter(0))
    return [verdict for _, verdict in timed if verdict]


def with_user_edits(baseline: Baseline, edited: Baseline | None) -> Baseline:
    return structs.replace(baseline, tree=edited.tree, tests=edited.tests) if edited else baseline
