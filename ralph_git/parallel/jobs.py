"""The steps in a job's life outside the merge queue: its start, its end, and being cancelled."""

from msgspec import structs

from ralph_git.gate.compare import is_comparable
from ralph_git.git import worktrees
from ralph_git.history import runs
from ralph_git.loop import stop
from ralph_git.model.journal import End, Job
from ralph_git.model.run import Run
from ralph_git.parallel import scheduler
from ralph_git.parallel.findings import doubts_about_conflicts
from ralph_git.parallel.merges import Merger
from ralph_git.parallel.shared import SharedRun, Slot
from ralph_git.parallel.slot_link import start_worker
from ralph_git.runner.job_run import as_base, new_job, run_of_job, unfinished_tasks
from ralph_git.text import join_names, one_line

_DONE = End(outcome="done")
_TASK_IS_CLOSED = "cancelled, since its task is no longer open"
_ADOPTED_FIELDS = ("base", "base_verdict", "rejection", "conflicts", "doubts", "tree_before_merge")


def prepare(shared: SharedRun) -> None:
    """Say how the run will work, and take up the jobs that it or the run before it has left."""
    if scheduler.work_left(shared.run, shared.store.next_queue(shared.run)):
        _announce(shared)
    if not shared.run.jobs:
        _adopt_unfinished(shared)
    for job in scheduler.open_jobs(shared.run).values():
        own = run_of_job(shared.run, job)
        if not shared.workspace.repo.contains(shared.run.tip, job.base):
            _cancel(shared, job, "cancelled, since its base commit is no longer on the branch")
        elif job.state == "working" and _is_finished(stop.decide(own), own):
            shared.end_job(job, _DONE)  # the run was killed just before it could record that


def start_ready(shared: SharedRun, merger: Merger) -> bool:
    """Start as many jobs as may run. Return whether any was started."""
    if shared.spent or shared.failure or not (free := len(shared.free_slots)):
        return False
    busy = [slot.job for slot in shared.slots_for("rounds")]
    chosen = scheduler.to_start(shared.run, shared.queue, busy, free, shared.cancel.signal)
    for work in chosen:
        job = scheduler.open_jobs(shared.run).get(work)
        if job and (path := worktrees.paths_by_branch(shared.workspace.repo).get(job.branch)):
            reason = f"its branch is checked out in {path}"
            shared.end_job(job, End(outcome="blocked", reason=reason, failure_kind="checkout"))
            continue
        job = _on_new_base(shared, merger, job) if job else new_job(shared.run, *work)
        context = shared.queue.context_of(job.task) if job.task else ""
        shared.update(job, state="working", end=None, context=context)
        start_worker(shared, "rounds", job.id)
    return bool(chosen)


def take_end(shared: SharedRun, slot: Slot, end: End | None) -> None:
    """Record how a job's loop has ended. One that the run has stopped goes on later."""
    job, usage = shared.run.jobs[slot.job], slot.take_lost_usage(shared.run)
    if not job.is_open or not end or end.outcome == "interrupted":
        shared.store.set_branch(shared.update(job, usage=usage))
    elif end.outcome == "cap" or (end.outcome == "budget" and shared.spent):
        rounds = len(shared.run.rounds_of(job))  # which must not end it again after a resume
        shared.store.set_branch(shared.update(job, usage=usage, rounds_at_last_end=rounds))
    else:
        is_finished = _is_finished(end, run_of_job(shared.run, job))
        shared.end_job(job, _DONE if is_finished else end, usage=usage)


def queue_winner(shared: SharedRun) -> bool:
    """Put the winning attempt into the merge queue, and stop the others. Return if there is one."""
    if shared.run.settings.attempts == 1:
        return False
    can_start = scheduler.to_start(shared.run, shared.queue, busy=(), free_slots=1, signal=0)
    goes_on = shared.slots or shared.cancel.signal or can_start
    if not (job := scheduler.winner(shared.run, all_have_ended=not goes_on)):
        return False
    metric = (verdict := shared.run.verdict_of(job)) and verdict.metric
    result = "" if metric is None else f", with {metric:g}"
    shared.events_of(shared.update(job, state="queued")).info(f"wins{result}")
    for slot in shared.slots_for("rounds"):
        slot.is_cancelled = True
    return True


