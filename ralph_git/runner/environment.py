"""All that the checks need beside the commit: installed dependencies, copied files, services."""

from collections.abc import Iterator
from contextlib import contextmanager

from ralph_git.events import EventBus
from ralph_git.git.workspace import Workspace
from ralph_git.history.files import RunFiles
from ralph_git.history.private_inputs import ignored_at_home
from ralph_git.loop.budget import Budget, command_runner
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.runner.checkout import Checkout
from ralph_git.runner.local_files import local_files_at_start
from ralph_git.runner.services import open_services
from ralph_git.runner.setup import refuse_imports_from_home, set_up
from ralph_git.runner.start import PendingRun, prepare_run
from ralph_git.sandbox.services import Services


@contextmanager
def open_environment(
    checkout: Checkout,
    pending: PendingRun,
    run: Run,
    workspace: Workspace,
    cancel: CancelToken,
    events: EventBus,
) -> Iterator[tuple[PendingRun, Services]]:
    """Set the work tree up, start the services, and record which files are the user's."""
    files, earlier = RunFiles(workspace.repo.home, run.name), pending.mode.run
    commands = command_runner(run, 0, files, Budget(run, cancel, events))
    prepared = set_up(checkout, run, pending.has_detected_setup, workspace, commands, events)
    if prepared.has_failed:
        pending = prepare_run(checkout, earlier, detect_setup=False)
        commands = commands._replace(settings=pending.as_run(run.name).settings)
    if checkout.is_fresh and run.is_worktree_run:
        refuse_imports_from_home(workspace, commands)
    commands = commands._replace(should_stop=cancel.reason)  # services outlast round 0's budget
    with open_services(workspace, commands, events, files.service_log) as (services, served):
        copied = prepared.copied
        if checkout.is_fresh:
            copied = [*copied, *ignored_at_home(workspace.repo, run.gate_spec.input_files)]
        local = local_files_at_start(workspace, earlier, checkout.is_fresh, copied, served)
        yield pending.with_local_files(local), services
