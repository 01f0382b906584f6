"""Resolving what a run starts with: its settings, inputs, name, sandbox and agent."""

import posixpath
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph_git import templates
from ralph_git.agents import registry
from ralph_git.agents.base import Agent
from ralph_git.agents.cli_agent import open_agent
from ralph_git.config.load import load_settings, merge_layers
from ralph_git.config.settings import Settings, as_layer
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git import trees
from ralph_git.history.branch import own_branch_for
from ralph_git.history.files import RunFiles
from ralph_git.history.heartbeat import HeartbeatWriter, claim_name, claim_new_name
from ralph_git.loop.prompt import build_prompt
from ralph_git.memory import instructions
from ralph_git.memory.instructions import SKILLS, Skill
from ralph_git.model import replay
from ralph_git.model.journal import Start
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.plans.plan import parse_plan
from ralph_git.plans.queue import TaskQueue
from ralph_git.runner import inputs
from ralph_git.runner.checkout import Checkout, valid_or_new_name
from ralph_git.runner.holdout import refuse_if_not_hidden, with_holdout
from ralph_git.runner.inputs import InputFile, Inputs
from ralph_git.runner.issue import issue_plan
from ralph_git.runner.project import Project
from ralph_git.runner.resume import Inherit, New, Resume, StartMode
from ralph_git.runner.sandboxing import project_sandbox
from ralph_git.runner.withheld import refuse_if_not_given_again, refuse_without_private_plan
from ralph_git.runner.work_trees import open_site
from ralph_git.sandbox.policy import Sandbox
from ralph_git.workspace.site import Site


class PendingRun(NamedTuple):
    """A run that is about to start or resume, with all that is settled. Nothing is recorded yet."""

    run: Run  # its latest start has no commit, verdict and baseline
    mode: StartMode
    plan: InputFile
    sandbox: Sandbox
    skip_if_green: bool
    allow_dirty: bool

    @property
    def start(self) -> Start:
        return self.run.latest_start


def prepare_run(checkout: Checkout, mode: StartMode, name: str) -> PendingRun:
    """Read the settings and inputs, and refuse what is wrong with them. Nothing is changed."""
    project, task = checkout.project, checkout.task
    earlier = mode.run.latest_start if mode.run else None
    stored = mode.run.latest_start.overrides if isinstance(mode, Resume) else {}
    overrides = merge_layers(stored, task.overrides)
    configured = load_settings(project.directory, overrides)
    if isinstance(mode, Resume):
        refuse_if_not_given_again(mode.run, configured)
        refuse_without_private_plan(project.repo, mode.run)
    run_inputs, frozen = _read_inputs(project, configured, task, mode.run)
    settings = _with_agent(configured, project, task.client)
    settings = with_holdout(project, _with_earlier_checks(settings, mode.run))
    target_branch = checkout.target_branch
    if isinstance(mode, Resume) and project.repo.branch == mode.run.branch:
        target_branch = mode.run.latest_start.target_branch
    is_in_checkout = target_branch is None and bool(settings.in_checkout or task.client)
    settings = replace(settings, in_checkout=is_in_checkout, review=settings.is_reviewed)
    arrives = target_branch is None and not is_in_checkout
    sandbox = project_sandbox(project, settings)
    refuse_if_not_hidden(settings, sandbox)
    start = Start(
        goal=run_inputs.goal.text,
        settings=as_layer(settings),
        overrides=overrides,
        goal_file=run_inputs.goal.file.name if run_inputs.goal.file else "",
        branch=project.repo.branch,
        own_branch=own_branch_for(project.repo, name) if arrives else "",
        directory=project.prefix,
        plan=_plan_path(project, run_inputs.plan),
        frozen=frozen,
        agent_settings=() if task.client else _agent_settings(project, settings),
        template=run_inputs.template.text,
        instructions=instructions.read_instructions(project.directory),
        skills=_skills_text(project) if settings.agent_cmd else "",
        lessons=run_inputs.lessons or (earlier.lessons if earlier else ""),
        target_branch=target_branch,
        base=task.base,
        issue=task.issue,
        client=task.client,
        clean_slate=task.clean_slate,
        sandbox=sandbox.kind,
    )
    start = _inheriting(start, mode.run) if isinstance(mode, Inherit) else start
    run, flags = _with_start(mode, name, start), (task.skip_if_green, task.allow_dirty)
    return PendingRun(run, mode, run_inputs.plan, sandbox, *flags)


def claim(checkout: Checkout, mode: StartMode) -> AbstractContextManager[HeartbeatWriter]:
    """Claim the run's name, for as long as it works."""
    if isinstance(mode, Resume):
        return claim_name(checkout.project.repo, mode.run.name)
    if checkout.claimed:
        return nullcontext(checkout.claimed)
    return claim_new_name(checkout.project.repo, valid_or_new_name(checkout.task.name))


