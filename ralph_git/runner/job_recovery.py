"""After a crash: recording what a run's jobs were doing."""

from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from ralph_git.events import EventBus
from ralph_git.git.swap import undo_killed_swaps
from ralph_git.git.workspace import BranchMoved, Workspace, open_workspace
from ralph_git.history.branch import round_base
from ralph_git.history.jobs import JobStore
from ralph_git.loop.round import collect_changes
from ralph_git.model.activity import Activity
from ralph_git.model.run import Run
from ralph_git.runner import job_work_trees
from ralph_git.runner.job_run import run_of_job, with_local_files
from ralph_git.runner.unchecked_rounds import killed_round


def recover_jobs(
    run: Run, home: Workspace, activities: dict[int, Activity], events: EventBus
) -> Run:
    """Settle a landing that was under way, record the jobs' rounds, and remove their work trees."""
    store = JobStore(home, run.name, events)
    run = store.settle_landing(run)
    for repo, job, local in job_work_trees.left_by_crash(home.repo, run):
        own = with_local_files(run_of_job(run, job), local)
        with open_workspace(repo, events.warn, job_work_trees.owner(run, job)) as opened:
            undo_killed_swaps(workspace := opened.for_run(opened.owner, local.ignored))
            if (last := activities.get(job.id)) and last.is_in_round(run):
                own = replace(own, reserved_number=last.round)
                run = _record_round_of_job(run, own, store, workspace, last, events)
        own = with_local_files(run_of_job(run, run.jobs[job.id]), local)
        job_work_trees.save_or_keep(repo, own, job_work_trees.owner(run, job), events.warn)
    job_work_trees.discard_all(home.repo, run)
    for job in run.jobs.values():
        store.set_branch(job)
    return run


def _record_round_of_job(
    run: Run, own: Run, store: JobStore, workspace: Workspace, last: Activity, events: EventBus
) -> Run:
    assert own.job
    with suppress(BranchMoved):
        base = round_base(workspace, own)
        changes = collect_changes(own, workspace.expecting(base.head), base)
        if not changes.is_empty or last.usage.tokens:
            round = killed_round(workspace.repo, own, changes, last, events)
            if not round.kept:
                attempt = round.attempt or workspace.save(round.tree, "a killed round's files")
                round = structs.replace(round, attempt=attempt)
            return store.record_round_of_job(run, own.job, round, base)
    return run
