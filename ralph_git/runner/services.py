"""Running --service for a run or a check, and keeping what it writes out of the commits."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.commands import CommandRunner
from ralph_git.git import secrets, trees
from ralph_git.git.workspace import Workspace
from ralph_git.sandbox.services import NO_SERVICES, Services, running
from ralph_git.text import parent_directories


@contextmanager
def open_services(
    workspace: Workspace,
    commands: CommandRunner,
    events: EventBus,
    log: Callable[[int], Path] | None = None,
) -> Iterator[tuple[Services, list[str]]]:
    """Yield the running services, and the paths that they created as they started."""
    if not (settings := commands.settings).service:
        yield NO_SERVICES, []
        return
    if settings.no_network:
        raise RalphError("with --no-network, no check can reach a --service.", "Drop one of them.")

    def warn(text: str) -> None:
        events.warn(secrets.redact(text))

    before = set(workspace.ignored_or_untracked())
    for command in settings.service:
        events.info(f"starting the service: {command}")
    with (
        TemporaryDirectory() as directory,
        running(
            settings.service,
            workspace.shell,
            log or (lambda number: Path(directory, str(number))),
            warn,
            commands.should_stop,
        ) as services,
    ):
        refuse_if_dead(services)
        yield services, _new_paths(workspace, before)


def refuse_if_dead(services: Services) -> None:
    if death := services.death:
        raise RalphError(
            f"{secrets.redact(death)}.",
            "It must stay in the foreground. Correct it, or free its port. "
            "In the sandbox, it needs --writable for a directory outside the project.",
        )


def _new_paths(workspace: Workspace, before: set[str]) -> list[str]:
    """List the new untracked files, or for those in a new directory, that with a slash."""
    repo = workspace.repo
    paths = (*before, *trees.paths(repo, repo.tree_of(repo.head)))
    known = {directory for path in paths for directory in parent_directories(path)}

    def outermost(path: str) -> str:
        return next((f"{up}/" for up in parent_directories(path) if up not in known), path)

    return sorted(set(map(outermost, set(workspace.ignored_or_untracked()) - before)))
