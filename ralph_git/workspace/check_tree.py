"""Where the checks run: in a work tree of their own, which never holds anyone's work."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ralph_git.events import EventBus
from ralph_git.git import commits, disk, excludes, nested, refs, worktrees
from ralph_git.git.repo import Repo
from ralph_git.git.secrets import Secrets
from ralph_git.model.cancel import Cancelled
from ralph_git.model.session import Failure
from ralph_git.sandbox.denials import Denials
from ralph_git.sandbox.process import Shell
from ralph_git.sandbox.reaper import scratch_directory
from ralph_git.sandbox.services import Services
from ralph_git.workspace import builds, lending
from ralph_git.workspace.commands import CommandResult, CommandRunner
from ralph_git.workspace.ledger import overlay_changes
from ralph_git.workspace.removal import remove_tree
from ralph_git.workspace.site import Site
from ralph_git.workspace.work_tree import WorkTree, open_work_tree, tear_down
from ralph_git.workspace.workspace import Workspace, untracked

SUFFIX = "+check"  # of a check tree's name
_MAX_WALKED = 5000  # paths in one overlay


class CheckPlace:
    """A workspace as it is, for a project that works nowhere else. It has only one set of files."""

    shows_any_tree = False

    def __init__(self, site: Site, workspace: Workspace, services: Services, owner: str) -> None:
        self._owner = owner  # the name of a run, a slot or a command
        self.site, self.services, self._workspace = site, services, workspace
        self.repo, self.pins, self.warn = workspace.repo, workspace.pins, workspace.warn
        self.secrets = workspace.secrets
        self.shown = ""  # the tree that it was last asked to show

    @property
    def shell(self) -> Shell:
        return self._workspace.shell

    @property
    def top(self) -> Path:
        """Where this process reads the files. Commands see them at `shell.sandbox.top`."""
        return self.repo.top

    @property
    def directory(self) -> Path:
        return self.top / self.site.directory

    @property
    def failed_install(self) -> str:
        return ""

    @property
    def prebuilt(self) -> list[str]:
        """The directories of build output that it was lent, which the person's code has made."""
        return []

    @property
    def review_directory(self) -> Path:
        """Where a review's scripts are put for a session or a command. It goes with the trees."""
        return review_directory(self.repo, self._owner.partition("+")[0])

    def in_workspace(self, workspace: Workspace) -> "CheckPlace":
        return CheckPlace(self.site, workspace, self.services, self._owner)

    def spare_tree(self, purpose: str) -> "AbstractContextManager[CheckTree]":
        """Return another tree for a while, which has the services. It is then thrown away."""
        return self._spare_tree(purpose, self.site, self.services)

    @contextmanager
    def sealed_tree(self) -> Iterator["CheckTree"]:
        """Yield a spare tree that leaves nothing behind: no cache, no log and no message."""
        shell = replace(self.site.shell, denials=Denials())
        site = replace(self.site, shell=shell, events=EventBus(), is_sealed=True)
        self.services.stop()
        with (
            scratch_directory(shell.env_marker) as logs,
            self.services.logging_to(logs, shell) as services,
            self._spare_tree("holdout", site, services) as tree,
        ):
            yield tree

    @contextmanager
    def _spare_tree(self, purpose: str, site: Site, services: Services) -> Iterator["CheckTree"]:
        owner = f"{self._owner}+{purpose}"
        path = worktrees.path_of(self.repo, owner + SUFFIX)
        worktrees.discard(self.repo, path)  # a kill may have left it
        try:
            with open_check_tree(site, self._workspace, services, owner) as tree:
                yield tree
        finally:
            remove_tree(self.repo, path, partial(tear_down, site))

    def note_on_builds(self, output: str) -> str:
        """Say why one of the person's programs is not there, if a command's output names it."""
        return ""

    def show(self, tree: str, from_scratch: bool = False) -> None:
        """Put a tree's files on disk. Build output stays for speed, unless `from_scratch`."""
        self.shown = tree

    def undo_edits(self) -> None:
        """Put back the tracked files that a command has changed."""

    def set_up(self, commands: CommandRunner) -> CommandResult | None:
        """Install what the manifests ask for, if that is due. Return a failure of --setup."""
        return None

    def build_output(self) -> list[str]:
        """List what the checks have written that git does not ignore, and that is nobody's work."""
        return untracked(self._workspace.index.status())

    def start_services(self, commands: CommandRunner) -> None:
        """Start them anew, so that they run these files. Raises Cancelled if one dies."""
        self.services.stop()
        self.services.run_in(self.shell, commands.should_stop)
        if death := self.services.death:
            message = f"{death}\n{self.note_on_builds(death)}".strip().removesuffix(".")
            raise Cancelled(Failure("service", Secrets().redact(message)))


