"""Deciding whether a task starts a new run, resumes an earlier one, or inherits from it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ralph_git.config.load import load_settings
from ralph_git.git.repo import Repo
from ralph_git.history import heartbeat, runs
from ralph_git.history.branch import is_unmerged
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.runner.inputs import InputFile, read_goal
from ralph_git.runner.project import Project


@dataclass(frozen=True)
class New:
    run: None = None


@dataclass(frozen=True)
class Resume:
    run: Run


@dataclass(frozen=True)
class Inherit:
    """A new run that gets an earlier run's memory, checks and baseline."""

    run: Run


StartMode = New | Resume | Inherit


def choose_mode(project: Project, task: Task, previous: Run | None) -> StartMode:
    """Resume an interrupted run with the same goal, and inherit from any other that may go on."""
    if not previous or task.new or not (task.resume or _may_go_on(previous, task)):
        return New()
    if task.resume or _repeats_interrupted(project, task, previous):
        return Resume(previous)
    return Inherit(previous)


def latest_run_here(project: Project) -> str | None:
    """Return the name of the latest run on this branch and in this directory."""
    here = (project.repo.branch, project.prefix)
    every = runs.newest_first(project.repo)
    matching = (run for run in every if (run.branch, run.latest_start.directory) == here)
    return next((run.name for run in matching if _belongs_here(project.repo, run)), None)


def run_to_inherit(project: Project, previous: Run | None) -> Run | None:
    """Return `previous`, or a newer run from another branch whose rounds HEAD contains."""
    repo = project.repo
    if previous and previous.was_interrupted:
        return previous
    for run in runs.newest_first(repo):
        if previous and run.name == previous.name:
            break
        is_in_directory = run.latest_start.directory == project.prefix
        if is_in_directory and run.last_round and repo.contains(repo.head, run.last_round.commit):
            return runs.load(repo, run.name)
    return previous


def interrupted_clean_slate_run(project: Project, task: Task) -> Run | None:
    """Return the latest clean-slate run of this same command, if it was interrupted."""
    overrides = json.loads(json.dumps(task.overrides))  # tuples are stored as lists
    for run in _worktree_runs(project, task):
        first = run.first_start
        has_goal = first.goal == task.goal.strip() if task.goal else first.goal_file
        if first.clean_slate and has_goal and first.overrides == overrides:
            return run if run.was_interrupted and _ran_here_and_stopped(project.repo, run) else None
    return None


def unfinished_worktree_run(project: Project, task: Task, goal: InputFile) -> Run | None:
    """Return the latest worktree run for this goal, goal file or issue, if it may go on."""
    repo, path = project.repo, goal.file and project.repo_path(goal.file)
    for run in _worktree_runs(project, task):
        has_goal = run.latest_start.goal == goal.text or path in run.latest_start.frozen
        if (has_goal or run.is_for(task.issue)) and not run.first_start.clean_slate:
            is_resumable = _ran_here_and_stopped(repo, run) and is_unmerged(repo, run)
            return run if is_resumable and _may_go_on(run, task) else None
    return None


def _may_go_on(run: Run, task: Task) -> bool:
    """All runs of an issue share a pull request, so the next continues even one that is done."""
    return not run.done or run.is_for(task.issue)


def _repeats_interrupted(project: Project, task: Task, run: Run) -> bool:
    """Return whether the run was interrupted on this branch, and has the task's goal and name."""
    is_here = run.branch == project.repo.branch and run.name.startswith(task.name)
    if not (is_here and run.was_interrupted):
        return False
    settings = load_settings(project.directory, run.latest_start.overrides, task.overrides)
    return read_goal(project, settings, task.goal).text == run.latest_start.goal


def _worktree_runs(project: Project, task: Task) -> Iterator[Run]:
    """Yield the worktree runs that were started from here, newest first."""
    here = (project.repo.branch, project.prefix)
    for run in () if task.new else runs.newest_first(project.repo):
        start = run.latest_start
        if run.name.startswith(task.name) and (start.target_branch, start.directory) == here:
            yield run


def _ran_here_and_stopped(repo: Repo, run: Run) -> bool:
    return heartbeat.ran_here(repo, run.name) and not heartbeat.is_running(repo, run.name)


def _belongs_here(repo: Repo, run: Run) -> bool:
    """Return False for a run that was only fetched, or was made on another detached HEAD."""
    if repo.contains(repo.head, run.first_start.commit):
        return True
    crashed_at_head = not run.end and repo.head in repo.commit(run.first_start.commit).parents
    return heartbeat.ran_here(repo, run.name) and bool(repo.branch or crashed_at_head)
