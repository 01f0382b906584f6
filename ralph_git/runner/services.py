"""Running --service for a run or a check, and keeping what it writes out of the commits."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.commands import CommandRunner
from ralph_git.git import trees
from ralph_git.git.secrets import Secrets
from ralph_git.git.workspace import Workspace
from ralph_git.sandbox.reaper import scratch_directory
from ralph_git.sandbox.services import NO_SERVICES, Services, running
from ralph_git.text import join_names, parent_directories

_MAX_LISTED = 50  # files in a new directory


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
        events.warn(workspace.secrets.redact(text))

    before = set(workspace.ignored_or_untracked())
    for command in settings.service:
        events.info(f"starting the service: {command}")
    with (
        scratch_directory(workspace.shell.env_marker) as directory,
        running(
            settings.service,
            workspace.shell,
            log or (lambda number: directory / str(number)),
            warn,
            commands.should_stop,
        ) as services,
    ):
        refuse_if_dead(services)
        if created := _new_paths(workspace, before):
            events.info(f"treated as ignored, since a service wrote it: {join_names(created)}")
        yield services, created


def refuse_if_dead(services: Services) -> None:
    if death := services.death:
        raise RalphError(
            f"{Secrets().redact(death)}.",
            "It must stay in the foreground, on a port that is free and not given to --allow-host. "
            "In the sandbox, it needs --writable for a directory outside the project.",
        )


def _new_paths(workspace: Workspace, before: set[str]) -> list[str]:
    """List the new untracked files. A new directory with many, as of a database, is one entry."""
    repo = workspace.repo
    paths = (*before, *trees.paths(repo, repo.tree_of(repo.head)))
    known = {directory for path in paths for directory in parent_directories(path)}
    by_directory = defaultdict(list)
    for path in set(workspace.ignored_or_untracked()) - before:
        outermost = (f"{up}/" for up in parent_directories(path) if up not in known)
        by_directory[next(outermost, path)].append(path)
    groups = ([name] if len(files) > _MAX_LISTED else files for name, files in by_directory.items())
    return sorted(path for group in groups for path in group)
