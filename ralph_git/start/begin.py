"""From a request to a Job whose round 0 is recorded."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from msgspec import structs

from ralph_git import prompt, stop
from ralph_git.errors import Refusal
from ralph_git.events import Audience
from ralph_git.history import live, runs, worktree
from ralph_git.history.recorder import Recorder
from ralph_git.interrupt import Interrupt
from ralph_git.job import Job
from ralph_git.run import Run
from ralph_git.start import draft, equip, fresh_tree, lineage, recovery, round_zero, site
from ralph_git.start.draft import Draft
from ralph_git.start.remarks import remarks
from ralph_git.start.request import Project, Request
from ralph_git.start.site import Site
from ralph_git.text import plural


@contextmanager
def begin(
    project: Project, request: Request, interrupt: Interrupt, tell: Audience
) -> Iterator[Job]:
    with ExitStack() as stack:
        where = site.choose(project, request, stack, tell)
        work = stack.enter_context(worktree.claim(where.project.repo, tell))
        planned = _draft(where, work, tell)
        job = job_for(where, planned, work, interrupt, tell, stack)
        for remark in remarks(job, planned):
            tell(remark)
        if where.is_fresh:
            fresh_tree.set_up(job)
        if where.is_fresh and where.origin is not None:
            fresh_tree.refuse_if_checks_see_the_checkout(job)
        round_zero.record(job, planned._replace(start=job.run.start), where.request)
        yield job


def _draft(where: Site, work: worktree.WorkTree, tell: Audience) -> Draft:
    project, repo = where.project, work.repo
    repo.refuse_if_mid_operation()
    if where.claimed:
        previous = runs.load(repo, where.previous) if where.previous else None
    else:
        name = where.previous or lineage.previous_here(project)
        previous = recovery.recover(work, name, tell) if name else None
    if not (where.previous or where.request.new):
        previous = lineage.forerunner(project, previous)
    planned = draft.make(project, where.request, previous)
    if previous and planned.goes_on and not previous.was_interrupted:
        _refuse_if_spent(planned.as_run(previous.name))
    return planned


def job_for(
    where: Site,
    planned: Draft,
    work: worktree.WorkTree,
    interrupt: Interrupt,
    tell: Audience,
    stack: ExitStack,
) -> Job:
    project, repo, settings = where.project, work.repo, planned.settings
    box = equip.sandbox(project, settings)
    if planned.earlier and planned.goes_on:
        name = planned.earlier.name
        beacon = stack.enter_context(live.alive(repo, name))
    else:
        wish = draft.wished_name(where.request)
        name, beacon = where.claimed or stack.enter_context(live.alive_as_new(repo, wish))
    beacon.write()
    tell.listeners.append(beacon)
    # The sandbox cannot guard a settings file that does not exist yet, so those are frozen too.
    files = (n for n in equip.settings_files(planned.agent, settings) if not n.endswith("/"))
    start = structs.replace(
        planned.start,
        agent_settings=tuple(posixpath.join(project.prefix, file) for file in files),
        origin=where.origin,
        clean_slate=where.request.clean_slate,
        sandbox=box.kind,
    )
    history = Recorder(work, planned._replace(start=start).as_run(name), tell)
    prompt.compose(history.run, [], history.files)  # a broken template shows now
    runner = equip.runner(project, planned.agent, settings, box, beacon.path, tell)
    return Job(history, stack.enter_context(runner), interrupt, tell)


def _refuse_if_spent(run: Run) -> None:
    if (end := stop.decide(run)) and end.outcome == "cap":
        played = len(run.rounds)
        raise Refusal(
            f"{run.name} has had its {plural(played, 'round')}.",
            f"Raise the cap: ralph run --resume -n {played + 10}",
        )
    if end:
        raise Refusal(f"{run.name} cannot go on: {end.reason}.", "Give --resume a higher limit.")
