"""Running the --verify commands and the --metric command as checks."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ralph_git.events import CheckStarted, EventBus
from ralph_git.gate import output, policy, stored_results
from ralph_git.gate.commands import CommandResult, CommandRunner
from ralph_git.gate.runners.collect import collecting
from ralph_git.gate.runners.report_files import remove_old_reports
from ralph_git.gate.runners.results import TestResults
from ralph_git.gate.waivers import WaiverFactory
from ralph_git.git import trees
from ralph_git.git.head import has_advanced
from ralph_git.git.repo import Repo
from ralph_git.git.restore import restore
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import CheckResult, GateSpec, History, LocalFiles, TestRun
from ralph_git.text import one_line
from ralph_git.units import parse_target

_MAX_MESSAGES = 250  # of failing tests; nothing shows more


class CheckOutput(NamedTuple):
    result: CheckResult
    tests: TestResults = TestResults()
    metric: float | None = None
    missing_program: str = ""  # set if the command failed because this does not exist
    may_have_noticed_probes: bool = False  # set only if the command failed

    @property
    def has_failed(self) -> bool:
        """Whether it blocks, other than by a metric that was measured and misses its target."""
        return self.result.blocks and self.metric is None


class CheckRunner(NamedTuple):
    spec: GateSpec
    commands: CommandRunner
    events: EventBus
    always_run: Collection[str] = ()  # the commands that run even after a failure
    history: History = History()
    should_retry: Callable[[CheckOutput], bool] = lambda _output: False
    retried: Mapping[str, CheckOutput] = {}  # the first attempts, by command

    def run(
        self, workspace: Workspace, tree: str, passed: Iterable[CheckResult] = ()
    ) -> Iterator[CheckOutput]:
        """Run the --verify commands, but for those that have passed, and then the metric."""
        settings, has_failed = self.spec.settings, False
        earlier = {result.name: CheckOutput(reused(result)) for result in passed}
        steps: list[tuple[Check, str]] = [(verify, command) for command in settings.verify]
        steps += [(measure, settings.metric)] if settings.metric else []
        if settings.verify and not earlier:
            remove_old_reports(workspace.shell.directory, settings.junit)
        for check, command in steps:
            if has_failed and command not in self.always_run:
                continue
            known = earlier.get(command) if check is verify else None
            found = known or self._with_retry(check, workspace, tree, command)
            has_failed = has_failed or found.result.blocks
            yield found

    def run_once(
        self, check: "Check", workspace: Workspace, tree: str, command: str
    ) -> CheckOutput:
        self.events.emit(CheckStarted(command))
        try:
            return check(self, workspace, tree, command)
        finally:
            self.undo_edits(workspace, tree)

    def with_baseline(self, **fields: object) -> "CheckRunner":
        baseline = structs.replace(self.spec.baseline, **fields)
        return self._replace(spec=self.spec._replace(baseline=baseline))

    def with_local_files(self, local: LocalFiles) -> "CheckRunner":
        return self.with_baseline(local=local)

    def without_retry(self) -> "CheckRunner":
        return self._replace(should_retry=lambda _output: False)

    def retrying(self, first_attempts: Mapping[str, CheckOutput]) -> "CheckRunner":
        return self.without_retry()._replace(retried=first_attempts)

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

    def _with_retry(
        self, check: "Check", workspace: Workspace, tree: str, command: str
    ) -> CheckOutput:
        first = self.run_once(check, workspace, tree, command)
        if not self.should_retry(first):
            return first
        return self.retrying({command: first}).run_once(check, workspace, tree, command)


Check = Callable[[CheckRunner, Workspace, str, str], CheckOutput]


def reused(result: CheckResult) -> CheckResult:
    return structs.replace(result, reused=True, seconds=0.0)


def verify(runner: CheckRunner, workspace: Workspace, tree: str, command: str) -> CheckOutput:
    spec = runner.spec
    use_probes = command not in spec.baseline.without_probes
    with collecting(workspace, spec.settings.junit, use_probes) as collector:
        completed = runner.commands.run(workspace, command, collector=collector)
        tests = _redacted(workspace, collector.results(succeeded=not completed.error))
        noticed = bool(completed.error) and collector.may_have_interfered(completed.output)
    earlier = _earlier_results(runner, workspace.repo, command)
    if not (spec.baseline.tree or earlier.start_run):  # this run is the start
        own = TestRun(exit_status=completed.status, problem=tests.problem)
        earlier = earlier._replace(start=tests.outcomes, start_run=own)
    edited = (
        trees.changed_paths(workspace.repo, spec.baseline.tree, tree)
        if spec.reasons and spec.baseline.tree
        else []
    )
    result = policy.judge(command, completed, tests, earlier, WaiverFactory(spec, edited))
    return CheckOutput(result, tests, None, _missing_program(command, completed), noticed)


def measure(runner: CheckRunner, workspace: Workspace, _tree: str, command: str) -> CheckOutput:
    completed = runner.commands.run(workspace, command, merge_stderr=False)
    target = runner.spec.settings.target
    try:
        metric = None if completed.error else output.last_number(completed.stdout_tail)
        summary = completed.error or f"{metric:g}, target {target}"
    except ValueError as error:
        metric, summary = None, str(error)
    is_met = metric is not None and parse_target(target).met_by(metric)
    report = "" if is_met else output.failure_report(completed.output, [])
    result = CheckResult("metric", command, is_met, summary, report, seconds=completed.seconds)
    return CheckOutput(result, metric=metric, missing_program=_missing_program(command, completed))


def _earlier_results(runner: CheckRunner, repo: Repo, command: str) -> policy.EarlierResults:
    outcomes_in = partial(stored_results.of_check, repo, command=command)
    at_start, same_tree = runner.spec.baseline.tests.get(command), runner.history.same_tree
    first = runner.retried.get(command)
    return policy.EarlierResults(
        start=stored_results.load(repo, at_start),
        start_run=at_start,
        previous=outcomes_in(runner.history.previous),
        same_tree=first.tests.outcomes if first else outcomes_in(next(iter(same_tree), None)),
        is_retry=first is not None,
    )


def _redacted(workspace: Workspace, tests: TestResults) -> TestResults:
    first, redact = list(tests.messages.items())[:_MAX_MESSAGES], workspace.secrets.redact
    return tests._replace(messages={id: one_line(redact(text), 300) for id, text in first})


def _missing_program(command: str, completed: CommandResult) -> str:
    return completed.error and output.missing_program(command, completed.status, completed.output)
