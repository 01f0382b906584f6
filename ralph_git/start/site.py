"""Where a run works: in this checkout, or in a linked work tree on a branch of its own."""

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
from ralph_git.start import draft, inputs, lineage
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
    if request.clean_slate:
        if stopped := lineage.stopped_slate(project, request):
            return _of_run(project, request, stopped, tell)
        return _in_new_work_tree(project, replace(request, new=True), None, stack, tell)
    if request.worktree:
        earlier = lineage.unfinished_worktree_run(project, request)
        goal = lineage.goal(project, request).text
        if earlier and earlier.was_interrupted and earlier.start.goal == goal:
            return _of_run(project, request, earlier, tell)
        return _in_new_work_tree(project, request, earlier, stack, tell)
    return Site(project, request, is_fresh=request.needs_setup)


def _in_new_work_tree(
    project: Project, request: Request, earlier: Run | None, stack: ExitStack, tell: Tell
) -> Site:
    name, beacon = stack.enter_context(live.alive_as_new(project.repo, draft.wished_name(request)))
    there = stack.enter_context(_fresh(project, request, name, earlier, tell))
    request = replace(request, given=request.given | _lessons(project, request), name=name)
    previous = earlier.name if earlier else None
    return Site(there, request, previous, (name, beacon), project.repo.branch, is_fresh=True)


def _of_run(project: Project, request: Request, run: Run, tell: Tell) -> Site:
    origin = run.start.origin
    is_fresh = origin is not None and run.start.branch not in linked.checkouts(project.repo)
    repo = linked.checkout_of(project.repo, run)
    if repo.top != project.repo.top:
        tell(Notice(f"working in {repo.top}"))
    there = Project(repo, repo.top / run.start.directory)
    return Site(there, replace(request, resume=True), run.name, origin=origin, is_fresh=is_fresh)


def _lessons(project: Project, request: Request) -> Layer:
    """They are only read, so they stay where they are."""
    settings = None if request.clean_slate else config.load(project.directory, request.given)
    file = settings.lessons if settings else request.given.get("memory.lessons")
    return {"memory.lessons": str(project.directory / file)} if file else {}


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
