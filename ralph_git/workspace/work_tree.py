"""The private work tree, in which an agent or a check runs. It stays warm from commit to commit."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ralph_git.git import disk, excludes, nested, submodules, trees, worktrees
from ralph_git.git.environment import with_config
from ralph_git.git.gc import GIT_ERRORS
from ralph_git.git.repo import Repo
from ralph_git.git.secrets import Secrets
from ralph_git.sandbox.policy import TreeMount
from ralph_git.sandbox.process import Shell
from ralph_git.text import head_and_tail, one_line, parent_directories
from ralph_git.workspace import environments, lending, relocation
from ralph_git.workspace.commands import CommandResult, CommandRunner
from ralph_git.workspace.dependencies import copied_packages, is_dependency, is_manifest
from ralph_git.workspace.install import find_installs
from ralph_git.workspace.ledger import Ledger, read_ledger, write_ledger
from ralph_git.workspace.site import Site
from ralph_git.workspace.tree_overlays import TreeOverlays, open_overlays
from ralph_git.workspace.uninstall import find_uninstalls

_MARGIN = 5_000_000_000  # nanoseconds by which the times of a new tree's files may be set back


@dataclass
class WorkTree:
    """Made by `open_work_tree`."""

    site: Site
    repo: Repo
    ledger: Ledger
    shell: Shell
    secrets: Secrets
    overlays: TreeOverlays
    failed_install: str = ""  # about the last command that was only detected, if that failed
    _has_looked: bool = False  # for dependencies that it lacks

    @property
    def files(self) -> Path:
        """Its top, as this process has to name it to see what was lent."""
        return self.overlays.files

    def take_due_commands(self, tree: str, agents_tree: Path | None = None) -> list[str]:
        """Return the set-up for a tree, for `set_up`: at first, and after a manifest's change."""
        site, ledger = self.site, self.ledger
        if has_changed := self._has_new_manifest(tree):
            ledger.commands.clear()
        before, ledger.installed_for = ledger.installed_for, tree
        due: list[str] = []
        with suppress(*GIT_ERRORS):  # gc may have pruned a tree that no round kept
            due += find_uninstalls(self.repo, self.files, site.directory, before, tree)
        if given := site.settings.setup:
            return due if given in ledger.commands else [*due, given]
        if self._has_looked and not (has_changed or agents_tree or self.overlays.has_lost_one):
            return []
        self._has_looked = True
        examples = [site.checkout.top, *filter(None, [agents_tree])]
        is_like_checkout = site.is_mounted and site.lends_all
        directory = self.files / site.directory
        activated = self._activated_copy()
        for install in find_installs(directory, self.files, examples, activated, self._is_new):
            is_there = is_like_checkout if install.is_there is None else install.is_there
            if (has_changed or not is_there) and install.command not in ledger.commands:
                due.append(install.command)
        return due

    def set_up(self, due: Sequence[str], commands: CommandRunner) -> CommandResult | None:
        """Run these commands, and record what they make. Return the failure of --setup."""
        top, before = self.repo.top, self._untracked()
        untouched = self.ledger.untouched(top)
        self.failed_install = ""
        try:
            failures = [self._install(command, commands, before) for command in due]
        finally:  # what a stopped set-up has left is no work either
            rewritten = untouched - self.ledger.untouched(top)
            for path in (*(self._untracked() - before), *rewritten):
                self.ledger.add(top, path)
                self.ledger.made_for[path] = self.ledger.installed_for
            self.overlays.keep_changes()
            write_ledger(self.repo, self.ledger)
        return next(filter(None, failures), None)

    def clean(self, with_build_output: bool) -> bool:
        """Remove the untracked files that were neither lent nor made by the set-up.

        `with_build_output` is for a verdict that must not rest on anything that came before.
        Returns whether there were any.
        """
        top, ledger = self.repo.top, self.ledger
        above_known = {up for path in ledger.whole for up in parent_directories(path[:-1])}
        above_known.update(up for path in ledger.copies for up in parent_directories(path))
        pending, has_removed = worktrees.untracked_roots(top), False
        while pending:
            path = pending.pop()
            is_output = excludes.is_build_output(path) or excludes.is_cache(path)
            is_output = is_output or (excludes.is_built_code(path) and (top / path).is_dir())
            if f"{path}/" in ledger.whole or (is_output and not with_build_output):
                continue
            if path not in ledger.stamps and path not in above_known:
                if not is_dependency(top, path):
                    disk.remove(top / path)
                    has_removed = True
            elif (top / path).is_dir() and not (top / path).is_symlink():
                pending += (f"{path}/{child.name}" for child in (top / path).iterdir())
        if with_build_output:
            self._renew_copies()
        self.overlays.mount(without_changes=with_build_output)
        return has_removed

    def update_submodules(self) -> None:
        """Clone those that are not at the commit that the index has for them."""
        _clone_submodules(self.site, self.repo, self.ledger)

    def _install(
        self, command: str, commands: CommandRunner, before: set[str]
    ) -> CommandResult | None:
        is_given = command == self.site.settings.setup
        origin = "--setup" if is_given else "--setup overrides"
        self.site.events.info(f"setting up: {one_line(command, 300)} ({origin})")
        result = commands.run_setup(self, command)
        if result.error:  # a download may fail once
            result = commands.run_setup(self, command)
        if result.error and is_given:
            return result
        self.ledger.commands.add(command)
        if result.error:
            self._go_without(command, result, before)
        return None

    def _is_new(self, manifest: Path) -> bool:
        path = manifest.relative_to(self.files).as_posix()
        return manifest.is_file() and not trees.has_path(self.repo, self.site.lent_for, path)

    def _activated_copy(self) -> Path | None:
        path = Path(self.shell.environment.get("VIRTUAL_ENV", ""))
        return path if path.is_relative_to(worktrees.side_directory(self.repo.top)) else None

    def _renew_copies(self) -> None:
        top, ledger = self.repo.top, self.ledger
        committed = self.repo.tree_of(self.repo.head)
        for root in sorted(ledger.copies):
            if f"{root}/" in ledger.whole or ledger.is_unchanged(top, root):
                continue
            if not (trees.has_path(self.repo, committed, root) or disk.has_link_above(top, root)):
                disk.remove(top / root)
                ledger.forget(root)
                lending.lend(self.site.checkout.top, top, root, ledger, self.site.events.warn)

    def _has_new_manifest(self, tree: str) -> bool:
        with suppress(*GIT_ERRORS):  # gc may have pruned a tree that no round kept
            changed = trees.changed_paths(self.repo, self.ledger.installed_for, tree)
            copied = copied_packages(self.repo.top, self.site.directory) if changed else ()
            return any(is_manifest(path) or path.startswith(copied) for path in changed)
        return True

    def _untracked(self) -> set[str]:
        """List the untracked paths, without what is inside of dependencies."""
        top, found = self.repo.top, set[str]()

        def is_installed(path: str) -> bool:
            found.add(path)
            return is_dependency(top, path)

        for root in worktrees.untracked_roots(top):
            found.update(path for path, _ in disk.walk(top, root, is_installed))
        return found

    def _go_without(self, command: str, result: CommandResult, before: set[str]) -> None:
        for path in self._untracked() - before:
            if (self.repo.top / path / "pyvenv.cfg").exists():  # half made, it would hide another
                disk.remove(self.repo.top / path)
        output = head_and_tail(result.output, 600)
        self.failed_install = f"`{one_line(command, 300)}` failed ({result.error}):\n{output}"
        self.site.events.warn(f"{self.failed_install}\nThe run goes on. --setup names a command.")