def cancel_unwanted(shared: SharedRun) -> None:
    """Stop the attempts that have lost, and the jobs whose task a person has closed."""
    if shared.run.plan and not shared.queue.items:  # it cannot be read at the moment
        return
    wanted = set(scheduler.work_left(shared.run, shared.queue))
    for work, job in scheduler.open_jobs(shared.run).items():
        if work in wanted:
            continue
        renamed = job.task and shared.queue.find(job.task, job.context)
        if renamed and scheduler.Work(renamed) not in scheduler.open_jobs(shared.run):
            shared.update(job, task=renamed)
        elif slot := next((s for s in shared.slots_for("rounds") if s.job == job.id), None):
            slot.is_cancelled = True
        else:
            _cancel(shared, job, "did not win" if job.attempt else _TASK_IS_CLOSED)


def _adopt_unfinished(shared: SharedRun) -> None:
    """Give each task that the run before this one had begun a job with that work."""
    run, repo = shared.run, shared.workspace.repo
    if not (run.first_start.inherits and runs.exists(repo, run.first_start.inherits[-1])):
        return
    earlier = runs.load_without_notes(repo, run.first_start.inherits[-1])
    if earlier.latest_start.goal != run.latest_start.goal:
        return
    for job in unfinished_tasks(earlier):
        tip = shared.store.tip_with_user_commits(job)
        kept = {name: getattr(job, name) for name in _ADOPTED_FIELDS}
        shared.update(new_job(shared.run, job.task), tip=tip, tree=repo.tree_of(tip), **kept)


def _cancel(shared: SharedRun, job: Job, why: str) -> None:
    shared.store.set_branch(job)
    kept = f"; its work stays on the branch {job.branch}" if job.has_work else ""
    shared.events_of(shared.update(job, state="cancelled")).info(why + kept)


def _is_finished(end: End | None, own: Run) -> bool:
    """Return whether a job may land. One that only awaits a waiver may."""
    if not end or end.failure_kind:
        return False
    return end.outcome == "done" or (end.outcome == "blocked" and own.rounds[-1].awaits_approval)


def _on_new_base(shared: SharedRun, merger: Merger, job: Job) -> Job:
    """Return the job with a person's commits on its branch, and with all that has landed since."""
    run, repo = shared.run, shared.workspace.repo
    tip = shared.store.tip_with_user_commits(job)
    job = structs.replace(job, tip=tip, tree=repo.tree_of(tip))
    if job.base == run.tip:
        return job
    tip, conflicts = (run.tip, ()) if tip == job.base else merger.with_new_base(run, job)
    if conflicts:
        shared.events_of(job).info(f"its next round resolves conflicts in {join_names(conflicts)}")
    has_new_conflicts = job.state == "returned"  # which it has had no round to resolve
    return structs.replace(
        job,
        base=run.tip,
        base_verdict=as_base(run.verdict),
        tip=tip,
        tree=repo.tree_of(tip),
        doubts=job.doubts if has_new_conflicts else doubts_about_conflicts(repo, job, job.tree),
        conflicts=tuple(dict.fromkeys((*conflicts, *merger.unresolved(job)))),
        tree_before_merge=job.tree if conflicts else job.tree_before_merge,
    )


def _announce(shared: SharedRun) -> None:
    settings = shared.run.settings
    what = f"{settings.attempts} attempts" if settings.attempts > 1 else "the plan's tasks"
    where = f", on the cluster at {settings.scheduler}" if settings.scheduler else ""
    shared.events.info(f"working on {what}, up to {settings.slots} at once{where}")
    if settings.attempts > 1:
        return
    if settings.no_promise:
        shared.events.warn("a task still needs its agent's promise, in spite of --no-promise")
    checks = (check for check in shared.run.verdict.checks if check.kind == "verify")
    for check in (check for check in checks if not is_comparable(check)):
        shared.events.warn(
            f"`{one_line(check.name)}` fails already, and not test by test. Until it passes, "
            "the merge queue may miss what a task breaks in it; it must pass in the end"
        )
