"""Checking a run's merge with a branch, as the merge queue checks a job's."""

from dataclasses import replace

from ralph_git.config.load import load_settings
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.compare import Merge, regression
from ralph_git.gate.gate import Gate
from ralph_git.history.branch import line_of
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.verdict import History, Verdict
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import sandbox_for_checks, trusted_settings
from ralph_git.runner.withheld import with_configured_checks
from ralph_git.runner.work_trees import open_checks, open_site
from ralph_git.text import join_names
from ralph_git.workspace.commands import CommandRunner
from ralph_git.workspace.workspace import Workspace


def require_no_regression(
    workspace: Workspace, run: Run, head: str, merge: str, cancel: CancelToken, events: EventBus
) -> None:
    repo = workspace.repo
    project = Project(repo, repo.top / run.latest_start.directory)
    configured = load_settings(project.directory)
    settings = with_configured_checks(run, configured).settings
    settings = replace(settings, setup=settings.setup or configured.setup, in_checkout=False)
    spec = run.gate_spec._replace(settings=settings, plan="", frozen=(), private=())
    sandbox = sandbox_for_checks(project, trusted_settings(repo, run))
    with (
        open_site(project, settings, sandbox, events, run) as site,
        open_checks(site, workspace) as place,
    ):
        commands = CommandRunner(settings, should_stop=cancel.reason)
        _judge(Gate(spec, place, commands, events), run, head, merge)


def _judge(gate: Gate, run: Run, head: str, merge: str) -> None:
    repo = gate.place.repo

    def check(commit: str, what: str, previous: Verdict | None) -> Verdict:
        gate.events.info(f"checking {what}")
        history = History(previous, flaky=run.flaky)
        return gate.check_all(repo.tree_of(commit), history, is_last=True)

    ours = check(head, "this branch alone", None)
    merged = check(merge, "the merged files", ours)
    if problem := regression(repo, ours, merged, merge=Merge(run.first_start.verdict, run.verdict)):
        fix = f"Merge this branch into {line_of(repo, run) or 'the run'}, and fix it there."
        raise _refusal("the merge fails", problem, fix)
    failing = [result for result in merged.checks if result.blocks]
    if passed_in_run := [result for result in failing if _passes(run.verdict, result.name)]:
        alone = check(run.tip, "the run alone", run.verdict)
        for result in passed_in_run:
            if not _passes(alone, result.name):
                problem = f"`{result.name}` fails even without it\n\n{result.report}"
                fix = "If it needs installed dependencies, set execution.setup."
                raise _refusal("the merge cannot be checked", problem, fix)
    if names := join_names(f"`{result.name}`" for result in failing):
        gate.events.warn(f"{names} fails on the merged files, as it did on this branch before")


def _passes(verdict: Verdict, command: str) -> bool:
    return any(result.name == command and not result.blocks for result in verdict.checks)


def _refusal(what: str, problem: str, fix: str) -> RalphError:
    cause, _, report = problem.partition("\n")
    return RalphError(
        f"{what}: {cause}. Nothing was changed.{report.rstrip()}",
        f"{fix} To merge without the checks: ralph apply --no-verify",
    )
