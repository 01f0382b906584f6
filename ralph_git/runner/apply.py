"""Applying a run: the branch moves to the merge only after the checks have run on its files."""

from contextlib import suppress

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git import refs
from ralph_git.git.locks import lock
from ralph_git.git.repo import Head, Repo
from ralph_git.history import old_formats
from ralph_git.history.apply import (
    merge_commit,
    move_to_merge,
    refuse_edits_in_the_way,
    squash_commit,
)
from ralph_git.history.branch import branch_tip, has_applied
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.run import Run
from ralph_git.report import format, next_steps
from ralph_git.report.overview import Overview
from ralph_git.report.squash import squash_message
from ralph_git.runner import work_trees
from ralph_git.runner.merge_check import require_no_regression
from ralph_git.workspace.checkout import CheckoutMovedError
from ralph_git.workspace.workspace import Workspace, open_workspace

_ATTEMPTS = 4


def refuse_unless_done(repo: Repo, run: Run) -> None:
    if has_applied(repo, run, repo.head, branch_tip(repo, run)):
        return
    if run.done:
        _refuse_if_sent_back(Overview(repo, run))
        return
    if run.job:
        what, flags = (
            f"{run.job.title} of {run.name}",
            f"--attempt {run.job.attempt} --run {run.name}",
        )
        steps = [("see the change", f"ralph diff {flags}")]
    else:
        what, flags = run.name, f"--run {run.name}"
        steps = [("see why", f"ralph status {flags}"), *next_steps.to_finish(Overview(repo, run))]
    steps.append(("merge anyway", f"ralph apply --force {flags}"))
    raise RalphError(
        f"{what} is not done, so nothing was merged ({format.headline(run)}).",
        "\n".join(format.row(*step) for step in steps),
    )


def _refuse_if_sent_back(overview: Overview) -> None:
    run = overview.run
    later = [item for item in overview.new_feedback if run.end and item.at > run.end.at]
    if later and not run.job:
        raise RalphError(
            f"nothing was merged, since no session has seen the feedback {later[0].id}.",
            f"Send the run back: {next_steps.resume_command(overview)}\n"
            f"If that feedback is for other work: ralph apply --force --run {run.name}",
        )


def apply_run(
    repo: Repo, run: Run, branch: str, verify: bool, cancel: CancelToken, events: EventBus
) -> str:
    """Merge the run into a branch, and return a line on what happened."""
    with (
        lock(repo.private_file("apply.lock")),
        open_workspace(repo, events.warn, run.name) as workspace,
    ):
        old_formats.undo_killed_gate(workspace)
        try:
            for _ in range(_ATTEMPTS - 1):
                with suppress(CheckoutMovedError):
                    return _apply(workspace, run, branch, verify, cancel, events)
                events.warn("the branch has moved meanwhile, so the merge is made again")
            return _apply(workspace, run, branch, verify, cancel, events)
        except Cancelled:
            raise RalphError(
                "the checks were stopped, so nothing was changed.", "Run `ralph apply`."
            ) from None


def _apply(
    workspace: Workspace, run: Run, branch: str, verify: bool, cancel: CancelToken, events: EventBus
) -> str:
    repo = workspace.repo
    repo.refuse_if_mid_operation()
    if not (head := refs.target(repo, refs.of_branch(branch))):
        raise RalphError("this branch has no commit.", "Switch to the branch to merge into.")
    if has_applied(repo, run, head, tip := branch_tip(repo, run)):
        return f"nothing to apply: this branch has all of {run.name}"
    commit = merge_commit(workspace, run, head, tip)
    is_confirmed = any(v.final and v.passed for v in run.verdicts_on(repo.tree_of(commit)))
    is_arrival = run.arrives and commit == tip  # which waits for no check during a run either
    if verify and run.gate_spec.has_commands and not (is_confirmed or is_arrival):
        refuse_edits_in_the_way(repo, run, Head(branch, head), commit)  # before the checks' time
        require_no_regression(workspace, run, head, commit, cancel, events)
    if run.settings.squash and branch != run.branch:
        commit = squash_commit(workspace, head, commit, squash_message(Overview(repo, run)))
    move_to_merge(repo, run, Head(branch, head), commit)
    if branch == run.branch and run.end:
        work_trees.close_run(repo, run, work_trees.tear_down_later(repo, run, events), events.warn)
    what = f"{run.job.title} of {run.name}" if run.job else run.name
    return f"applied {what} to {branch or 'HEAD'}, which was at {head[:7]}"
