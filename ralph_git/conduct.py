"""A whole `ralph run`: the start, the loop, and what follows its end."""

from typing import Any

from ralph_git import interrupt
from ralph_git.errors import Refusal
from ralph_git.events import Alert, Audience, Notice
from ralph_git.gate.commands import Cut
from ralph_git.gate.originals import with_original_tests
from ralph_git.history import merge, trees, worktree
from ralph_git.job import Job
from ralph_git.loop import run_loop
from ralph_git.report import data
from ralph_git.report.console import Console
from ralph_git.rounds import End
from ralph_git.run import Run, exit_code
from ralph_git.start.begin import begin
from ralph_git.start.request import Project, Request
from ralph_git.start.round_zero import AlreadyGreen
from ralph_git.text import head_and_tail

Summary = dict[str, Any]


def conduct(project: Project, request: Request, console: Console) -> tuple[int, Summary]:
    """Returns the exit code, and what --json prints."""
    with interrupt.catching() as interrupted:
        try:
            with begin(project, request, interrupted, Audience(console)) as job:
                run = run_loop(job)
                evidence = _evidence(job)
        except AlreadyGreen:
            console(Notice("the gate already holds, so there is nothing to do (--skip-if-green)"))
            return 0, data.no_run(End(outcome="done", reason="the gate already held"))
        except Cut as cut:
            end = _end_before_round_one(cut, interrupted.signal)
            console.say(f"{end.outcome} before round 1; nothing was recorded")
            return exit_code(end), data.no_run(end)
        _auto_apply(project, run, console)
        console.ending(run, evidence)
    summary = data.summary(run)
    return summary["exit_code"], summary


def _end_before_round_one(cut: Cut, signal: int) -> End:
    if cut.fault.kind == "interrupted":
        return End(outcome="interrupted", signal=signal)
    return End(outcome="budget", reason=cut.fault.words)


def _evidence(job: Job) -> str:
    """What a person needs to see in order to act on this ending."""
    run, repo = job.run, job.history.repo
    outcome = run.end.outcome if run.end else ""
    if outcome == "agent-error" and run.end:
        cures = {
            "login": job.agent.kind.login,
            "denied": "Allow the tools in the agent's own settings, or with flags after --.",
        }
        otherwise = f"Read its output with: ralph show {len(run.rounds)} --transcript"
        return f"[ralph] {cures.get(run.end.fault, otherwise)}"
    if outcome == "blocked" and run.last and run.last.only_old_tests_fail:
        originals = with_original_tests(repo, run.start, run.settings, run.last.tree)
        if originals:
            diff = trees.diff(repo, run.start.baseline.tree, run.last.tree, *originals.edited)
            return head_and_tail(diff, 6000)
    return ""


def _auto_apply(project: Project, run: Run, console: Console) -> None:
    if not (run.settings.auto_apply and run.verified and run.start.origin is not None):
        return
    try:
        if project.repo.branch != run.start.origin:
            raise Refusal(f"the checkout is no longer on {run.start.origin}.")
        with worktree.claim(project.repo, console) as work:
            console(Notice(merge.apply(work, run, console)))
    except Refusal as refusal:
        console(Alert(f"not applied: {refusal}"))
