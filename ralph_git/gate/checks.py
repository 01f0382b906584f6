"""Running a --verify command or the --metric command as a check."""

from typing import NamedTuple

from ralph_git.gate import junit, results
from ralph_git.gate.commands import CommandResult, CommandRunner
from ralph_git.gate.junit import TestResults
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import CheckResult
from ralph_git.units import parse_target


class CheckRun(NamedTuple):
    result: CheckResult
    test_ids: frozenset[str] = frozenset()  # the tests that ran, from --junit
    metric: float | None = None
    missing_program: str = ""  # set if the command failed because this does not exist


def verify(commands: CommandRunner, workspace: Workspace, command: str) -> CheckRun:
    report_path = commands.settings.junit and workspace.shell.directory / commands.settings.junit
    for stale in junit.report_files(report_path) if report_path else ():
        stale.unlink()
    run = commands.run(workspace, command)
    tests = junit.read_results(report_path) if report_path else TestResults()
    if not run.error:
        return CheckRun(CheckResult("verify", command, True, seconds=run.seconds), tests.test_ids)
    failing = (tests.is_complete and len(tests.failures)) or results.failing_tests(run.output)
    summary = f"{run.error}, {failing} failing" if failing else run.error
    report = results.failure_report(run.output, list(tests.failures))
    result = CheckResult("verify", command, False, summary, report, failing, run.seconds)
    return CheckRun(result, tests.test_ids, missing_program=_missing_program(command, run))


def measure(commands: CommandRunner, workspace: Workspace, command: str) -> CheckRun:
    run, target = commands.run(workspace, command, merge_stderr=False), commands.settings.target
    try:
        metric = None if run.error else results.last_number(run.stdout_tail)
        summary = run.error or f"{metric:g}, target {target}"
    except ValueError as error:
        metric, summary = None, str(error)
    is_met = metric is not None and parse_target(target).met_by(metric)
    report = "" if is_met else results.failure_report(run.output, [])
    result = CheckResult("metric", command, is_met, summary, report, seconds=run.seconds)
    return CheckRun(result, metric=metric, missing_program=_missing_program(command, run))


def _missing_program(command: str, run: CommandResult) -> str:
    return run.error and results.missing_program(command, run.status, run.output)
