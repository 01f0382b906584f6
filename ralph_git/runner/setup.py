"""Preparing a fresh work tree for the checks, since it has none of the files that git ignores."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.commands import CommandResult, CommandRunner
from ralph_git.gate.fresh import copy_from_home
from ralph_git.gate.globs import glob_matcher
from ralph_git.gate.install import VIRTUAL_ENVIRONMENTS
from ralph_git.git import disk, saved, trees, worktrees
from ralph_git.git.restore import restore
from ralph_git.git.workspace import Workspace
from ralph_git.model.run import Run
from ralph_git.runner.checkout import Checkout
from ralph_git.text import head_and_tail, join_names, one_line

_PRINT_SYS_PATH = "import sys; print(*sys.path, sep=chr(10))"


class Prepared(NamedTuple):
    copied: list[str]
    has_failed: bool = False  # the install command that was found, which the run then goes without


def set_up(
    checkout: Checkout,
    run: Run,
    is_detected: bool,
    workspace: Workspace,
    commands: CommandRunner,
    events: EventBus,
) -> Prepared:
    """Give a fresh work tree its submodules and --copy files, and run the set-up command."""
    if not checkout.is_fresh:
        _announce_unused(run, events)
        return Prepared(_copy_again(run, workspace, events) if run.is_worktree_run else [])
    copied = complete_work_tree(run, workspace, events) if run.is_worktree_run else []
    if command := run.settings.setup:
        events.info(f"setting up: {command}" + (" (--setup overrides)" if is_detected else ""))
        if failure := run_setup(run, workspace, commands):
            if not is_detected:
                raise RalphError(
                    f"--setup failed ({failure.error}):", head_and_tail(failure.output, 2000)
                )
            undo_failed_install(workspace)
            workspace.warn(
                f"that failed ({failure.error}), so the run goes on without it. "
                f"Name the right command with --setup.\n{head_and_tail(failure.output, 600)}"
            )
            return Prepared(copied, has_failed=True)
    return Prepared(copied)


def refuse_imports_from_home(workspace: Workspace, commands: CommandRunner) -> None:
    """Refuse checks that would test the user's checkout, as they do after `pip install -e`."""
    home, settings = workspace.repo.home, commands.settings
    for python in set(filter(None, map(_python_command, (*settings.verify, settings.metric)))):
        result = commands.run(workspace, f"{python} -c {shlex.quote(_PRINT_SYS_PATH)}")
        causes = (_import_cause(Path(line), home) for line in result.stdout_tail.splitlines())
        if cause := next(filter(None, causes), None):
            raise RalphError(
                f"the checks would import your own checkout, not the run's work tree ({cause}).",
                "Give the work tree an environment of its own, and use that in the check: "
                "--setup 'python3 -m venv .venv && .venv/bin/pip install -e . pytest' "
                "--verify '.venv/bin/pytest'",
            )


def _announce_unused(run: Run, events: EventBus) -> None:
    flags = [f"--{name}" for name in ("setup", "copy") if getattr(run.settings, name)]
    if flags and not (run.is_worktree_run or run.settings.is_parallel):
        events.info(
            f"not used in your own checkout, only in a fresh work tree: {join_names(flags)}"
        )


def complete_work_tree(run: Run, workspace: Workspace, events: EventBus) -> list[str]:
    repo, directory = workspace.repo, run.latest_start.directory
    for error in worktrees.fetch_submodules(repo):
        events.warn(one_line(error, 500))
    if copied := copy_from_home(repo, run.gate_spec):
        events.info(f"copied from your checkout: {join_names(copied)}")
    for glob in run.settings.copy:
        if not any(map(glob_matcher((glob,), directory), copied)):
            events.warn(f"--copy {glob} matches no untracked file in your checkout")
    if (repo.home / directory / ".env").is_file() and not (repo.top / directory / ".env").exists():
        events.info("the work tree lacks your .env; if the checks need it: --copy .env")
    return copied


def _copy_again(run: Run, workspace: Workspace, events: EventBus) -> list[str]:
    """Bring a resumed run the --copy files that are new, or that the user has edited since."""
    repo, copied = workspace.repo, copy_from_home(workspace.repo, run.gate_spec)
    committed = repo.tree_of(repo.head)
    newer = [
        path
        for path in copied
        if (repo.top / path).is_file() and not trees.find(repo, committed, path)
        if (repo.home / path).stat().st_mtime_ns > (repo.top / path).stat().st_mtime_ns
    ]
    if newer:
        old = saved.save_files(repo, run.name, {path: repo.top / path for path in newer})
        copy_from_home(repo, run.gate_spec)
        events.info(f"copied again: {join_names(newer)}; the earlier copy is in {old}")
    return copied


def run_setup(run: Run, workspace: Workspace, commands: CommandRunner) -> CommandResult | None:
    """Run the command, and keep what it writes out of the run's commits. Return any failure."""
    tree = workspace.snapshot()
    result = commands.run(workspace, run.settings.setup, network=True)
    on_disk = workspace.tracked_tree(new_are_artifacts=True)
    if paths := trees.changed_paths(workspace.repo, tree, on_disk):
        restore(workspace, tree, paths, "--setup changed recorded files")
    return result if result.error else None


def undo_failed_install(workspace: Workspace) -> None:
    """Remove a half-made virtual environment, which would hide one that is activated."""
    for name in VIRTUAL_ENVIRONMENTS:
        if (workspace.shell.directory / name / "pyvenv.cfg").exists():
            disk.remove(workspace.shell.directory / name)


def _python_command(command: str) -> str:
    """Return the shell words that start a check's Python, or an empty string if it has none."""
    match = re.search(r"(\b(?:uv|poetry) run )?(\S*/)?\b(python[\d.]*|pytest)\b", command)
    if not match:
        return ""
    if match[1] or match[3] != "pytest":
        return f"{match[1]}python" if match[1] else match[0]
    return f'"$(dirname "$(command -v {match[0]})")/python3"'


def _import_cause(entry: Path, home: Path) -> str:
    """Return how an entry of sys.path leads to the user's checkout, or an empty string."""
    if entry.name not in ("site-packages", "dist-packages"):
        is_source = entry.is_absolute() and not re.search(r"/lib(64)?/python", str(entry))
        return f"{entry} is on sys.path" if is_source and entry.is_relative_to(home) else ""
    for record in entry.glob("*.dist-info/direct_url.json"):
        text = record.read_text(encoding="utf-8")
        if '"editable": true' in text and re.search(re.escape(home.as_uri()) + '["/]', text):
            return f"{record.parent.stem} is installed from there"
    return ""
