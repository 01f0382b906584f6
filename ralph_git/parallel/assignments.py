"""What a worker is given: its part of the run, its variables, its objects and its feedback."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs

from ralph_git.git.pack import pack
from ralph_git.git.repo import Repo
from ralph_git.history import feedback
from ralph_git.model.journal import Feedback, Job
from ralph_git.model.run import Run
from ralph_git.runner.job_run import run_of_job
from ralph_git.runner.job_work_trees import part_of
from ralph_git.workers.link import Assignment, WorkKind


def for_job(run: Run, job: Job, slot: int) -> Assignment:
    attempt = {"RALPH_ATTEMPT": str(job.attempt)} if job.attempt else {}
    return Assignment("rounds", run_of_job(run, job), part_of(job), _variables(slot) | attempt)


def for_check(run: Run, kind: WorkKind, commit: str, slot: int) -> Assignment:
    """Assign a commit's checks. The metric counts for a task's merge only with --ratchet."""
    settings = run.settings
    if kind == "merge":
        if not (settings.ratchet or settings.attempts > 1):
            settings = replace(settings, metric="", target="")
        start = structs.replace(run.latest_start, plan=run.plan)
        run = replace(Run.from_start(run.name, start), baseline=run.baseline, seconds=run.seconds)
    at_commit = replace(run, tip=commit, settings=settings)
    return Assignment(kind, at_commit, f"check-{slot}", _variables(slot))


def local(repo: Repo, assignment: Assignment) -> Assignment:
    return assignment._replace(checkout=str(repo.top))


def packed(repo: Repo, assignment: Assignment) -> Assignment:
    run = assignment.run
    return assignment._replace(pack=pack(repo, set(filter(None, _objects(run))), cut_at=run.tip))


def feedback_for(repo: Repo, run: Run, job: Job) -> list[Feedback]:
    """Return the run's feedback. Another job cannot resolve the answer to this one's question."""
    rounds = run.rounds_of(job)
    asked = min((r.last_feedback for r in rounds if r.reply.blocked), default=float("inf"))
    others = {feedback.by_round(run, r.number) for r in run.rounds if r.job != job.id}
    return [
        structs.replace(item, resolved_by="")
        if item.number > asked and item.resolved_by in others
        else item
        for item in run.own_feedback(feedback.load_all(repo, run))
    ]


def _variables(slot: int) -> dict[str, str]:
    return {"RALPH_SLOT": str(slot)}


def _objects(run: Run) -> Iterator[str]:
    """Yield all that the gate may read beside the files."""
    yield from (run.tip, run.baseline.tree, *run.baseline.stored_results)
    for verdict in (run.first_start.verdict, *(round.verdict for round in run.rounds)):
        yield from (verdict.tree, *verdict.stored_results) if verdict else ()
