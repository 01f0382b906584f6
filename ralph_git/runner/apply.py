"""Applying a run: the branch moves to the merge only after the checks have run on its files."""

from ralph_git.config.load import load_settings
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.git.head import retry_after_commits
from ralph_git.git.locks import lock
from ralph_git.git.repo import Head, Repo
from ralph_git.git.workspace import BranchMoved, open_workspace
from ralph_git.history.apply import merge_commit, move_to_merge, states_around
from ralph_git.history.branch import branch_tip
from ralph_git.history.move import CheckoutMovedError
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.run import Run
from ralph_git.report import format, next_steps
from ralph_git.report.overview import Overview
from ralph_git.runner.merge_check import MergeCheck
from ralph_git.runner.withheld import with_configured_checks


def refuse_unless_done(repo: Repo, run: Run) -> None:
    if repo.contains(repo.head, branch_tip(repo, run)):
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
    """Merge the run into `branch`, which is checked out, and return a line on what happened."""

    def attempt() -> str:
        repo.refuse_if_mid_operation()
        if not (head := repo.head):
            raise RalphError("this branch has no commit.", "Switch to the branch to merge into.")
        workspace, tip = opened.expecting(Head(branch, head)), branch_tip(repo, run)
        if repo.contains(head, tip):
            return f"nothing to apply: this branch has all of {run.name}"
        commit = merge_commit(workspace, run, head, tip)
        is_confirmed = any(v.final and v.passed for v in run.verdicts_on(repo.tree_of(commit)))
        if verify and run.gate_spec.has_commands and not is_confirmed:
            states_around(workspace, run, commit)  # refuse before the checks take their time
            configured = load_settings(repo.top / run.latest_start.directory)
            checked = with_configured_checks(run, configured)
            MergeCheck(workspace, checked, cancel, events).require_no_regression(head, commit)
        move_to_merge(workspace, run, branch, commit)
        what = f"{run.job.title} of {run.name}" if run.job else run.name
        return f"applied {what} to {branch or 'HEAD'}, which was at {head[:7]}"

    with (
        lock(repo.private_file("apply.lock")),
        open_workspace(repo, events.warn, run.name) as opened,
    ):
        try:
            return retry_after_commits(opened, attempt)
        except BranchMoved:
            raise CheckoutMovedError from None
        except Cancelled:
            raise RalphError(
                "the checks were stopped, so nothing was changed.", "Run `ralph apply`."
            ) from None
