"""Deciding whether a run is finished. The loop, the merge queue and `ralph approve` all ask here.

The answer is recorded as the run's End, which everything else reads through `Run.done`.
"""

from collections.abc import Iterator

from ralph_git.model.journal import End, Feedback
from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict
from ralph_git.model.waivers import count_findings
from ralph_git.plans.queue import TaskQueue
from ralph_git.text import join_names


def end_if_finished(run: Run, queue: TaskQueue, may_go_on: bool) -> End | None:
    """Return the end of a run whose promise the gate has checked, or None if the agent has work.

    If the run `may_go_on`, the agent gets one round to fix or explain each waiver and doubt.
    """
    if not run.verdict.passes_if_approved or work_left(run, queue):
        return None
    if queue.unread_edit:  # it may have more tasks
        reason = f"your edit of the plan cannot be read: {queue.unread_edit}"
        return End(outcome="blocked", reason=reason, failure_kind="plan")
    if run.verdict.passed:
        return End(outcome="done")
    if may_go_on and _has_unasked_finding(run):
        return None
    reason = f"the work is finished and awaits approval of {count_findings(run.verdict.pending)}"
    return End(outcome="blocked", reason=reason)


def work_left(run: Run, queue: TaskQueue) -> str:
    """Return what the agent has to do although the gate passes, or an empty string."""
    if titles := join_names(item.title for item in queue.items if item.is_open):
        return f"the plan has open tasks: {titles}"
    if ids := join_names(item.id for item in unseen_feedback(run, queue)):
        return f"no session has seen the feedback {ids}"
    return ""


def unseen_feedback(run: Run, queue: TaskQueue) -> list[Feedback]:
    """A job may land without having seen an item, since the run as a whole answers for that."""
    if run.job:
        return []
    return [item for item in queue.open_feedback if _was_missed(run, item)]


def _was_missed(run: Run, item: Feedback) -> bool:
    """Return whether no round on the branch has seen an item, or a job landed without it."""
    rounds = [round for round in run.rounds if not round.unmerged]
    seen_by = [round for round in rounds if round.last_feedback >= item.number]
    later = (round for round in rounds if round.landing and round.landing.at > item.at)
    has_passed_by = any(round.last_feedback < item.number for round in later)
    return not seen_by or (has_passed_by and all(round.job for round in seen_by))


def _has_unasked_finding(run: Run) -> bool:
    shown = (finding for verdict in _shown_to_agent(run) for finding in verdict.unexplained)
    asked = {(finding.kind, finding.subject) for finding in shown}
    return any((each.kind, each.subject) not in asked for each in run.verdict.unexplained)


def _shown_to_agent(run: Run) -> Iterator[Verdict]:
    """Yield the verdicts on finished work that a round has followed, since the last resume."""
    rounds = run.rounds[run.rounds_at_last_end :]
    last_of_job = {round.job: round for round in rounds}  # 0 stands for the run's own branch
    for round in rounds:
        if round.verdict and round.awaits_approval and round is not last_of_job[round.job]:
            yield round.verdict
    if 0 in last_of_job:
        checks = (check for check in run.branch_checks if check.at < last_of_job[0].at)
        yield from (check.verdict for check in checks if check.verdict.awaits_approval)
