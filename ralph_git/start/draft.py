"""The run that a request amounts to: a new one, an heir of the last one, or that one going on."""

import secrets
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from ralph_git import config, guidance, templates
from ralph_git.agents import registry
from ralph_git.agents.base import Agent
from ralph_git.errors import Refusal
from ralph_git.history import runs
from ralph_git.rounds import Start
from ralph_git.run import Run
from ralph_git.settings import Settings, as_layer
from ralph_git.start import detect, inputs, lineage
from ralph_git.start.inputs import Inputs, Source
from ralph_git.start.request import Project, Request


class Draft(NamedTuple):
    start: Start  # with no commit, verdict or baseline yet
    settings: Settings
    plan: Source
    agent: type[Agent]
    earlier: Run | None  # the run that goes on, or that is inherited from
    goes_on: bool
    found_check: bool  # rather than was given one

    def as_run(self, name: str) -> Run:
        if self.earlier and self.goes_on:
            return self.earlier.after(self.start)
        inherited = (*self.earlier.inherited, *self.earlier.rounds) if self.earlier else ()
        return Run.begin(name, self.start, inherited)


def make(project: Project, request: Request, previous: Run | None) -> Draft:
    is_fresh_start = request.new or (previous and previous.done and not request.resume)
    earlier = None if is_fresh_start else previous
    goes_on = bool(earlier and (request.resume or lineage.is_same_run(project, request, earlier)))
    given = config.merge(earlier.start.given if earlier and goes_on else {}, request.given)
    settings = config.load(project.directory, given)
    if earlier and request.resume:
        written = _as_stored(project, settings, earlier)
    else:
        written = inputs.read(project, settings, request.goal)
    agent = registry.choose(settings, project.directory)
    if must_find := not (settings.verify or settings.no_verify):
        settings = _with_found_checks(project, settings, earlier)
    if not settings.agent_cmd:
        settings = replace(settings, agent=agent.name)
    start = Start(
        goal=written.goal.text,
        settings=as_layer(settings),
        given=given,
        goal_file=written.goal.file.name if written.goal.file else "",
        branch=project.repo.branch,
        directory=project.prefix,
        plan=_plan_path(project, written.plan),
        frozen=earlier.start.frozen if earlier and request.resume else written.frozen(project),
        template=written.template.text,
        instructions=guidance.own_instructions(project.directory),
        skills=_skills(project) if settings.agent_cmd else "",
        lessons=written.lessons or (earlier.start.lessons if earlier else ""),
        inherits=(*earlier.first.inherits, earlier.name) if earlier and not goes_on else (),
    )
    found_check = must_find and bool(settings.verify)
    return Draft(start, settings, written.plan, agent, earlier, goes_on, found_check)


def wished_name(request: Request) -> str:
    if request.name and not (runs.is_name(request.name) and len(request.name.encode()) <= 100):
        raise Refusal(
            f'"{request.name}" cannot name a run.',
            "Use up to 100 letters, digits, hyphens, underscores and inner dots.",
        )
    return request.name or f"{date.today():%Y%m%d}-{secrets.token_hex(2)}"


def _as_stored(project: Project, settings: Settings, run: Run) -> Inputs:
    """--resume keeps the goal that the run was started with, whatever its file says now."""
    plan = settings.prd or (run.start.plan and str(project.repo.top / run.start.plan))
    return Inputs(
        goal=Source(run.start.goal),
        plan=inputs.read_plan(project, replace(settings, prd=plan)) if plan else Source(),
        template=inputs.read_template(project, settings),
        lessons=inputs.read_lessons(project, settings),
    )


def _with_found_checks(project: Project, settings: Settings, earlier: Run | None) -> Settings:
    """The earlier run's first: an agent that deleted all tests must not have deleted the check."""
    if earlier and earlier.settings.verify:
        found = detect.Found(earlier.settings.verify, earlier.settings.junit)
    else:
        found = detect.checks(project.directory, project.repo.top)
    return replace(settings, verify=found.verify, junit=settings.junit or found.junit)


def _skills(project: Project) -> str:
    found = guidance.skills(project.directory).values()
    valid = [skill for skill in found if isinstance(skill, guidance.Skill)]
    return templates.render("skills.md.j2", skills=valid, folder=guidance.SKILLS) if valid else ""


def _plan_path(project: Project, plan: Source) -> str:
    if plan.file and not project.from_top(plan.file):
        raise Refusal(
            f"the plan {plan.file} is outside the repository, so its ticks cannot be committed.",
            "Copy it into the project.",
        )
    return project.from_top(plan.file) if plan.file else ""
