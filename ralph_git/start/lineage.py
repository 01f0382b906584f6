"""Which earlier run a request goes on with, or inherits from."""

import json

from ralph_git import config
from ralph_git.history import linked, live, runs
from ralph_git.run import Run
from ralph_git.start import inputs
from ralph_git.start.request import Project, Request


def previous_here(project: Project) -> str | None:
    """The latest run on this branch, in this directory."""
    here = (project.repo.branch, project.prefix)
    alike = (r for r in runs.each(project.repo) if (r.start.branch, r.start.directory) == here)
    return next((run.name for run in alike if _belongs_here(project, run)), None)


def forerunner(project: Project, previous: Run | None) -> Run | None:
    """The run to inherit from. Its rounds may have come here from another branch, edits and all."""
    repo, head = project.repo, project.repo.head
    if not head or (previous and previous.was_interrupted):
        return previous
    for run in runs.each(repo):
        if previous and run.name == previous.name:
            break
        if (
            run.last
            and run.start.directory == project.prefix
            and repo.contains(head, run.last.commit)
        ):
            return runs.load(repo, run.name)
    return previous


def is_same_run(project: Project, request: Request, run: Run) -> bool:
    is_here = run.start.branch == project.repo.branch and run.name.startswith(request.name)
    if not (is_here and run.was_interrupted):
        return False
    settings = config.load(project.directory, run.start.given, request.given)
    return inputs.read_goal(project, settings, request.goal).text == run.start.goal


def stopped_slate(project: Project, request: Request) -> Run | None:
    """The latest clean-slate run of this very command, if it was interrupted."""
    flags = json.loads(json.dumps(request.given))  # as they are stored
    for run in _made_for_here(project, request):
        first = run.first
        has_goal = first.goal == request.goal.strip() if request.goal else first.goal_file
        if first.clean_slate and has_goal and first.given == flags:
            return run if run.was_interrupted and _is_idle_here(project, run) else None
    return None


def unfinished_worktree_run(project: Project, request: Request) -> Run | None:
    """The latest one for the same goal or goal file, if its work is still waiting."""
    wanted = goal(project, request)
    file = wanted.file and project.from_top(wanted.file)
    for run in _made_for_here(project, request):
        if not run.first.clean_slate and (
            run.start.goal == wanted.text or file in run.start.frozen
        ):
            is_waiting = _is_idle_here(project, run) and linked.is_unmerged(project.repo, run)
            return run if is_waiting and not run.done else None
    return None


def goal(project: Project, request: Request) -> inputs.Source:
    return inputs.read_goal(project, config.load(project.directory, request.given), request.goal)


def _made_for_here(project: Project, request: Request) -> list[Run]:
    here = (project.repo.branch, project.prefix)
    every = () if request.new else runs.each(project.repo)
    named = (run for run in every if run.name.startswith(request.name))
    return [run for run in named if (run.start.origin, run.start.directory) == here]


def _is_idle_here(project: Project, run: Run) -> bool:
    return live.ran_here(project.repo, run.name) and not live.is_running(project.repo, run.name)


def _belongs_here(project: Project, run: Run) -> bool:
    """The branch's name is not enough for a fetched run, or on a detached HEAD."""
    repo, head = project.repo, project.repo.head
    if head and repo.contains(head, run.first.commit):
        return True
    began_at_head = head in [str(id) for id in repo.commit(run.first.commit).parent_ids]
    return live.ran_here(repo, run.name) and bool(repo.branch or (not run.end and began_at_head))
