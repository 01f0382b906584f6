"""A worker's places. The trees of its slot stay warm from one job or merge to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ralph_git.errors import is_disk_full
from ralph_git.events import EventBus, InfoEvent
from ralph_git.git import refs, worktrees
from ralph_git.git.repo import Repo
from ralph_git.history.files import RunFiles
from ralph_git.history.outgoing import given_to
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import project_sandbox
from ralph_git.runner.work_trees import open_site
from ralph_git.workers.link import Assignment
from ralph_git.workspace import removal
from ralph_git.workspace.ledger import job_branch, write_ledger
from ralph_git.workspace.workplace import Workplace, open_workplace
from ralph_git.workspace.workspace import open_workspace


@contextmanager
def open_slot(home: Repo, assignment: Assignment, events: EventBus) -> Iterator[Workplace]:
    """Yield the slot with the assignment's commit. Between jobs, its agent's tree is detached."""
    run, name = assignment.run, assignment.tree_name
    project = Project(home, home.top / run.latest_start.directory)
    logs = partial(RunFiles(home.home, run.name).job_log, assignment.name)
    logs()  # the sandbox can only protect a .ralph/ that exists
    repo = worktrees.find(worktrees.path_of(home, name)) or worktrees.add(home, name, run.tip)
    sandbox, quiet = project_sandbox(project, run.settings), events.without(InfoEvent)
    with (
        open_workspace(repo, events.warn, assignment.owner) as opened,
        open_site(project, run.settings, sandbox, quiet, run, None, assignment.variables) as site,
        open_workplace(
            site, opened.for_run(assignment.owner, run.local_files), name, logs
        ) as place,
    ):
        place.workspace.hold_back(given_to(run))
        if job_branch(repo):  # a failure has kept its last job from doing this
            _release(place)
        if assignment.branch:
            refs.update(repo, refs.of_branch(assignment.branch), lambda _old: run.tip, "job")
        if assignment.kind == "merge":  # which needs only the check tree
            refs.point_head(repo, "", run.tip)
            yield place
            return
        worktrees.reset_files(repo, run.tip)
        refs.point_head(repo, assignment.branch, run.tip)
        _record_job(place, assignment.branch)
        try:
            yield place
        except Exception as error:
            if not is_disk_full(error):  # then its files stay, for a resume to record
                _release(place)
            raise
        _release(place)


def _release(place: Workplace) -> None:
    """Save what the agent has left, and make its tree ready for another job."""
    workspace, repo = place.workspace, place.workspace.repo
    assert place.tree
    place.services.stop()
    removal.save_work(workspace, place.tree.ledger, ())
    workspace.index.discard()
    repo.quit_operation()
    if commit := repo.head:
        refs.point_head(repo, "", commit)
        worktrees.reset_files(repo, commit)
    place.tree.clean(with_build_output=True)
    _record_job(place, "")


def _record_job(place: Workplace, branch: str) -> None:
    assert place.tree
    place.tree.ledger.job_branch = branch
    write_ledger(place.tree.repo, place.tree.ledger)
