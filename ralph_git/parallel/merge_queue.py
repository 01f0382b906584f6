"""The merge queue's decisions, as pure functions.

Finished jobs are merged in order, each onto the merge before it, and all those merges are checked
at the same time. Only the oldest is ever judged, so no job is blamed for one that is ahead of it.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict

_CLAIM_ROUNDS = 2


class Candidate(NamedTuple):
    """A job's merge, which the run's branch may move to."""

    job: int
    parent: str
    commit: str = ""  # empty if it could not be merged
    problem: str = ""  # why not, or what its check found against its parent
    conflicts: tuple[str, ...] = ()
    verdict: Verdict | None = None


class FileClaim(NamedTuple):
    """The files in which a job resolves conflicts. Others wait, or it might never catch up."""

    job: int
    paths: frozenset[str]

    def holds_back(self, job: int, paths: Iterable[str]) -> bool:
        return job != self.job and not self.paths.isdisjoint(paths)


class QueueStep(NamedTuple):
    action: Literal["merge", "check", "land", "reject"]
    candidate: Candidate


def claims(run: Run, busy: Collection[int]) -> list[FileClaim]:
    """Return the claims of the jobs that work or are queued. Each file goes to the first."""
    found: list[FileClaim] = []
    jobs = (job for job in run.jobs.values() if job.conflicts and job.is_open)
    for job in sorted(jobs, key=lambda job: job.state == "returned"):
        has_rounds_left = len(run.rounds_of(job)) - job.rounds_at_last_end < _CLAIM_ROUNDS
        is_active = job.state == "queued" or (job.id in busy and has_rounds_left)
        if is_active and not any(claim.holds_back(job.id, job.conflicts) for claim in found):
            found.append(FileClaim(job.id, frozenset(job.conflicts)))
    return found


def still_valid(
    tip: str, waiting: Sequence[int], candidates: Iterable[Candidate]
) -> list[Candidate]:
    """Return the first candidates, as far as they build on the tip in the order of `waiting`."""
    by_job, valid = {candidate.job: candidate for candidate in candidates}, []
    for job in waiting:
        if not (candidate := by_job.get(job)) or candidate.parent != tip:
            break
        valid.append(candidate)
        tip = candidate.commit or tip
    return valid


def next_step(
    tip: str,
    waiting: Sequence[int],
    candidates: Sequence[Candidate],
    being_checked: Collection[str],
    has_slot: bool,
) -> QueueStep | None:
    """Return what to do now. The candidates must be valid, and the first must have been judged."""
    idle = [candidate for candidate in candidates if candidate.commit not in being_checked]
    if (first := next(iter(candidates), None)) and first.commit not in being_checked:
        if first.problem:
            return QueueStep("reject", first)
        if first.verdict:
            return QueueStep("land", first)
    if not has_slot:
        return None
    for candidate in idle:
        if candidate.commit and not candidate.verdict:
            return QueueStep("check", candidate)
    if len(candidates) == len(waiting):
        return None
    last = next((candidate.commit for candidate in reversed(candidates) if candidate.commit), tip)
    return QueueStep("merge", Candidate(waiting[len(candidates)], last))
