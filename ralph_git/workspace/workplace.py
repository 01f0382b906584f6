"""The places of a loop: the agent's workspace, the check tree, and the services between them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.git import trees
from ralph_git.git.secrets import Secrets
from ralph_git.model.verdict import GateSpec, Uncommitted
from ralph_git.sandbox.services import Services, open_services
from ralph_git.text import is_listed, join_names, parent_directories
from ralph_git.workspace import removal
from ralph_git.workspace.check_tree import CheckPlace, open_check_tree
from ralph_git.workspace.commands import CommandResult, CommandRunner
from ralph_git.workspace.ledger import Ledger, write_ledger
from ralph_git.workspace.restore import restore
from ralph_git.workspace.site import Site
from ralph_git.workspace.source_files import has_code
from ralph_git.workspace.work_tree import WorkTree, open_work_tree
from ralph_git.workspace.workspace import Workspace

_MAX_LISTED = 50  # files of a service in a new directory


@dataclass(frozen=True)
class Workplace:
    workspace: Workspace  # the agent's
    tree: WorkTree | None  # the same files, or None if they are the checkout's
    checks: CheckPlace

    @property
    def services(self) -> Services:
        return self.checks.services

    def prepare_session(self, commands: CommandRunner) -> CommandResult | None:
        """Set the agent's tree up and start the services there. Return a failure of --setup."""
        workspace = self.workspace
        if self.tree and not (commands.settings.service and self.services.are_in(workspace.shell)):
            self.tree.overlays.mount()
        failure = self._set_up(self.tree, commands) if self.tree else None
        if commands.settings.service and not self.services.are_in(workspace.shell):
            self.services.stop()
            before = set(workspace.untracked_files())
            self.services.run_in(workspace.shell, commands.should_stop)
            self._keep_out(_new_paths(workspace, before))
        else:
            self.services.run_in(workspace.shell, commands.should_stop)
        return failure

    def uncommitted(self, spec: GateSpec, tree: str, final: bool) -> Uncommitted:
        """Return what the last snapshot, which gave this tree, has left behind."""
        workspace = self.workspace
        found = Uncommitted(private_plan=read_private_plan(workspace, spec))
        if final or spec.has_commands:
            files = removal.uncommitted_files(workspace, self._ledger(), spec.input_files)
            changes = trees.changes(workspace.repo, spec.baseline.tree, tree)
            nested = (f"{c.path}/" for c in changes if c.new and c.new.is_repository and not c.old)
            found = found._replace(files=(*files, *nested))
        if not final:
            return found
        inside = workspace.uncommitted_in_submodules()
        inside = [path for path in inside if path not in spec.baseline.unrecorded]
        return found._replace(
            held_back=work_held_back(workspace, spec), in_submodules=tuple(inside)
        )

    def _ledger(self) -> Ledger:
        return self.tree.ledger if self.tree else removal.ledger_from(self.workspace)

    def _set_up(self, tree: WorkTree, commands: CommandRunner) -> CommandResult | None:
        workspace, repo = self.workspace, self.workspace.repo
        tree.update_submodules()
        if not (due := tree.take_due_commands(repo.tree_of(repo.head))):
            return None
        self.services.stop()
        before = workspace.tracked_tree()
        failure = tree.set_up(due, commands)
        workspace.keep_out(tree.ledger)
        after = workspace.tracked_tree()
        if paths := trees.changed_paths(repo, before, after):
            restore(workspace, before, paths, "the set-up changed files", known=[after])
        return failure

    def _keep_out(self, paths: list[str]) -> None:
        left_out = self.workspace.left_out
        if new := [path for path in paths if not is_listed(path.rstrip("/"), left_out.not_work)]:
            names = join_names(new)
            self.checks.site.events.info(f"not committed, since a service wrote it: {names}")
        left_out.not_work.update(paths)
        if self.tree:
            self.tree.ledger.whole.update(f"{path.rstrip('/')}/" for path in paths)
            write_ledger(self.tree.repo, self.tree.ledger)


@contextmanager
def open_workplace(
    site: Site,
    workspace: Workspace,
    name: str,
    service_log: Callable[[int], Path],
    lends_again: bool = False,
) -> Iterator[Workplace]:
    """`workspace` is that of a private tree, unless the agent is to work in the checkout."""
    with ExitStack() as stack:
        tree = None
        if workspace.repo.is_added_by_ralph:
            opening = open_work_tree(site, workspace.repo, workspace.secrets, lends_again)
            tree = stack.enter_context(opening)
            workspace.keep_out(tree.ledger)
            workspace.secrets.watch_copies(site.checkout.top, workspace.repo.top)
        workspace = workspace.with_shell(tree.shell if tree else site.shell)
        services = stack.enter_context(open_site_services(site, workspace.secrets, service_log))
        checks = stack.enter_context(open_check_tree(site, workspace, services, name))
        yield Workplace(workspace, tree, checks)


@contextmanager
def open_site_services(
    site: Site, secrets: Secrets, log: Callable[[int], Path]
) -> Iterator[Services]:
    if site.settings.service and site.settings.no_network:
        raise RalphError("with --no-network, no check can reach a --service.", "Drop one of them.")

    def warn(text: str) -> None:
        site.events.warn(secrets.redact(text))

    commands = site.settings.service
    is_new = bool(commands) and not has_code(trees.paths(site.checkout, site.lent_for))
    with open_services(commands, site.shell, log, warn, may_be_unwritten=is_new) as services:
        yield services


def read_private_plan(workspace: Workspace, spec: GateSpec) -> bytes:
    plan = workspace.repo.top / spec.plan
    return plan.read_bytes() if spec.plan in spec.private and plan.is_file() else b""


def work_held_back(workspace: Workspace, spec: GateSpec) -> dict[str, str]:
    """Return the agent's files that a secret or their size keeps out of its commit, and why."""
    others = {*spec.input_files, *spec.baseline.local.ignored}
    return {path: why for path, why in workspace.held_back().items() if path not in others}


def _new_paths(workspace: Workspace, before: set[str]) -> list[str]:
    """List the new untracked files. A new directory with many, as of a database, is one entry."""
    repo = workspace.repo
    if not (new := set(workspace.untracked_files()) - before):
        return []
    paths = (*before, *trees.paths(repo, repo.tree_of(repo.head)))
    known = {directory for path in paths for directory in parent_directories(path)}
    by_directory = defaultdict(list)
    for path in new:
        outermost = (f"{up}/" for up in parent_directories(path) if up not in known)
        by_directory[next(outermost, path)].append(path)
    groups = ([name] if len(files) > _MAX_LISTED else files for name, files in by_directory.items())
    return sorted(path for group in groups for path in group)
