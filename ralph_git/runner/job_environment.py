"""Making a job's fresh work tree ready: the sandbox, the set-up command and the services."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ralph_git.events import EventBus, InfoEvent
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.final_checks import unrecorded_at_start
from ralph_git.gate.install import detect_install_command
from ralph_git.git.repo import Repo
from ralph_git.git.workspace import Workspace, open_workspace
from ralph_git.history.files import RunFiles
from ralph_git.history.outgoing import given_to
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.verdict import CheckResult, LocalFiles
from ralph_git.runner import job_work_trees, setup
from ralph_git.runner.job_run import with_local_files
from ralph_git.runner.local_files import local_files_at_start
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, project_sandbox, removing_mount_points
from ralph_git.runner.services import open_services
from ralph_git.sandbox.services import Services
from ralph_git.text import head_and_tail


class JobEnvironment(NamedTuple):
    workspace: Workspace
    services: Services
    log: Callable[[], Path]  # for the commands that belong to no round
    setup: str  # the command that applies here
    failed_setup: CheckResult | None
    local: LocalFiles
    unrecorded: tuple[str, ...]

    def adapt(self, run: Run) -> Run:
        """Return the run with what is particular to this work tree."""
        baseline = structs.replace(run.baseline, unrecorded=self.unrecorded)
        run = replace(run, settings=replace(run.settings, setup=self.setup), baseline=baseline)
        return with_local_files(run, self.local)


@contextmanager
def open_job_environment(
    repo: Repo,
    run: Run,
    owner: str,
    variables: Mapping[str, str],
    cancel: CancelToken,
    events: EventBus,
) -> Iterator[JobEnvironment]:
    """Set a work tree up. A failure is only reported, as the agent may have to fix a lock file."""
    project = Project(repo, repo.top / run.latest_start.directory)
    log = partial(RunFiles(repo.home, run.name).job_log, owner.rpartition("/")[2])
    quiet = events.without(InfoEvent)
    with ExitStack() as stack:
        unconfined = stack.enter_context(open_workspace(repo, events.warn, owner))
        stack.enter_context(removing_mount_points(project, run.settings))
        log()  # the sandbox can only protect a .ralph/ that exists
        sandbox = project_sandbox(project, run.settings)
        shell = stack.enter_context(open_shell(project, sandbox, events.warn, run, None, variables))
        workspace = unconfined.with_shell(shell)
        workspace.hold_back(given_to(run))
        copied = setup.complete_work_tree(run, workspace, quiet)
        commands = CommandRunner(run.settings, log, cancel.reason)
        command, failure = _set_up(run, workspace, commands)
        if repo.is_added_by_ralph:
            setup.refuse_imports_from_home(workspace, commands)
        services, served = stack.enter_context(open_services(workspace, commands, quiet, log))
        local = local_files_at_start(workspace, None, True, copied, served)
        job_work_trees.mark_as_set_up(repo, local)
        workspace = workspace.for_run(owner, local.ignored)
        unrecorded = unrecorded_at_start(workspace, run.gate_spec)
        yield JobEnvironment(workspace, services, log, command, failure, local, unrecorded)


def _set_up(
    run: Run, workspace: Workspace, commands: CommandRunner
) -> tuple[str, CheckResult | None]:
    """Return the command and its failure. It is detected anew: a task may add a manifest."""
    repo, given = workspace.repo, run.settings.setup
    command = given or detect_install_command(workspace.shell.directory, repo.top, repo.home)
    with_command = replace(run, settings=replace(run.settings, setup=command))
    if not (failure := command and setup.run_setup(with_command, workspace, commands)):
        return command, None
    if not given:
        setup.undo_failed_install(workspace)
    report = head_and_tail(failure.output, 2000)
    workspace.warn(f"`{command}` failed ({failure.error}):\n{head_and_tail(report, 600)}")
    return given, CheckResult("verify", command, False, failure.error, report)