class CheckTree(CheckPlace):
    """Shows any tree of a workspace's repository. It is added when it is first needed."""

    shows_any_tree = True

    def __init__(
        self, site: Site, workspace: Workspace, services: Services, owner: str, stack: ExitStack
    ) -> None:
        super().__init__(site, workspace, services, owner)
        self._name, self._stack = owner + SUFFIX, stack
        self._commit = ""

    @cached_property
    def work_tree(self) -> WorkTree:
        repo = worktrees.find(worktrees.path_of(self.repo, self._name))
        repo = repo or worktrees.add(self.repo, self._name, self._commit)
        opening = open_work_tree(self.site, repo, self.secrets)
        tree = self._stack.enter_context(opening)
        self._stack.callback(self.services.stop)
        return tree

    @property
    def shell(self) -> Shell:
        return self.work_tree.shell

    @property
    def top(self) -> Path:
        return self.work_tree.files

    @property
    def failed_install(self) -> str:
        return self.work_tree.failed_install

    @property
    def prebuilt(self) -> list[str]:
        return builds.lent(self.work_tree)

    def note_on_builds(self, output: str) -> str:
        if build := builds.named_in(output, builds.missing(self.work_tree)):
            return f"The checks are lent no program of your {build}. Build that in the command."
        return ""

    def untouched_files(self) -> dict[str, str]:
        """Return the untracked files that no check wrote, with the tree of any set-up that did."""
        top, ledger = self.top, self.work_tree.ledger
        changes, found = overlay_changes(self.work_tree.repo), ledger.untouched(top)
        for root in ledger.overlays_of_data(self.site.checkout.top):
            for path, status in islice(disk.walk(top, root), _MAX_WALKED):
                if disk.is_file_or_link(status) and not os.path.lexists(changes / path):
                    found.add(path)
        return {path: ledger.made_for.get(path, "") for path in sorted(found)}

    @contextmanager
    def without(self, paths: Iterable[str]) -> Iterator[None]:
        """Move untracked files out of the tree for a while."""
        side = worktrees.side_directory(self.work_tree.repo.top)
        with TemporaryDirectory(dir=side) as aside, ExitStack() as stack:
            for number, path in enumerate(paths):
                if os.path.lexists(self.top / path) and not disk.has_link_above(self.top, path):
                    disk.make_writable((self.top / path).parent)
                    shutil.move(self.top / path, f"{aside}/{number}")
                    stack.callback(self._put_back, f"{aside}/{number}", path)
            yield

    def show(self, tree: str, from_scratch: bool = False) -> None:
        self.services.stop()
        self.shown, parent = tree, self.repo.head
        if parent and self.repo.tree_of(parent) == tree:
            self._commit = parent
        else:
            write = partial(commits.write, self.repo, tree, [parent], "ralph: to be checked\n")
            self._commit = self.pins.add(write)
        own, ledger = self.work_tree.repo, self.work_tree.ledger
        refs.point_head(own, "", self._commit)
        self.undo_edits()
        for path in list(ledger.submodules) if from_scratch else []:
            if not disk.has_link_above(own.top, path) and any(
                nested.uncommitted_files(own, [path])
            ):
                disk.remove(own.top / path)
                del ledger.submodules[path]
        self.work_tree.update_submodules()
        has_lost_files = self.work_tree.clean(with_build_output=from_scratch)
        builds.withhold(self.work_tree, from_scratch, has_lost_files)

    def undo_edits(self) -> None:
        worktrees.repair(self.work_tree.repo.top)
        worktrees.reset_files(self.work_tree.repo, self._commit)

    def set_up(self, commands: CommandRunner) -> CommandResult | None:
        tree, agents = self.repo.tree_of(self._commit), self.repo.top
        due = self.work_tree.take_due_commands(tree, None if agents == self.repo.home else agents)
        if not due:
            return None
        failure = self.work_tree.set_up(due, commands)
        self.undo_edits()
        return failure

    def build_output(self) -> list[str]:
        """Only build output: another file, such as a lock file, is work if an agent writes it."""
        found = []
        for path in worktrees.unignored_files(self.work_tree.repo.top) if self.shown else []:
            if path.endswith("/CACHEDIR.TAG"):
                found.append(path.removesuffix("CACHEDIR.TAG"))
            elif excludes.is_build_output(path):
                found.append(path)
        folders = tuple(path for path in found if path.endswith("/"))
        return [path for path in found if path in folders or not path.startswith(folders)]

    def _put_back(self, file: str, path: str) -> None:
        if lending.make_parents(self.top, path):
            disk.remove(self.top / path)
            shutil.move(file, self.top / path)


def review_directory(repo: Repo, run: str) -> Path:
    return worktrees.path_of(repo, f"{run}+review")


@contextmanager
def open_check_tree(
    site: Site, workspace: Workspace, services: Services, owner: str
) -> Iterator[CheckTree]:
    """The tree stays on disk afterwards, for its next use or for `removal` to remove."""
    with ExitStack() as stack:
        yield CheckTree(site, workspace, services, owner, stack)
