"""Where a run works: in this checkout, or in a linked work tree on a branch of its own."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ralph_git import config
from ralph_git.errors import Refusal
from ralph_git.events import Notice, Tell
from ralph_git.history import linked, live, runs
from ralph_git.history.live import Beacon
from ralph_git.run import Run
from ralph_git.settings import Layer
from ralph_git.start import draft, inputs
from ralph_git.start.request import GOAL_FILES, GOAL_KEYS, Project, Request


class Site(NamedTuple):
    project: Project
    request: Request
    previous: str | None = None  # known beforehand, where it is not just the branch's latest run
    claimed: tuple[str, Beacon] | None = None  # a fresh work tree is named after its run
    origin: str | None = None
    is_fresh: bool = False  # it has no ignored files yet


def choose(project: Project, request: Request, stack: ExitStack, tell: Tell) -> Site:
    if request.resume:
        return _of_run(project, request, runs.choose(project.repo, request.run), tell)
    if not (request.worktree or request.clean_slate):
        return Site(project, request, is_fresh=request.needs_setup)
    if request.clean_slate and (stopped := _stopped_slate(project, request)):
        return _of_run(project, request, stopped, tell)
    earlier = None if request.new or request.clean_slate else _unfinished(project, request)
    is_same = earlier and _goal(project, request).text == earlier.start.goal
    if earlier and is_same and draft.was_interrupted(earlier):
        return _of_run(project, request, earlier, tell)
    claimed = stack.enter_context(live.alive_as_new(project.repo, draft.wished_name(request)))
    there = stack.enter_context(_fresh(project, request, claimed[0], earlier, tell))
    given = request.given | _lessons(project, request)
    request = replace(request, given=given, new=request.new or request.clean_slate, name=claimed[0])
    return Site(
        there, request, earlier.name if earlier else None, claimed, project.repo.branch, True
    )


def _of_run(project: Project, request: Request, run: Run, tell: Tell) -> Site:
    is_fresh = run.start.origin is not None and run.start.branch not in linked.checkouts(
        project.repo
    )
    repo = linked.checkout_of(project.repo, run)
    if repo.top != project.repo.top:
        tell(Notice(f"working in {repo.top}"))
    there = Project(repo, repo.top / run.start.directory)
    return Site(there, replace(request, resume=True), run.name, None, run.start.origin, is_fresh)


def _stopped_slate(project: Project, request: Request) -> Run | None:
    """The latest run of this very command, if it was interrupted."""
    repo, flags = project.repo, json.loads(json.dumps(request.given))  # as they are stored

    def is_same_command(run: Run) -> bool:
        first, is_named = run.first, run.name.startswith(request.name)
        has_goal = first.goal == request.goal.strip() if request.goal else bool(first.goal_file)
        is_here = (first.origin, first.directory) == (repo.branch, project.prefix)
        return first.clean_slate and is_named and is_here and has_goal and first.given == flags

    run = None if request.new else next(filter(is_same_command, runs.each(repo)), None)
    return (
        run if run and draft.was_interrupted(run) and not live.is_running(repo, run.name) else None
    )


def _unfinished(project: Project, request: Request) -> Run | None:
    """The latest worktree run for the same goal or goal file, if its work is still waiting."""
    repo, goal = project.repo, _goal(project, request)
    file = goal.file and project.from_top(goal.file)

    def is_same_job(run: Run) -> bool:
        start = run.start
        is_for_here = (start.origin, start.directory) == (repo.branch, project.prefix)
        has_goal = start.goal == goal.text or file in start.frozen
        return is_for_here and has_goal and run.name.startswith(request.name)

    run = next((r for r in runs.each(repo) if is_same_job(r) and not r.start.clean_slate), None)
    is_waiting = run and not live.is_running(repo, run.name) and linked.is_unmerged(repo, run)
    return run if run and is_waiting and not run.done else None


def _lessons(project: Project, request: Request) -> Layer:
    """They are only read, so they stay where they are."""
    settings = None if request.clean_slate else config.load(project.directory, request.given)
    file = settings.lessons if settings else request.given.get("memory.lessons")
    return {"memory.lessons": str(project.directory / file)} if file else {}


def _goal(project: Project, request: Request) -> inputs.Source:
    return inputs.read_goal(project, config.load(project.directory, request.given), request.goal)


@contextmanager
def _fresh(
    project: Project, request: Request, name: str, earlier: Run | None, tell: Tell
) -> Iterator[Project]:
    """Removed again if no run came of it."""
    home = project.repo
    base = linked.resolve_base(home, earlier.start.branch if earlier else request.base, tell)
    repo = linked.create(home, name, base)
    try:
        there = Project(repo, repo.top / project.prefix)
        there.directory.mkdir(parents=True, exist_ok=True)
        for path in _to_bring(project, request, with_plan=earlier is None):
            if not (request.clean_slate and (repo.top / path).exists()):
                (repo.top / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(home.top / path, repo.top / path)
        _refuse_uncommitted_goal(project, there, request)
        tell(Notice(f"working on the branch {repo.branch}, in {repo.top}"))
        yield there
    finally:
        if not runs.exists(home, name):
            linked.remove(home, repo.top, repo.branch)


def _refuse_uncommitted_goal(here: Project, there: Project, request: Request) -> None:
    is_usual = request.goal is None and "goal.promptFile" not in request.given
    if is_usual and here.find("PROMPT.md") and not any(map(there.find, GOAL_FILES)):
        raise Refusal(
            "PROMPT.md is not committed, and a clean slate starts from what is.",
            "Commit it, or add: --prompt-file PROMPT.md",
        )


def _to_bring(project: Project, request: Request, with_plan: bool) -> list[str]:
    """The user's goal, plan and config. A clean slate takes only what was named outright."""
    if request.clean_slate:
        files = [Path(request.given[key]) for key in GOAL_KEYS if key in request.given]
        paths = [project.from_top(file) for file in files]
    else:
        written = inputs.read(project, config.load(project.directory, request.given), request.goal)
        plan = [project.from_top(written.plan.file)] if written.plan.file and with_plan else []
        paths = [*written.frozen(project), *plan]
    return [path for path in paths if path and (project.repo.top / path).is_file()]
