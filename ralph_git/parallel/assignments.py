"""What a worker is given: its part of the run, its variables, its objects and its feedback."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

from msgspec import structs

from ralph_git.git.pack import pack
from ralph_git.git.repo import Repo
from ralph_git.history import feedback
from ralph_git.model import replay
from ralph_git.model.journal import Feedback, Job
from ralph_git.model.run import Run
from ralph_git.runner.job_run import run_of_job
from ralph_git.text import join_names
from ralph_git.workers.link import Assignment, WorkKind


def for_job(run: Run, job: Job, slot: int) -> Assignment:
    attempt = {"RALPH_ATTEMPT": str(job.attempt)} if job.attempt else {}
    return Assignment("rounds", run_of_job(run, job), job.part, slot, _variables(slot) | attempt)


def for_check(run: Run, kind: WorkKind, commit: str, slot: int) -> Assignment:
    """Assign a commit's checks. The metric counts for a task's merge only with --ratchet."""
    settings = run.settings
    if kind == "merge":
        if not (settings.ratchet or settings.attempts > 1):
            settings = replace(settings, metric="", target="")
        start = structs.replace(run.latest_start, plan=run.plan)
        bare = replace(replay.from_start(run.name, start), baseline=run.baseline, flaky=run.flaky)
        run = replace(bare, verdict=run.verdict, seconds=run.seconds)
    at_commit = replace(run, tip=commit, settings=settings)
    return Assignment(kind, at_commit, f"check-{slot}", slot, _variables(slot))


def local(repo: Repo, assignment: Assignment) -> Assignment:
    return assignment._replace(checkout=str(repo.home))


def packed(repo: Repo, assignment: Assignment) -> Assignment:
    run = _without_notifier(assignment.run)
    data = pack(repo, set(filter(None, _objects(run))), cut_at=run.tip)
    return assignment._replace(run=run, pack=data)


def feedback_for(repo: Repo, run: Run, job: Job) -> list[Feedback]:
    """Return the run's feedback as a job sees it. What it resolves counts for others once it lands.

    No other job can resolve the answer to this one's question.
    """
    rounds = run.rounds_of(job)
    own = {id: round.number for round in rounds if round.kept for id in round.reply.resolved}
    asked = min((round.last_feedback for round in rounds if round.reply.blocked), default=inf)
    others = {feedback.by_round(run, round.number) for round in run.rounds if round.job != job.id}

    def resolved_by(item: Feedback) -> str:
        if item.id in own:
            return feedback.by_round(run, own[item.id])
        return "" if item.number > asked and item.resolved_by in others else item.resolved_by

    items = run.own_feedback(feedback.load_all(repo, run))
    return [
        structs.replace(item, text=_with_question(run, job, item), resolved_by=resolved_by(item))
        for item in items
    ]


def _with_question(run: Run, job: Job, item: Feedback) -> str:
    """Add the other job's question that an item may answer, since a bare "yes" would mislead."""
    before = (r for r in run.rounds if r.reply.blocked and r.last_feedback + 1 == item.number)
    questions = {round.job: round.reply.blocked for round in before if round.at < item.at}
    if not questions or job.id in questions:
        return item.text
    return f"{item.text}\n(Another agent had just asked: {join_names(questions.values(), 3)})"


def _without_notifier(run: Run) -> Run:
    """Leave --notify out, which no worker runs and which often holds a token."""
    first, latest = (
        structs.replace(start, settings=start.settings | {"execution.notify": ""}, overrides={})
        for start in (run.first_start, run.latest_start)
    )
    settings = replace(run.settings, notify="")
    return replace(run, settings=settings, first_start=first, latest_start=latest, starts=())


def _variables(slot: int) -> dict[str, str]:
    return {"RALPH_SLOT": str(slot)}


def _objects(run: Run) -> Iterator[str]:
    """Yield all that the gate may read beside the files."""
    yield from (run.tip, run.baseline.tree, *run.baseline.stored_results)
    yield run.job.tree_before_merge if run.job else ""
    for verdict in (run.first_start.verdict, run.verdict, *(round.verdict for round in run.rounds)):
        yield from (verdict.before, verdict.tree, *verdict.stored_results) if verdict else ()
