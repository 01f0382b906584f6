"""Opening the private work trees of a command, and removing them again."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError, Warn
from ralph_git.events import EventBus
from ralph_git.git import excludes, refs, saved, trees, worktrees
from ralph_git.git.repo import Repo
from ralph_git.history import heartbeat, old_formats, runs
from ralph_git.history.arrival import drop_own_branch, set_followed
from ralph_git.history.outgoing import given_to
from ralph_git.history.trailers import parse_trailers
from ralph_git.model.cancel import Cancelled
from ralph_git.model.run import Run
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, sandbox_for_checks, trusted_settings
from ralph_git.sandbox.policy import Sandbox
from ralph_git.sandbox.reaper import scratch_directory
from ralph_git.workspace import check_tree, removal
from ralph_git.workspace.check_tree import CheckPlace, open_check_tree
from ralph_git.workspace.ledger import job_branch, read_ledger
from ralph_git.workspace.removal import TearDown
from ralph_git.workspace.site import Site
from ralph_git.workspace.work_tree import tear_down
from ralph_git.workspace.workplace import open_site_services
from ralph_git.workspace.workspace import Workspace, open_workspace

_MAX_ROUNDS = 2000  # that are looked through for a person's commit


@contextmanager
def open_site(
    project: Project,
    settings: Settings,
    sandbox: Sandbox,
    events: EventBus,
    run: Run | None = None,
    heartbeat_file: Path | None = None,
    variables: Mapping[str, str] = {},
) -> Iterator[Site]:
    home, lends_all = project.at_home, not (run and run.first_start.clean_slate)
    lent_for = _last_tree_of_person(home.repo, run)
    with open_shell(home, sandbox, events.warn, run, heartbeat_file, variables) as shell:
        yield Site(home.repo, project.prefix, settings, shell, events, lent_for, lends_all)


def _last_tree_of_person(repo: Repo, run: Run | None) -> str:
    """Go back past the rounds that have arrived, since those installed and built nothing here."""
    start = run.first_start.commit if run else ""
    is_here = start and repo.has_object(start) and repo.contains(repo.head, start)
    tip = start if is_here else repo.head
    for commit in islice(repo.first_parents(tip), _MAX_ROUNDS) if tip else ():
        tip = commit.id
        if "\nRalph-" not in commit.message and not commit.subject.startswith("Merge ralph run"):
            break
    return repo.tree_of(tip)


@contextmanager
def open_checks(site: Site, workspace: Workspace) -> Iterator[CheckPlace]:
    """Yield a check tree for a command with no agent, and remove it afterwards."""
    name = f"@{workspace.id}"  # no run can have this name
    path = worktrees.path_of(workspace.repo, name + check_tree.SUFFIX)
    _discard_all(workspace.repo, name)  # a kill may have left them
    with ExitStack() as stack:
        stack.callback(_discard_all, workspace.repo, name)
        logs = stack.enter_context(scratch_directory(site.shell.env_marker))
        stack.callback(removal.remove_tree, site.checkout, path, partial(tear_down, site))
        opening = open_site_services(site, workspace.secrets, lambda number: logs / str(number))
        services = stack.enter_context(opening)
        stack.enter_context(refusing_dead_service())
        if site.settings.in_checkout and not workspace.repo.is_added_by_ralph:
            yield CheckPlace(site, workspace.with_shell(site.shell), services, name)
        else:
            yield stack.enter_context(open_check_tree(site, workspace, services, name))


def _discard_all(repo: Repo, name: str) -> None:
    for path in other_trees(repo, name):
        worktrees.discard(repo, path)


@contextmanager
def refusing_dead_service() -> Iterator[None]:
    try:
        yield
    except Cancelled as cancelled:
        if cancelled.failure.kind != "service":
            raise
        raise RalphError(
            f"{cancelled.failure.message}.",
            "It must stay in the foreground, on a port that is free and not given to --allow-host. "
            "In the sandbox, it needs --writable for a directory outside the project.",
        ) from None


def tear_down_later(home: Repo, run: Run, events: EventBus) -> TearDown:
    """Return the teardown for the trees of a run whose own sandbox is closed."""
    project = Project(home, home.top / run.latest_start.directory)
    settings = trusted_settings(home, run) if run.settings.teardown else run.settings
    return tear_down_in(project, run, settings, events)


def tear_down_in(project: Project, run: Run, settings: Settings, events: EventBus) -> TearDown:
    def in_new_sandbox(repo: Repo) -> None:
        if settings.teardown:
            sandbox = sandbox_for_checks(project, settings)
            with open_site(project, settings, sandbox, events, run) as site:
                tear_down(site, repo)

    return in_new_sandbox


def own_tree(home: Repo, run: Run) -> Path:
    return worktrees.path_of(home, run.name)


def last_files(home: Repo, run: Run) -> Path:
    """Return the link to what the agent's tree had beside its commit when it was removed."""
    return saved.directory(home, run.name) / "last"