@contextmanager
def open_run(
    checkout: Checkout, pending: PendingRun, heartbeat: HeartbeatWriter, events: EventBus
) -> Iterator[tuple[Site, Agent]]:
    """Start the heartbeat, and open the run's sandbox and its agent."""
    project, run = checkout.project, pending.run
    with events.subscribe(heartbeat):
        heartbeat.write()
        events.run_name = run.name
        queue = TaskQueue(parse_plan(pending.plan.text, run.plan) if run.plan else ())
        build_prompt(run, queue, RunFiles(project.repo.home, run.name))  # refuse a broken template
        with (
            open_site(project, run.settings, pending.sandbox, events, run, heartbeat.path) as site,
            open_agent(run.settings, events, checkout.task.agent_env) as agent,
        ):
            yield site, agent


def _with_start(mode: StartMode, name: str, start: Start) -> Run:
    match mode:
        case Resume(run):
            return replay.apply(run, start)
        case Inherit(run):
            return replay.from_start(name, start, (*run.inherited, *run.rounds))
        case New():
            return replay.from_start(name, start)


def _inheriting(start: Start, earlier: Run) -> Start:
    inherits = (*earlier.first_start.inherits, earlier.name)
    is_same_work = earlier.latest_start.goal == start.goal and not earlier.done
    review = earlier.review if is_same_work else None
    granted = tuple(sorted(earlier.granted))
    return structs.replace(start, inherits=inherits, granted=granted, review=review)


def _read_inputs(
    project: Project, settings: Settings, task: Task, earlier: Run | None
) -> tuple[Inputs, tuple[str, ...]]:
    """Return the inputs and the frozen paths. --resume takes the goal from the journal."""
    if earlier and _keeps_plan(project, settings, task, earlier):
        settings = replace(settings, prd=str(project.repo.top / earlier.plan))
    if not (earlier and task.resume):
        run_inputs = inputs.read_inputs(project, settings, task.goal)
        run_inputs = run_inputs._replace(plan=issue_plan(project, task) or run_inputs.plan)
        return run_inputs, run_inputs.frozen_paths(project)
    run_inputs = Inputs(
        goal=InputFile(earlier.latest_start.goal),
        plan=inputs.read_plan(project, settings) if settings.prd else InputFile(),
        template=inputs.read_template(project, settings),
        lessons=inputs.read_lessons(project, settings),
    )
    return run_inputs, earlier.latest_start.frozen


def _keeps_plan(project: Project, settings: Settings, task: Task, earlier: Run) -> bool:
    """Return whether the earlier run's plan goes on, though it was written for it or has moved."""
    named = settings.prd and project.repo_path(Path(settings.prd))
    if not earlier.plan or (settings.prd and named not in (earlier.first_start.plan, earlier.plan)):
        return False
    if task.resume:
        return True
    if task.goal is None and not settings.prd and inputs.read_plan(project, settings).file:
        return False
    has_same_goal = inputs.read_goal(project, settings, task.goal).text == earlier.latest_start.goal
    return has_same_goal and (project.repo.top / earlier.plan).is_file()


def _with_agent(settings: Settings, project: Project, client: str) -> Settings:
    """A client in an editor may not be on PATH, which only a planner and a review need."""
    if client and not (settings.agent or settings.agent_cmd) and shutil.which(client):
        settings = replace(settings, agent=client)
    is_asked_for = settings.review or settings.review_model or settings.plan_model
    if client and not (is_asked_for or settings.agent_cmd or shutil.which(settings.agent)):
        return replace(settings, agent=settings.agent or client, review=False)
    return registry.choose_agent(settings, project.directory)


def _with_earlier_checks(settings: Settings, earlier: Run | None) -> Settings:
    """Take over the checks that an earlier run was given. Found ones are in its baseline."""
    if not earlier or settings.verify or settings.no_verify:
        return settings
    settings = replace(settings, junit=settings.junit or earlier.settings.junit)
    if earlier.baseline.found or "gate.verify" in earlier.latest_start.withheld:
        return settings
    return replace(settings, verify=earlier.settings.verify)


def _agent_settings(project: Project, settings: Settings) -> tuple[str, ...]:
    """Return the agent's settings files, which the sandbox cannot protect while missing.

    They are not frozen for a client's own session, which writes them itself.
    """
    names = (name for name in registry.project_settings_files(settings) if not name.endswith("/"))
    return tuple(posixpath.join(project.prefix, name) for name in names)


def _skills_text(project: Project) -> str:
    found = instructions.read_skills(project.directory).values()
    skills = [skill for skill in found if isinstance(skill, Skill)]
    return templates.render("skills.md.j2", skills=skills, folder=SKILLS) if skills else ""


def _plan_path(project: Project, plan: InputFile) -> str:
    if plan.file and not project.repo_path(plan.file):
        raise RalphError(
            f"the plan {plan.file} is outside the repository, so its changes cannot be committed.",
            "Copy it into the project.",
        )
    path, repo = project.repo_path(plan.file) if plan.file else "", project.repo
    if submodule := trees.enclosing_submodule(repo, repo.tree_of(repo.head), path):
        raise RalphError(
            f"the plan {path} is in the submodule {submodule}, where no round can commit.",
            "Copy it into the project, or run ralph inside the submodule.",
        )
    return path