@contextmanager
def open_work_tree(
    site: Site, repo: Repo, secrets: Secrets, lends_again: bool = False
) -> Iterator[WorkTree]:
    """Make a tree that git has added ready for commands. One that is in use keeps what it has."""
    earlier = read_ledger(repo)
    ledger = earlier or _new_ledger(site, repo)
    if not earlier or lends_again:
        _lend_all(site, repo, ledger)
    if not site.is_mounted:
        worktrees.link_neighbours(site.checkout)
    if ledger.is_mounted and not site.is_mounted:  # it was resumed without its sandbox
        _relocate_all(site, repo, ledger)
    with open_overlays(site, repo, ledger) as overlays:
        write_ledger(repo, ledger)
        enter = overlays.namespace.enter if overlays.namespace else ()
        yield WorkTree(site, repo, ledger, _shell(site, repo, ledger, enter), secrets, overlays)
        write_ledger(repo, ledger)


def tear_down(site: Site, repo: Repo) -> None:
    if not (site.settings.teardown and read_ledger(repo)):
        return
    with open_work_tree(site, repo, Secrets()) as tree:
        result = CommandRunner(site.settings).run_setup(tree, site.settings.teardown)
    if result.error:
        site.events.warn(f"--teardown failed ({result.error}): {head_and_tail(result.output, 600)}")