def other_trees(home: Repo, name: str) -> list[Path]:
    """List a run's check trees, and the trees of its jobs."""
    return worktrees.named(home, f"{name}+")


@contextmanager
def open_agents_tree(repo: Repo, run: Run, warn: Warn) -> Iterator[Workspace]:
    """Lock a tree in which a run's agent has worked, with what is no work there left out."""
    with open_workspace(repo, warn, run.name) as opened:
        workspace = opened.for_run(run.name, old_formats.local_files(repo) or run.local_files)
        workspace.hold_back(given_to(run))
        old_formats.undo_killed_gate(workspace)
        leave_out_what_was_lent(workspace)
        yield workspace


def leave_out_what_was_lent(workspace: Workspace) -> None:
    if ledger := read_ledger(workspace.repo):
        workspace.keep_out(ledger)


def remove_trees(home: Repo, run: Run, paths: Iterable[Path], tear: TearDown, warn: Warn) -> None:
    """Remove trees of a run. What an agent has left in one is saved first."""
    for path in paths:
        repo = worktrees.find(path)
        is_idle_slot = repo and not job_branch(repo) and path.name != run.name
        if repo and not is_idle_slot:
            with open_agents_tree(repo, run, warn) as workspace:
                inputs = run.latest_start.private
                directory = removal.save_work(workspace, removal.ledger_from(workspace), inputs)
            if directory and path.name == run.name:
                last_files(home, run).unlink(missing_ok=True)
                last_files(home, run).symlink_to(directory.name)
        removal.remove_tree(home, path, tear)


def close_run(home: Repo, run: Run, tear: TearDown, warn: Warn) -> None:
    """Remove what a run needs only while it works. A worktree run keeps its agent's tree."""
    own = [own_tree(home, run)] if run.arrives else []
    remove_trees(home, run, [*other_trees(home, run.name), *own], tear, warn)
    drop_own_branch(home, run)


def discard_unstarted(home: Repo) -> None:
    """Remove the trees and branches of the starts that were killed before their round 0."""
    for path in worktrees.named(home, ""):
        name = path.name.removesuffix(check_tree.SUFFIX)
        if not runs.is_valid_name(name) or name.startswith("kept-") or runs.exists(home, name):
            continue
        if heartbeat.is_running(home, name) or not heartbeat.ran_here(home, name):
            continue
        repo = worktrees.find(path)
        trailers = parse_trailers(repo.commit(repo.head).message) if repo and repo.head else None
        if trailers and trailers.run == name:  # only its journal is gone
            continue
        branch = repo.branch if repo else ""
        with suppress(FileNotFoundError):  # another start may be doing the same
            worktrees.discard(home, path)
        if branch:
            refs.delete(home, refs.of_branch(branch))
            set_followed(home, name, None)


class TreesOfRun(NamedTuple):
    """The trees that a run has left, for whoever removes them later."""

    home: Repo
    run: Run
    events: EventBus

    def work_in(self, path: Path) -> list[str]:
        """List what only this tree has, other than build output."""
        if not (repo := worktrees.find(path)):
            return []
        with open_agents_tree(repo, self.run, lambda _text: None) as workspace:
            edited = trees.changed_paths(repo, repo.tree_of(repo.head), workspace.snapshot())
            ledger, inputs = removal.ledger_from(workspace), self.run.latest_start.private
            unsaved = removal.unsaved_work(workspace, ledger, inputs)
        return [*edited, *(path for path in unsaved if not excludes.is_build_output(path))]

    def remove(self, path: Path) -> None:
        tear = tear_down_later(self.home, self.run, self.events)
        remove_trees(self.home, self.run, [path], tear, self.events.warn)
