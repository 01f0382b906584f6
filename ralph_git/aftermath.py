"""What follows a run's end. Nothing here can change its outcome."""

import json
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ralph_git import config
from ralph_git.errors import Refusal, StorageError
from ralph_git.events import Alert, Notice, Tell
from ralph_git.gate.originals import with_original_tests
from ralph_git.history import cleaning, linked, merge, trees, worktree
from ralph_git.history.files import RunFiles
from ralph_git.history.repo import Repo, open_repo
from ralph_git.job import Job
from ralph_git.run import Run
from ralph_git.start.request import Project, Request
from ralph_git.text import head_and_tail, one_line

_NOTIFY_PATIENCE = 120  # seconds


def evidence(job: Job) -> str:
    """What a person needs to see in order to act on this ending."""
    run, repo = job.run, job.history.repo
    if run.end and run.end.outcome == "agent-error":
        cures = {
            "login": job.agent.kind.login,
            "denied": "Allow the tools in the agent's own settings, or with flags after --.",
        }
        otherwise = f"Read its output with: ralph show {len(run.rounds)} --transcript"
        return f"[ralph] {cures.get(run.end.fault, otherwise)}"
    is_blocked = run.end and run.end.outcome == "blocked"
    if is_blocked and run.last and run.last.only_old_tests_fail:
        originals = with_original_tests(repo, run.start, run.settings, run.last.tree)
        paths = originals.edited if originals else []
        return head_and_tail(trees.diff(repo, run.start.baseline.tree, run.last.tree, *paths), 6000)
    return ""


def wind_up(home: Repo, run: Run, summary: dict[str, Any], tell: Tell) -> None:
    directory = home.top / run.start.directory
    steps: dict[str, Callable[[], None]] = {
        "not applied": lambda: _auto_apply(home, run, tell),
        "the work tree was not cleared away": lambda: _clear_slate(home, run, tell),
        "--notify failed": lambda: _notify(run.settings.notify, summary, directory),
    }
    for failure, step in steps.items():
        try:
            step()
        except (Refusal, StorageError, OSError) as error:
            tell(Alert(f"{failure}: {error}"))


def tell_of_refusal(
    project: Project, request: Request, summary: dict[str, Any], tell: Tell
) -> None:
    """Nobody watches a clean-slate run, so a failed fetch or setup would pass unseen."""
    try:
        if request.clean_slate:
            _notify(
                config.load(project.directory, request.given).notify, summary, project.directory
            )
    except (Refusal, OSError) as error:
        tell(Alert(f"--notify failed: {error}"))


def _auto_apply(home: Repo, run: Run, tell: Tell) -> None:
    if not (run.settings.auto_apply and run.verified and run.start.origin is not None):
        return
    if home.branch != run.start.origin:
        raise Refusal(f"the checkout is no longer on {run.start.origin}.")
    with worktree.claim(home, tell) as work:
        tell(Notice(merge.apply(work, run, tell)))


def _clear_slate(home: Repo, run: Run, tell: Tell) -> None:
    """A clean-slate run leaves a report, and a branch if it changed anything."""
    if not run.first.clean_slate:
        return
    from ralph_git.report import digest

    files, branch = RunFiles(home.home, run.name), run.start.branch
    files.attach("report.md", digest.markdown(home, run))
    files.attach("report.html", digest.html(home, run))
    tell(Notice(f"report: {files.directory / 'report.html'}"))
    path = linked.checkouts(home).get(branch)
    if path and cleaning.has_unrecorded_work(open_repo(path), run):
        tell(Alert(f"{path} is kept, since it has files that no commit has"))
    elif run.changed_nothing:
        linked.remove(home, path, branch)
        tell(Notice("nothing changed, so no branch is left"))
    else:
        linked.remove(home, path)


def _notify(command: str, summary: dict[str, Any], directory: Path) -> None:
    """The user's own command, so it runs outside the sandbox, in their checkout."""
    if not command:
        return
    facts = {
        f"RALPH_{key.upper()}": str(summary[key] or "") for key in ("run", "outcome", "branch")
    }
    with subprocess.Popen(
        ["sh", "-c", command],
        cwd=directory,
        env=os.environ | facts,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            said = process.communicate(json.dumps(summary).encode() + b"\n", _NOTIFY_PATIENCE)[0]
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            said = b"it took too long"
    if process.returncode:
        raise Refusal(
            f"exit {process.returncode}: {one_line(said[-300:].decode(errors='replace'))}"
        )