def _new_ledger(site: Site, repo: Repo) -> Ledger:
    added = (repo.git_dir / "commondir").stat().st_mtime_ns  # just before any of its files
    tree = site.lent_for if site.lends_all else repo.tree_of(repo.head)
    return Ledger(site.is_mounted, added - _MARGIN, lent_for=tree, installed_for=tree)


def _lend_all(site: Site, repo: Repo, ledger: Ledger) -> None:
    """Lend what the tree lacks, and renew the copies that nobody has changed there."""
    _clone_submodules(site, repo, ledger)
    for path in site.to_lend:
        if path in ledger.stamps and ledger.is_unchanged(repo.top, path):
            disk.remove(repo.top / path)
            ledger.forget(path)
        if path not in ledger.overlays:
            lending.lend(site.checkout.top, repo.top, path, ledger, site.events.warn)


def _clone_submodules(site: Site, repo: Repo, ledger: Ledger) -> None:
    for path, commit in submodules.wanted(repo.top).items():
        if commit in (ledger.submodules.get(path), nested.head(repo.top / path)):
            ledger.submodules.setdefault(path, commit)
            continue
        if any(nested.uncommitted_files(repo, [path])):  # an agent's, which the gate names
            continue
        ledger.submodules[path] = commit
        for error in submodules.clone(repo.top, site.checkout.top, path, commit):
            site.events.warn(one_line(error, 500))


def _relocate_all(site: Site, repo: Repo, ledger: Ledger) -> None:
    ledger.is_mounted = False
    for root in {*ledger.copies, *(path.rstrip("/") for path in ledger.whole)}:
        if not disk.has_link_above(repo.top, root):
            relocation.relocate(site.checkout.top, repo.top, root)
            ledger.add(repo.top, root)


def _shell(site: Site, repo: Repo, ledger: Ledger, enter: tuple[str, ...]) -> Shell:
    side, environment = worktrees.side_directory(repo.top), dict(site.shell.environment)
    (caches := side / "caches").mkdir(parents=True, exist_ok=True)
    inner = tuple(ledger.submodules)
    mount = TreeMount(repo.top, repo.git_dir, side / "git-file", inner, (caches,), enter)
    if site.is_sealed and not enter:  # no overlay covers the shared caches
        mount = mount._replace(writes_caches=False)
    environment |= environments.lend(site, repo, caches / "environments")
    environment |= relocation.unshared_variables(environment, site.checkout.top, caches)
    if not site.is_mounted:
        environment = relocation.moved_variables(environment, site.checkout.top, repo.top)
    sandbox, directory = site.shell.sandbox.for_work_tree(mount), repo.top / site.directory
    shell = replace(site.shell, directory=directory, sandbox=sandbox, environment=environment)
    if site.is_mounted:  # at another path than its own, git would warn of the tree's cache
        return replace(
            shell, environment=with_config(environment, {"core.untrackedCache": "false"})
        )
    shell = replace(shell, relocated=partial(relocation.replaced, site.checkout.top, repo.top))
    if ledger.python_path is None:
        has_python = environments.has_python(repo)
        sources = relocation.editable_sources(shell, site.checkout.top) if has_python else []
        ledger.python_path = [str(repo.top / source) for source in sources]
    if ledger.python_path:
        entries = filter(None, (*ledger.python_path, environment.get("PYTHONPATH")))
        environment["PYTHONPATH"] = os.pathsep.join(entries)
    return shell
