"""Where a run stands, with what its journal alone does not say. Each part is read when needed."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec import structs

from ralph_git import templates
from ralph_git.agents.prices import with_list_price
from ralph_git.git import worktrees
from ralph_git.git.repo import Repo
from ralph_git.history.branch import is_held
from ralph_git.history.heartbeat import Heartbeat, is_finishing, is_running, last_heartbeat
from ralph_git.history.link import PullRequestLink, read_link
from ralph_git.history.outgoing import Cleaner
from ralph_git.history.queue import load_queue
from ralph_git.history.span import Span, span_of
from ralph_git.model.journal import Feedback, Job
from ralph_git.model.run import Run
from ralph_git.plans.queue import Question, TaskQueue, build_queue
from ralph_git.report import findings, goal
from ralph_git.report.jobs import JobLine, job_lines
from ralph_git.text import join_names


@dataclass(frozen=True)
class Overview:
    repo: Repo
    run: Run
    heartbeat: Heartbeat | None = None  # set while it runs
    is_finishing: bool = False  # its loop has ended, and a step such as --pr is under way

    @cached_property
    def queue(self) -> TaskQueue:
        return load_queue(self.repo, self.run)

    @cached_property
    def span(self) -> Span:
        return span_of(self.repo, self.run)

    @property
    def work_tree(self) -> Path | None:
        """The agent's private tree, while it has one."""
        path = worktrees.path_of(self.repo, self.run.name)
        return path if (path / ".git").is_file() and not path.is_symlink() else None

    @cached_property
    def is_held(self) -> bool:
        return is_held(self.repo, self.run)

    @property
    def questions(self) -> list[Question]:
        """The questions that have no answer. The plan is read only if a round has asked one."""
        rounds = (*self.run.inherited, *self.run.rounds)
        return self.queue.unanswered if any(round.reply.blocked for round in rounds) else []

    @cached_property
    def job_lines(self) -> list[JobLine]:
        activities = self.heartbeat.jobs if self.heartbeat else {}
        lines = job_lines(self.run, self.queue.open_tasks, activities) if self.run.jobs else []
        applied = self.applied_attempt
        return [
            x._replace(detail="merged here") if applied and x.job is applied else x for x in lines
        ]

    @cached_property
    def link(self) -> PullRequestLink:
        return read_link(self.repo, self.run.name)

    @property
    def pull_request(self) -> str:
        """The URL of the run's pull request, if this clone has pushed to it or read it."""
        return self.link.url

    @property
    def is_pushed(self) -> bool:
        return self.link.commit == self.span.tip

    @property
    def new_feedback(self) -> list[Feedback]:
        """The open items that no round has been told."""
        told = max((round.last_feedback for round in self.run.rounds), default=0)
        return [item for item in self.queue.open_feedback if item.number > told]

    @cached_property
    def applied_attempt(self) -> Job | None:
        """An attempt that did not win, and that a person has merged here."""
        others = (j for j in self.run.jobs.values() if j.attempt and j.state != "landed")
        merged = (j for j in others if j.has_work and self.repo.contains(self.repo.head, j.tip))
        return next(merged, None)

    @property
    def has_changes(self) -> bool:
        return self.repo.tree_of(self.span.tip) != self.span.start_tree

    @property
    def expected_waivers(self) -> str:
        """What the agent has explained so far. Only its promise shows which need a waiver."""
        is_known = self.run.verdict.final or self.run.verdict.waivers
        names = "" if is_known else join_names(self.run.gate_spec.reasons, 5)
        return names and f"Once the work is finished, this may need your approval: {names}"

    def questions_text(self) -> str:
        if not self.questions:
            return ""
        return templates.render("questions.txt.j2", questions=self.questions, queue=self.queue)

    @property
    def review_hint(self) -> str:
        """Why a run has had no review, if the user has not said so."""
        start = self.run.latest_start
        if self.run.settings.is_reviewed or "agent.review" in start.overrides:
            return ""
        if start.client:
            return f", which needs `{start.client}` on PATH"
        return " (--review turns it on)"

    def goal_text(self) -> str:
        return goal.as_text(self.run.verdict, self.run.points, self.review_hint)

    def findings_text(self) -> str:
        text = findings.as_text(self.repo, self.run.baseline.tree, self.run.verdict)
        if names := join_names(self._unchanged_since_feedback()):
            text += f"\n\nShown to you before, and unchanged since your feedback: {names}"
        return text or self.expected_waivers

    def _unchanged_since_feedback(self) -> list[str]:
        rounds = self.run.rounds
        earlier = (r for r in rounds if r.last_feedback < rounds[-1].last_feedback)
        verdicts = (r.verdict for r in earlier if r.awaits_approval and r.verdict)
        shown = {finding.digest for verdict in verdicts for finding in verdict.pending}
        return [finding.subject for finding in self.run.verdict.pending if finding.digest in shown]


@dataclass(frozen=True, kw_only=True)
class CleanOverview(Overview):
    """An overview that may leave the machine. Pass what it does not hold through `clean`."""

    original: Overview
    clean: Cleaner

    @cached_property
    def queue(self) -> TaskQueue:
        queue = self.original.queue
        return build_queue(self.run, self.clean(queue.items), self.clean(queue.feedback))

    @cached_property
    def span(self) -> Span:
        return self.clean(self.original.span)


def cleaned(overview: Overview) -> CleanOverview:
    clean = Cleaner(overview.repo, overview.run)
    run, heartbeat = clean(overview.run), clean(overview.heartbeat)
    return CleanOverview(
        overview.repo, run, heartbeat, overview.is_finishing, original=overview, clean=clean
    )


def current_overview(repo: Repo, run: Run) -> Overview:
    """Return the overview with the heartbeat of a running run, and a cost for its current round."""
    if run.end or not is_running(repo, run.name) or not (last := last_heartbeat(repo, run.name)):
        return Overview(repo, run, is_finishing=is_finishing(repo, run.name))
    return Overview(repo, run, structs.replace(last, usage=with_list_price(last.usage)))
