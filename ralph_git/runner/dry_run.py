"""--dry-run: the next prompt and the agent's command line, with nothing run or changed."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from ralph_git.agents import registry
from ralph_git.agents.base import SessionRequest
from ralph_git.agents.cli_session import SessionDirectory, make_adapter
from ralph_git.events import EventBus
from ralph_git.gate.detect.find import guess_for_checkout
from ralph_git.history import runs
from ralph_git.history.files import OUTPUT, PROMPT, RunFiles
from ralph_git.history.queue import load_queue
from ralph_git.loop.prompt import Prompt, build_prompt
from ralph_git.model.found import FoundChecks
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.plans.queue import TaskQueue
from ralph_git.runner.checkout import Checkout, valid_or_new_name
from ralph_git.runner.issue import with_issue
from ralph_git.runner.job_run import new_job, run_of_job
from ralph_git.runner.preflight import refuse_if_not_parallel
from ralph_git.runner.project import Project, open_project
from ralph_git.runner.resume import choose_mode, latest_run_here
from ralph_git.runner.start import prepare_run


def prompt_and_command(task: Task, events: EventBus) -> tuple[Prompt, list[str]]:
    project = open_project(Path(task.directory))
    task = with_issue(project, task, events)
    mode = choose_mode(project, task, _previous_run(project, task))
    pending = prepare_run(Checkout(project, task), mode, valid_or_new_name(task.name))
    refuse_if_not_parallel(pending)
    run = _with_likely_checks(project, pending.run, mode.run)
    settings, files = run.settings, RunFiles(project.repo.home, run.name)
    system_bytes = registry.max_system_bytes(settings)
    queue = load_queue(project.repo, run, lambda _repo, _run: pending.plan.text)
    if run.uses_jobs and settings.attempts == 1 and queue.ready_side_by_side:
        run = run_of_job(run, new_job(run, queue.ready_side_by_side[0]))
        queue = TaskQueue(feedback=queue.feedback)
    prompt = build_prompt(run, queue, files, system_bytes)
    file, log = (files.path(run.next_number, kind) for kind in (PROMPT, OUTPUT))
    request = SessionRequest(file, log, {}, settings.model, dollars_left=settings.max_cost or None)
    scratch = SessionDirectory(Path("SCRATCH"))
    adapter = make_adapter(settings, request, pending.sandbox, project.directory, scratch)
    return prompt, adapter.argv()


def _with_likely_checks(project: Project, run: Run, earlier: Run | None) -> Run:
    if run.settings.verify or run.settings.no_verify:
        return run
    checks = (
        earlier.settings.verify if earlier else guess_for_checkout(project.repo, project.prefix)
    )
    baseline = structs.replace(run.baseline, found=FoundChecks(checks, has_tests=bool(checks)))
    return replace(run, settings=replace(run.settings, verify=checks), baseline=baseline)


def _previous_run(project: Project, task: Task) -> Run | None:
    if task.resume:
        return runs.load_or_latest(project.repo, task.run)
    name = None if task.worktree or task.clean_slate else latest_run_here(project)
    return runs.load(project.repo, name) if name else None
