"""What a run refuses, says and warns about before anything is spent."""

import re
import shlex
from collections.abc import Iterator
from itertools import islice

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.github.publish import check_before_run
from ralph_git.loop import stop
from ralph_git.memory import instructions
from ralph_git.model.run import Run
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.queue import TaskQueue
from ralph_git.plans.waves import waves
from ralph_git.report.next_steps import advised_cap
from ralph_git.runner import inputs
from ralph_git.runner.agent_preflight import announce_agents, refuse_broken_own_sandbox
from ralph_git.runner.job_run import unfinished_tasks
from ralph_git.runner.project import Project
from ralph_git.runner.resume import Inherit, Resume
from ralph_git.runner.start import PendingRun
from ralph_git.text import join_names, one_line, other_promises, plural


def refuse_if_it_cannot_work(pending: PendingRun, project: Project, events: EventBus) -> None:
    settings = pending.run.settings
    if settings.pr:
        resumed = pending.mode.run if isinstance(pending.mode, Resume) else None
        check_before_run(project.repo, resumed, events)
    _refuse_if_limit_reached(pending)
    if pending.start.client:
        _refuse_if_not_for_a_session(pending.run)
    else:
        refuse_broken_own_sandbox(settings, pending.sandbox)
    refuse_if_not_parallel(pending)
    plan = pending.start.plan
    is_open = plan and any(item.is_open for item in parse_plan(pending.plan.text, plan))
    if is_open and pending.sandbox.protects(
        project.repo.home / plan, project.repo.home / project.prefix
    ):
        raise RalphError(
            f"the sandbox keeps {plan} read-only, so the agent could never tick a task.",
            "Move it to another directory of the project, and name it with --prd.",
        )


def announce_plan(run: Run, queue: TaskQueue, events: EventBus) -> None:
    """Warn of a plan that this run cannot finish, or that holds up nothing."""
    if not (tasks := queue.counts):
        if run.plan:
            events.warn(
                f"{run.plan} has no tasks, so it is given as requirements, and nothing checks "
                "that they are met. A task is a line like: - [ ] TITLE"
            )
        return
    if tasks.optional:
        events.info(f"left out as optional or skipped: {join_names(queue.left_out, 5)}")
    left = run.settings.max_iterations - len(run.rounds)
    if tasks.open > left:
        events.warn(
            f"{run.plan} has {plural(tasks.open, 'open task')}, and a round takes one, but the cap "
            f"leaves {plural(left, 'round')}. To finish, raise it: "
            f"-n {advised_cap(run, tasks.open)}"
        )
    for item, skipped in islice(queue.after_skipped(), 5):
        events.warn(
            f'"{one_line(item.title)}" depends on "{one_line(skipped.title)}", which is skipped. '
            "It comes last, and without that. To drop it too: ralph tasks --skip TASK"
        )


def refuse_if_not_parallel(pending: PendingRun) -> None:
    """Refuse --jobs and --scheduler if there is nothing to work on side by side."""
    settings, plan = pending.run.settings, pending.start.plan
    if settings.in_checkout and pending.run.uses_jobs:
        raise RalphError(
            "--in-checkout has room for one agent, and each job needs a work tree of its own.",
            "Drop it, or work alone: -j 1",
        )
    if settings.scheduler and settings.copy:
        raise RalphError(
            "--copy would send your untracked files to the cluster, which --scheduler never does.",
            "Put them on the workers, and bring them in with --setup.",
        )
    if not settings.is_parallel or settings.attempts > 1 or (settings.plan_model and not plan):
        return
    if not (items := parse_plan(pending.plan.text, plan) if plan else ()):
        flag = "--jobs" if settings.jobs > 1 else "--scheduler"
        cause = _why_no_plan(pending.run)
        lack = f"{plan} has no tasks" if plan else f"this run has no plan{cause}"
        raise RalphError(
            f"{flag} works on the tasks of a plan, and {lack}.",
            "Name one with --prd, have --plan-model write one, or try one goal with "
            "--attempts N. To work on it alone: -j 1",
        )
    waves(items)  # refuses a cycle


