"""Running the --verify commands and the --metric command as checks."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec import structs

from ralph_git.events import CheckStarted, EventBus
from ralph_git.gate import junit, results
from ralph_git.gate.commands import CommandResult, CommandRunner
from ralph_git.gate.junit import TestResults
from ralph_git.git import trees
from ralph_git.git.head import has_advanced
from ralph_git.git.restore import restore
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import CheckResult, GateSpec, LocalFiles
from ralph_git.units import parse_target


class CheckOutput(NamedTuple):
    result: CheckResult
    test_ids: frozenset[str] = frozenset()  # the tests that ran, from --junit
    metric: float | None = None
    missing_program: str = ""  # set if the command failed because this does not exist


class CheckRunner(NamedTuple):
    spec: GateSpec
    commands: CommandRunner
    events: EventBus
    always_run: Collection[str] = ()  # the commands that run even after a failure

    def run(
        self, workspace: Workspace, tree: str, passed: Iterable[CheckResult] = ()
    ) -> Iterator[CheckOutput]:
        """Run the --verify commands, but for those that have passed, and then the metric."""
        settings, has_failed = self.spec.settings, False
        earlier = {(verify, result.name): CheckOutput(reused(result)) for result in passed}
        steps = [(verify, command) for command in settings.verify]
        steps += [(measure, settings.metric)] if settings.metric else []
        for check, command in steps:
            if has_failed and command not in self.always_run:
                continue
            if not (output := earlier.get((check, command))):
                self.events.emit(CheckStarted(command))
                try:
                    output = check(self.commands, workspace, command)
                finally:
                    self.undo_edits(workspace, tree)
            has_failed = has_failed or not output.result.passed
            yield output

    def with_local_files(self, local: LocalFiles) -> "CheckRunner":
        baseline = structs.replace(self.spec.baseline, local=local)
        return self._replace(spec=self.spec._replace(baseline=baseline))

    def undo_edits(self, workspace: Workspace, tree: str) -> None:
        """Restore what a check changed, but for goal, plan, config and a person's new commits."""
        repo, expected = workspace.repo, workspace.expected
        on_disk, head = workspace.tracked_tree(new_are_artifacts=True), repo.read_head()
        paths = set(trees.changed_paths(repo, tree, on_disk)) - set(self.spec.input_files)
        if expected and has_advanced(repo, expected, head):
            paths -= set(
                trees.changed_paths(repo, *map(repo.tree_of, (expected.commit, head.commit)))
            )
            expected = head
        if paths:
            why = "files changed while a check ran"
            restore(workspace.expecting(expected), tree, paths, why, known=[tree])
        workspace.raise_if_moved()


def reused(result: CheckResult) -> CheckResult:
    return structs.replace(result, reused=True, seconds=0.0)


def verify(commands: CommandRunner, workspace: Workspace, command: str) -> CheckOutput:
    report_path = commands.settings.junit and workspace.shell.directory / commands.settings.junit
    for stale in junit.report_files(report_path) if report_path else ():
        stale.unlink()
    completed = commands.run(workspace, command)
    tests = junit.read_results(report_path) if report_path else TestResults()
    if not completed.error:
        result = CheckResult("verify", command, True, seconds=completed.seconds)
        return CheckOutput(result, tests.test_ids)
    reported = len(tests.failures) if tests.is_complete else 0
    failing = reported or results.count_failures(completed.output)
    summary = f"{completed.error}, {failing} failing" if failing else completed.error
    report = results.failure_report(completed.output, list(tests.failures))
    result = CheckResult("verify", command, False, summary, report, failing, completed.seconds)
    return CheckOutput(result, tests.test_ids, missing_program=_missing_program(command, completed))


def measure(commands: CommandRunner, workspace: Workspace, command: str) -> CheckOutput:
    completed = commands.run(workspace, command, merge_stderr=False)
    target = commands.settings.target
    try:
        metric = None if completed.error else results.last_number(completed.stdout_tail)
        summary = completed.error or f"{metric:g}, target {target}"
    except ValueError as error:
        metric, summary = None, str(error)
    is_met = metric is not None and parse_target(target).met_by(metric)
    report = "" if is_met else results.failure_report(completed.output, [])
    result = CheckResult("metric", command, is_met, summary, report, seconds=completed.seconds)
    return CheckOutput(result, metric=metric, missing_program=_missing_program(command, completed))


def _missing_program(command: str, completed: CommandResult) -> str:
    return completed.error and results.missing_program(command, completed.status, completed.output)
