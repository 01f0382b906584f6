"""What follows the loop: auto-apply, the pull request, a clean slate's report, and --notify.

A failure here is a warning, and never changes the run's outcome.
"""

import json
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import msgspec

from ralph_git.config.load import load_settings
from ralph_git.errors import RalphError, StorageError
from ralph_git.events import EventBus, LoopEnded, StepFailed
from ralph_git.git import refs, worktrees
from ralph_git.git.environment import clean_environment
from ralph_git.git.repo import Repo, open_repo
from ralph_git.history.arrival import is_rewritten
from ralph_git.history.branch import branch_tip, is_held
from ralph_git.history.files import RunFiles
from ralph_git.history.heartbeat import finishing
from ralph_git.history.outgoing import Cleaner
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.task import Task
from ralph_git.report import report
from ralph_git.report.console import ConsoleLog
from ralph_git.report.ending import ending
from ralph_git.report.overview import Overview, cleaned
from ralph_git.report.summary import RunSummary, summarize, summary_of_refusal, summary_without_run
from ralph_git.runner.apply import apply_run, refuse_unless_done
from ralph_git.runner.project import Project
from ralph_git.runner.pull_request import open_pull_request
from ralph_git.runner.skip import Skipped
from ralph_git.runner.work_trees import TreesOfRun
from ralph_git.text import one_line

_NOTIFY_TIMEOUT = 120  # seconds


def finish_run(
    home: Repo, run: Run, lock: ExitStack, events: EventBus, cancel: CancelToken
) -> RunSummary:
    """Take the steps, and release the run's `finishing` lock before --notify can call ralph."""
    events.emit(LoopEnded())
    with closing(ConsoleLog(RunFiles(home.home, run.name))) as log, events.subscribe(log):
        with lock:
            for warning, step in _STEPS:
                with _warn_if_it_fails(warning, events):
                    step(home, run, events, cancel)
        with _warn_if_it_fails("--notify failed", events):
            _notify(home, run)
    events.emit(ending(overview := Overview(home, run)))
    return summarize(overview)


def finish_skipped(home: Repo, skipped: Skipped, events: EventBus) -> RunSummary:
    """With --pr, push the pending run, in case that failed when it ended."""
    events.info(skipped.message)
    summary = summary_without_run(skipped.end, skipped.verified)
    if not (run := skipped.to_publish):
        return summary
    if not Overview(home, run).is_pushed:
        with _warn_if_it_fails("--pr failed", events), finishing(home, run.name):
            open_pull_request(home, run, events)
    return msgspec.structs.replace(summary, pull_request=Overview(home, run).pull_request or None)


def notify_of_refusal(project: Project, task: Task, error: RalphError, events: EventBus) -> None:
    """Run --notify for a clean-slate run that cannot start, since those are unattended."""
    with _warn_if_it_fails("--notify failed", events):
        if task.clean_slate:
            command = load_settings(project.directory, task.overrides).notify
            summary = Cleaner(project.repo)(summary_of_refusal(error))
            _run_notifier(command, summary, project.directory)


@contextmanager
def _warn_if_it_fails(warning: str, events: EventBus) -> Iterator[None]:
    try:
        yield
    except (RalphError, StorageError, OSError) as error:
        events.emit(StepFailed(f"{warning}: {error}"))


def _arrive(home: Repo, run: Run, events: EventBus, cancel: CancelToken) -> None:
    """Merge a finished run whose last rounds a person's commit or edit has kept from arriving."""
    if run.done and is_held(home, run) and not (is_rewritten(home, run) or cancel.immediate):
        events.info(apply_run(home, run, run.branch, True, cancel, events))


def _auto_apply(home: Repo, run: Run, events: EventBus, cancel: CancelToken) -> None:
    if not (run.settings.auto_apply and run.done and run.is_worktree_run):
        return
    if not run.verified:
        raise RalphError(
            "this run is not verified; `ralph report` says why.", f"ralph apply --run {run.name}"
        )
    refuse_unless_done(home, run)
    if home.branch != run.latest_start.target_branch:
        raise RalphError(f"the checkout is no longer on {run.latest_start.target_branch}.")
    events.info(apply_run(home, run, run.latest_start.target_branch or "", True, cancel, events))


def _pull_request(home: Repo, run: Run, events: EventBus, cancel: CancelToken) -> None:
    if run.settings.pr and not cancel.immediate:
        open_pull_request(home, run, events)


def _write_report(home: Repo, run: Run, events: EventBus, _cancel: CancelToken) -> None:
    if run.first_start.clean_slate:
        files = RunFiles(home.home, run.name)
        files.write_attachment("report.md", report.markdown(Overview(home, run)))
        files.write_attachment("report.html", report.html(Overview(home, run)))
        events.info(f"report: {files.directory / 'report.html'}")


def _clean_up(home: Repo, run: Run, events: EventBus, _cancel: CancelToken) -> None:
    """Remove a clean slate's work tree. The branch stays if anything changed."""
    if not run.first_start.clean_slate:
        return
    path = worktrees.paths_by_branch(home).get(run.branch)
    if path and not open_repo(path).is_added_by_ralph:
        return
    if path:
        TreesOfRun(home, run, events).remove(path)
    if run.changed_nothing and branch_tip(home, run) == run.tip:
        refs.delete(home, refs.of_branch(run.branch))
        events.info("nothing changed, so no branch is left")


def _notify(home: Repo, run: Run) -> None:
    if command := run.settings.notify:
        summary = summarize(cleaned(Overview(home, run)))
        _run_notifier(command, summary, home.top / run.latest_start.directory)


# Each step, after the start of the warning for when it fails.
_STEPS = (
    ("its last rounds have not arrived", _arrive),
    ("not applied", _auto_apply),
    ("the clean-up failed", _clean_up),  # first, or advice could name a work tree that then goes
    ("--pr failed", _pull_request),
    ("the report failed", _write_report),
)


def _run_notifier(command: str, summary: RunSummary, directory: Path) -> None:
    """Run the user's own command in their checkout, outside the sandbox."""
    if not command:
        return
    fields = msgspec.to_builtins(summary)
    variables = {f"RALPH_{key.upper()}": fields[key] or "" for key in ("run", "outcome", "branch")}
    with subprocess.Popen(
        ["sh", "-c", command],
        cwd=directory,
        env=clean_environment() | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(json.dumps(fields).encode() + b"\n", _NOTIFY_TIMEOUT)[0]
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            output = b"it took too long"
    if process.returncode:
        last_output = one_line(output[-300:].decode(errors="replace"))
        raise RalphError(f"exit {process.returncode}: {last_output}")
