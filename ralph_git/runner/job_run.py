"""One job's part of a run, as a Run of its own that the ordinary loop can play."""

from dataclasses import replace

from msgspec import structs

from ralph_git.config.settings import Settings, as_layer
from ralph_git.errors import RalphError
from ralph_git.gate.compare import is_comparable
from ralph_git.gate.final_checks import with_doubt_if_unchecked
from ralph_git.loop.done import end_if_finished
from ralph_git.memory.lessons import current_lessons
from ralph_git.model import replay
from ralph_git.model.journal import End, Job, Round, TaskName
from ralph_git.model.run import Run
from ralph_git.model.verdict import Baseline, Verdict
from ralph_git.plans.queue import TaskQueue


def new_job(run: Run, task: TaskName | None, attempt: int = 0) -> Job:
    id = max(run.jobs, default=0) + 1
    part = f"task-{id}" if task else f"attempt-{id}"
    return Job(
        id=id,
        task=task,
        attempt=attempt,
        branch=f"{run.own_branch}+{part}",
        base=run.tip,
        base_verdict=as_base(run.verdict),
        tip=run.tip,
        tree=run.verdict.tree,
    )


def unfinished_tasks(run: Run) -> list[Job]:
    """Return the jobs of tasks that have work which has not landed."""
    return [job for job in run.jobs.values() if job.task and job.is_open and job.has_work]


def as_base(verdict: Verdict) -> Verdict:
    """Return the run's verdict without what other jobs have to answer for."""
    checks = tuple(c for c in verdict.checks if c.kind in ("verify", "metric", "plan"))
    return structs.replace(verdict, checks=checks, doubts=(), final=False)


def run_of_job(run: Run, job: Job) -> Run:
    """Return the job's rounds on its base, with the run's budget and what the run has learned."""
    settings, baseline = run.settings, run.baseline
    if job.task:
        settings = _for_task(settings, job.base_verdict)
        baseline = _baseline_of_task(run, job, settings.verify)
    start = structs.replace(
        run.latest_start,
        settings=as_layer(settings),
        branch=job.branch,
        own_branch="",
        target_branch=run.branch,
        plan=run.plan,
        lessons="".join(f"- {x.item.label}: {x.item.text}\n" for x in current_lessons(run)),
        inherits=(),
        private=(),
        review=None,
        commit=job.base,
        baseline=baseline,
        verdict=job.base_verdict,
    )
    rounds = tuple(_as_own(round, job) for round in run.rounds_of(job))
    earlier = (r for r in run.inherited if r.unmerged and job.task and r.task == job.task)
    unchecked = job.base_verdict if job.base_verdict.tree == job.tree else Verdict(job.tree)
    return replace(
        replay.from_start(run.name, start),
        job=job,
        tip=job.tip,
        verdict=run.verdict_of(job) or unchecked,
        rounds=rounds,
        inherited=tuple(structs.replace(_as_own(round, job), verdict=None) for round in earlier),
        rounds_at_last_end=job.rounds_at_last_end,
        rounds_at_last_start=job.rounds_at_last_end,
        usage=run.usage,
        seconds=run.seconds,
        granted=run.granted,
        flaky=run.flaky,
    )


def run_of_attempt(run: Run, number: int) -> Run:
    """Return the latest attempt with this number, for a person to look at or to apply."""
    attempts = {job.attempt: job for job in run.jobs.values() if job.attempt}
    if not (job := attempts.get(number)):
        known = ", ".join(map(str, sorted(attempts)))
        raise RalphError(
            f"{run.name} has no attempt {number}.",
            f"It has: {known}" if known else "Only a run with --attempts has any.",
        )
    own = run_of_job(run, job)
    rounds = tuple(structs.replace(round, dropped=False) for round in own.rounds)
    own = replace(own, rounds=rounds, end=job.end or End(outcome="interrupted"))
    if not job.is_finished:
        return own
    # A job may land while it awaits approval, and gets no review. Merged by itself, it may not.
    verdict = with_doubt_if_unchecked(own.gate_spec, own.verdict).with_grants(run.granted)
    own = replace(own, verdict=verdict)
    return replace(own, end=end_if_finished(own, TaskQueue(), may_go_on=False))


def _for_task(settings: Settings, base: Verdict) -> Settings:
    """Return the settings of a task's gate, which asks only for a promise and no regression."""
    results = ((command, base.result_of("verify", command)) for command in settings.verify)
    verify = tuple(command for command, result in results if not result or is_comparable(result))
    return replace(
        settings,
        verify=verify,
        no_verify=settings.no_verify or bool(settings.verify and not verify),
        allow_failing=("*",),
        metric="",
        target="",
        min_iterations=0,
        no_promise=False,
    )


def _baseline_of_task(run: Run, job: Job, checks: tuple[str, ...]) -> Baseline:
    tests = {check.name: check.tests for check in job.base_verdict.checks if check.tests}
    found = run.baseline.found and structs.replace(run.baseline.found, commands=checks)
    tree = job.base_verdict.tree
    return structs.replace(
        run.baseline, tree=tree, tests=tests, test_ids=(), found=found, of_run=run.baseline.tree
    )


def _as_own(round: Round, job: Job) -> Round:
    task = None if job.task else round.task
    return structs.replace(round, job=0, unmerged=False, landing=None, task=task)
