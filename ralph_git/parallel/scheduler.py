"""The scheduler's decisions, as pure functions: what starts, which attempt wins, how it ends."""

from collections.abc import Collection
from itertools import takewhile
from math import inf
from operator import attrgetter
from typing import NamedTuple

from ralph_git.loop import stop
from ralph_git.loop.done import end_if_finished, unseen_feedback
from ralph_git.model.journal import End, Job, JobState, TaskName
from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict
from ralph_git.parallel import merge_queue
from ralph_git.plans.queue import TaskQueue
from ralph_git.text import one_line, plural
from ralph_git.units import parse_target


class Work(NamedTuple):
    """What a job is for."""

    task: TaskName | None
    attempt: int = 0


class _Result(NamedTuple):
    job: Job
    verdict: Verdict


def open_jobs(run: Run) -> dict[Work, Job]:
    return {Work(job.task, job.attempt): job for job in run.jobs.values() if job.is_open}


def work_left(run: Run, queue: TaskQueue) -> list[Work]:
    if (attempts := run.settings.attempts) == 1:
        return [Work(task) for task in queue.open_tasks]
    has_winner = any(job.attempt for job in run.landed_jobs)
    return [] if has_winner else [Work(None, number + 1) for number in range(attempts)]


def ready(run: Run, queue: TaskQueue, busy: Collection[int]) -> list[Work]:
    """Return the work that waits for nothing but a slot. What has begun comes first."""
    if run.settings.attempts == 1:
        left = [Work(task) for task in queue.ready_side_by_side]
    else:
        left = [] if run.merge_queue else work_left(run, queue)  # or the winner is landing
    jobs = open_jobs(run)
    returned = [job.id for job in jobs.values() if job.state == "returned"]
    claims = merge_queue.claims(run, busy=[*busy, *returned])

    def is_idle(job: Job | None) -> bool:
        if not job or job.state == "parked":
            return not (job and _is_held(run, queue, job))
        has_turn = not any(claim.holds_back(job.id, job.conflicts) for claim in claims)
        return job.state in ("working", "returned") and job.id not in busy and has_turn

    return sorted((work for work in left if is_idle(jobs.get(work))), key=lambda w: w not in jobs)


def to_start(
    run: Run, queue: TaskQueue, busy: Collection[int], free_slots: int, signal: int
) -> list[Work]:
    """Return the work to start now. Each busy job is taken to need one more round."""
    if stop.end_at_limit(run, signal) or fatal_end(run, queue):
        return []
    rounds_left = run.settings.max_iterations - len(run.rounds) - len(busy)
    return _worth_starting(run, queue, busy)[: max(min(free_slots, rounds_left), 0)]


def fatal_end(run: Run, queue: TaskQueue) -> End | None:
    """Return a job's end that every other job would meet too, such as a failed login."""
    for end in (job.end for job in _held(run, queue) if job.end):
        if end.outcome == "budget" or end.failure_kind in ("login", "denied"):
            return end
    return None


def state_after(job: Job, end: End | None) -> JobState:
    """Return a job's state once its loop has ended. A finished attempt has yet to win."""
    if not end:
        return "returned"
    if end.outcome != "done":
        return "parked"
    return "queued" if job.task else "finished"


def winner(run: Run, all_have_ended: bool) -> Job | None:
    """Return the first attempt that is done, or with a metric the best, once all have ended.

    One that needs a waiver ends no other. If none is done, the best wins if it beats the start.
    """
    jobs = [job for job in open_jobs(run).values() if job.attempt]
    if any(job.state in ("queued", "landing") for job in jobs):
        return None
    results = [_Result(job, verdict) for job in jobs if (verdict := run.verdict_of(job))]
    if run.settings.target:
        return _best(results, run.settings.target) if all_have_ended else None
    finished = (result for result in results if result.job.state == "finished")
    eligible = (result for result in finished if result.verdict.passed or all_have_ended)
    first = min(eligible, key=lambda each: (not each.verdict.passed, each.job.at), default=None)
    return first.job if first else None


def ending(run: Run, queue: TaskQueue, signal: int) -> End:
    """Return the run's end, for when work is left and nothing runs or can start."""
    if end := fatal_end(run, queue):
        return end
    has_work = run.merge_queue or _worth_starting(run, queue, ())
    if end := stop.end_at_limit(run, signal) if has_work or signal else None:
        return end
    if queue.cycle:
        return End(outcome="blocked", reason=queue.cycle, failure_kind="plan")
    ends = [(job, job.end) for job in _held(run, queue) if job.end]
    if not ends:
        return End(outcome="stalled", reason="work is left, but no job can go on")
    job, end = min(ends, key=lambda each: (each[1].outcome != "blocked", each[0].at))
    more = f" (and {plural(len(ends) - 1, 'other')} parked)" if ends[1:] else ""
    reason = f"{one_line(job.title, 80)}: {one_line(end.reason, 300)}{more}"
    return End(outcome=end.outcome, reason=reason, failure_kind=end.failure_kind)


def needs_final_gate(run: Run, queue: TaskQueue) -> bool:
    """Return whether the last job's promise stands for the run's, with nothing since to act on."""
    landed = run.landed_jobs
    if not landed or work_left(run, queue) or len(run.rounds) < run.settings.min_iterations:
        return False
    is_latest = all(round.at < landed[-1].at for round in run.own_rounds[-1:])
    return landed[-1].is_finished and is_latest and not unseen_feedback(run, queue)


def final_end(run: Run, queue: TaskQueue) -> End | None:
    """Return the end after the whole gate has run, or None if that leaves work for an agent."""
    if not needs_final_gate(run, queue):
        return None
    return end_if_finished(run, queue, may_go_on=not stop.end_at_limit(run))


def _best(results: list[_Result], target: str) -> Job | None:
    def score(verdict: Verdict) -> float:
        return -inf if verdict.metric is None else parse_target(target).score(verdict.metric)

    finished = [result for result in results if result.job.state == "finished"]
    improved = [
        result
        for result in results
        if not result.job.rejection and score(result.verdict) > score(result.job.base_verdict)
    ]
    if not (eligible := finished or improved):
        return None
    return max(eligible, key=lambda each: (each.verdict.passed, score(each.verdict))).job


def _is_held(run: Run, queue: TaskQueue, job: Job) -> bool:
    """Return whether a job is parked, with no resume and no feedback since."""
    is_new = job.at >= run.latest_start.at and job.last_feedback >= queue.last_feedback
    return job.state == "parked" and is_new


def _held(run: Run, queue: TaskQueue) -> list[Job]:
    return [job for job in run.jobs.values() if _is_held(run, queue, job)]


def _worth_starting(run: Run, queue: TaskQueue, busy: Collection[int]) -> list[Work]:
    """Leave out the work that has no job yet, while every job seems to end the same bad way."""
    found = ready(run, queue, busy)
    if _all_end_alike(run, queue):
        return [work for work in found if work in open_jobs(run)]
    return found


def _all_end_alike(run: Run, queue: TaskQueue) -> bool:
    """Return whether the last --patience jobs were all blocked, or have all failed."""
    ended = (job for job in run.jobs.values() if job.is_finished or _is_held(run, queue, job))
    outcomes = [job.end.outcome for job in sorted(ended, key=attrgetter("at")) if job.end][::-1]
    alike = list(takewhile(lambda outcome: outcome == outcomes[0], outcomes))
    return len(alike) >= run.settings.patience and alike[0] in ("blocked", "agent-error")
