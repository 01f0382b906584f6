"""Preparing a fresh work tree for the checks, since it has none of the files that git ignores."""

import re
import shlex
from pathlib import Path

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.commands import CommandRunner
from ralph_git.git import trees
from ralph_git.git.restore import restore
from ralph_git.git.workspace import Workspace
from ralph_git.history.files import RunFiles
from ralph_git.loop.budget import Budget, command_runner
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.runner.checkout import Checkout
from ralph_git.text import head_and_tail

_PRINT_SYS_PATH = "import sys; print(*sys.path, sep=chr(10))"


def set_up(
    checkout: Checkout,
    run: Run,
    files: RunFiles,
    workspace: Workspace,
    cancel: CancelToken,
    events: EventBus,
) -> None:
    """In a fresh work tree, run --setup and make sure that the checks will test this tree."""
    commands = command_runner(run, 0, files, Budget(run, cancel, events))
    if checkout.is_fresh and run.settings.setup:
        events.info(f"setting up: {run.settings.setup}")
        _run_setup(run, workspace, commands)
    if checkout.is_fresh and run.is_worktree_run:
        refuse_imports_from_home(workspace, commands)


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


def _run_setup(run: Run, workspace: Workspace, commands: CommandRunner) -> None:
    """Run --setup, and keep what it writes out of the run's commits."""
    tree = workspace.snapshot(include=run.gate_spec.input_files)
    result = commands.run(workspace, run.settings.setup, network=True)
    if result.error:
        raise RalphError(f"--setup failed ({result.error}):", head_and_tail(result.output, 2000))
    on_disk = workspace.tracked_tree(new_are_artifacts=True)
    if paths := trees.changed_paths(workspace.repo, tree, on_disk):
        restore(workspace, tree, paths, "--setup changed recorded files")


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
