"""Choosing where a run reads its goal: in the checkout, or in the tree of a worktree run."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph_git.config.load import load_settings
from ralph_git.config.settings import Layer, Settings
from ralph_git.errors import RalphError, StorageError
from ralph_git.events import EventBus
from ralph_git.git import refs, remotes, worktrees
from ralph_git.git.repo import Repo
from ralph_git.history import plan_edits, private_inputs, runs
from ralph_git.history.branch import find_checkout, own_branch_for
from ralph_git.history.heartbeat import HeartbeatWriter, claim_new_name
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.runner import inputs
from ralph_git.runner.project import GOAL_FILES, GOAL_KEYS, Project
from ralph_git.runner.resume import (
    Inherit,
    New,
    Resume,
    StartMode,
    interrupted_clean_slate_run,
    unfinished_worktree_run,
)


class Checkout(NamedTuple):
    """Where a run's branch is checked out, and what choosing that has already decided."""

    project: Project
    task: Task  # adjusted to this checkout
    previous: str | None = None  # the run to resume or inherit from, if that is known already
    claimed: HeartbeatWriter | None = None  # set if the name was claimed to name a work tree
    target_branch: str | None = None  # for a linked work tree: the branch that it was made from


@contextmanager
def open_checkout(project: Project, task: Task, events: EventBus) -> Iterator[Checkout]:
    if task.resume:
        yield _checkout_of(project, task, runs.load_or_latest(project.repo, task.run), events)
        return
    if not (task.worktree or task.clean_slate):
        yield Checkout(project, task)
        return
    # A clean slate reads no config from the checkout.
    settings = None if task.clean_slate else load_settings(project.directory, task.overrides)
    match _worktree_mode(project, task, settings):
        case Resume(run):
            yield _checkout_of(project, task, run, events)
        case New(earlier) | Inherit(earlier):
            with _new_checkout(project, task, settings, earlier, events) as checkout:
                yield checkout


def valid_or_new_name(name: str) -> str:
    """Validate a run's name, or make one up if it is empty."""
    if name and not (runs.is_valid_name(name) and len(name.encode()) <= 100):
        raise RalphError(
            f'"{name}" cannot name a run.',
            "Use up to 100 letters, digits, hyphens, underscores and inner dots.",
        )
    return name or f"{date.today():%Y%m%d}-{secrets.token_hex(2)}"


def uncommitted_goal_error(name: str) -> RalphError:
    return RalphError(
        f"{name} is not committed, and a clean slate starts from a commit.",
        f"Commit it, or add: --prompt-file {name}",
    )


def _worktree_mode(project: Project, task: Task, settings: Settings | None) -> StartMode:
    if not settings:
        interrupted = interrupted_clean_slate_run(project, task)
        return Resume(interrupted) if interrupted else New()
    goal = inputs.read_goal(project, settings, task.goal)
    if not (earlier := unfinished_worktree_run(project, task, goal)):
        return New()
    is_same = earlier.was_interrupted and earlier.latest_start.goal == goal.text
    return Resume(earlier) if is_same else Inherit(earlier)


def _checkout_of(project: Project, task: Task, run: Run, events: EventBus) -> Checkout:
    plan_edits.refuse_unreadable_source(project.repo, run)
    repo, start = find_checkout(project.repo, run), run.latest_start
    if repo.top != project.repo.top:
        events.info(f"working in {repo.top}")
    run_project = Project(repo, repo.top / start.directory)
    task = structs.replace(task, resume=True)
    return Checkout(run_project, task, run.name, target_branch=start.target_branch)


@contextmanager
def _new_checkout(
    project: Project, task: Task, settings: Settings | None, earlier: Run | None, events: EventBus
) -> Iterator[Checkout]:
    """Add a work tree for a new run, and remove it again if the run is never recorded."""
    home = project.repo
    with claim_new_name(home, valid_or_new_name(task.name)) as claimed:
        name = claimed.run_name
        repo = _add_work_tree(home, name, earlier.branch if earlier else task.base, events)
        try:
            run_project = Project(repo, repo.top / project.prefix)
            paths = _input_paths(project, task, settings, with_plan=earlier is None)
            _copy_inputs(project, run_project, task, paths)
            if earlier:
                private_inputs.copy_missing(repo, earlier)
            overrides = task.overrides | _lessons_override(project, task, settings)
            new = task.new or task.clean_slate
            task = structs.replace(task, overrides=overrides, name=name, new=new)
            previous = earlier.name if earlier else None
            yield Checkout(run_project, task, previous, claimed, home.branch)
        finally:
            if not runs.exists(home, name):
                worktrees.discard(home, repo.top)
                refs.delete(home, refs.of_branch(own_branch_for(home, name)))


def _add_work_tree(home: Repo, name: str, base: str, events: EventBus) -> Repo:
    return worktrees.add(home, name, resolve_base(home, base, events), own_branch_for(home, name))


def resolve_base(repo: Repo, base: str, events: EventBus) -> str:
    """Return the commit that --base names. A remote's branch is fetched first."""
    remote, _, branch = base.partition("/")
    if branch and remote in remotes.names(repo):
        events.info(f"fetching {base}")
        try:
            remotes.fetch_branch(repo, remote, branch)
        except StorageError as error:
            raise RalphError(f"--base {base} cannot be fetched.", str(error)) from None
    if not (commit := repo.resolve(base or "HEAD", "commit")):
        hint = "Name a branch, tag or commit." if base else "Commit first, or drop --worktree."
        raise RalphError(f"{base or 'HEAD'} is no commit to start a work tree from.", hint)
    return commit


def _copy_inputs(source: Project, target: Project, task: Task, paths: list[str]) -> None:
    """Copy the goal, the plan and the config into a new work tree.

    A clean slate gets only the files that a flag names and that its work tree lacks.
    """
    target.directory.mkdir(parents=True, exist_ok=True)
    for path in filter(None, paths):
        original, copy = source.repo.top / path, target.repo.top / path
        if original.is_file() and not (task.clean_slate and copy.exists()):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(original, copy)
    uses_default = task.goal is None and "goal.promptFile" not in task.overrides
    if uses_default and source.find("PROMPT.md") and not any(map(target.find, GOAL_FILES)):
        raise uncommitted_goal_error("PROMPT.md")


def _input_paths(
    project: Project, task: Task, settings: Settings | None, with_plan: bool
) -> list[str]:
    if not settings:
        return [
            project.repo_path(Path(task.overrides[k])) for k in GOAL_KEYS if k in task.overrides
        ]
    run_inputs = inputs.read_inputs(project, settings, task.goal)
    plan = [project.repo_path(run_inputs.plan.file)] if run_inputs.plan.file and with_plan else []
    return [*run_inputs.frozen_paths(project), *plan]


def _lessons_override(project: Project, task: Task, settings: Settings | None) -> Layer:
    """Point --lessons at the user's checkout. The file is only read, so it needs no copy."""
    file = settings.lessons if settings else task.overrides.get("memory.lessons")
    return {"memory.lessons": str(project.directory / file)} if file else {}