def _refuse_if_not_for_a_session(run: Run) -> None:
    if run.is_worktree_run or run.uses_jobs:
        raise RalphError(
            "/ralph:loop works in this checkout, with one agent.",
            "For a work tree, --jobs or --attempts, use /ralph:run. Over a config's jobs: -j 1",
        )


def _refuse_if_limit_reached(pending: PendingRun) -> None:
    """Refuse to resume a run that would end again at once."""
    if not isinstance(pending.mode, Resume) or pending.mode.run.was_interrupted:
        return
    run = pending.run
    if (end := stop.decide(run)) and end.outcome == "cap":
        cap = advised_cap(run, run.verdict.tasks.open if run.verdict.tasks else 0)
        raise RalphError(
            f"{run.name} has reached its cap of {plural(len(run.rounds), 'round')}.",
            f"Raise the cap: ralph run --resume --run {run.name} -n {cap}",
        )
    if end:
        raise RalphError(
            f"{run.name} cannot resume: {end.reason}.", "Give --resume a higher limit."
        )


def announce(pending: PendingRun, project: Project, events: EventBus) -> None:
    """Say what was chosen for the run, and warn of likely mistakes."""
    run, settings, mode = pending.run, pending.run.settings, pending.mode
    agent = " ".join(filter(None, (settings.agent or settings.agent_cmd, settings.model)))
    agent = f"this session of {client}" if (client := pending.start.client) else agent
    if run.is_worktree_run and not isinstance(mode, Resume):
        events.info(f"working on the branch {run.branch}, in {project.repo.top}")
    events.info(f"{'resuming' if isinstance(mode, Resume) else 'run'} {run.name}, agent: {agent}")
    if isinstance(mode, Inherit):
        events.info(f"inheriting the memory and baseline of {mode.run.name} (--new starts without)")
        if mode.run.settings.allow_host and not settings.allow_host:
            events.warn("that run had --allow-host, and this one has an open network")
        if mode.run.settings.holdout and not settings.holdout:
            events.warn("that run had --holdout, and this one neither runs nor hides those tests")
        branches = join_names(job.branch for job in unfinished_tasks(mode.run))
        if branches and not run.uses_jobs:
            events.warn(f"unfinished work stays on {branches}; --jobs would take it up")
    if (
        isinstance(mode, Inherit)
        and settings.verify
        and "gate.verify" not in pending.start.overrides
    ):
        events.info(f"the checks: {'; '.join(settings.verify)}")
    if parts := join_names(map(instructions.part_file, pending.start.instructions)):
        events.info(f"instructions: {parts}")
    for warning in _input_warnings(run, project):
        events.warn(warning)
    announce_agents(settings, pending.sandbox, events, client)
    if hooks := project.repo.commit_hooks():
        names, is_check = ", ".join(hook.name for hook in hooks), hooks[0].name == "pre-commit"
        hint = f"; to make one a check: --verify {hooks[0]}" if is_check else ""
        events.info(f"commits skip your hooks ({names}){hint}")


def _why_no_plan(run: Run) -> str:
    # A resume takes its goal from the journal, so only the first start names the file.
    first = run.first_start
    return (
        ""
        if first.goal_file
        else f", since the goal is an {'issue' if first.issue else 'argument'}"
    )


def _input_warnings(run: Run, project: Project) -> Iterator[str]:
    start, directory = run.latest_start, project.directory
    plan = next((name for name in inputs.PLAN_FILES if (directory / name).is_file()), "")
    if plan and not start.plan and not inputs.is_placeholder(directory / plan):
        yield f"{plan} is not used{_why_no_plan(run)}. To use it: --prd {plan}"
    if re.fullmatch(r"[\w./-]{1,200}\.(md|txt)", start.goal):
        yield f'the goal is the word "{start.goal}". For that file: --prompt-file {start.goal}'
    promise = run.settings.completion_promise
    if not run.settings.no_promise and (words := other_promises(start.goal, promise)):
        yield (
            f"the goal asks for <promise>{words[0]}</promise>, but only {promise} ends this run. "
            f"To use the goal's word: --completion-promise {shlex.quote(words[0])}"
        )
