"""Running the --verify commands and the --metric command as checks."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ralph_git.events import CheckStarted, EventBus
from ralph_git.gate import output, policy, stored_results
from ralph_git.gate.runners.collect import collecting
from ralph_git.gate.runners.report_files import remove_old_reports
from ralph_git.gate.runners.results import TestResults, failed
from ralph_git.gate.waivers import WaiverFactory
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import CheckResult, GateSpec, History, TestRun
from ralph_git.text import head_and_tail, one_line
from ralph_git.units import parse_target
from ralph_git.workspace import servers
from ralph_git.workspace.check_tree import CheckPlace
from ralph_git.workspace.commands import CommandResult, CommandRunner

_FLAKY_TRIES = 5  # of a check in which only tests fail that are known to be flaky
_MAX_MESSAGES = 250  # of failing tests; nothing shows more


class CheckOutput(NamedTuple):
    result: CheckResult
    tests: TestResults = TestResults()
    metric: float | None = None
    missing_program: str = ""  # set if the command failed because this does not exist
    may_have_noticed_probes: bool = False  # set only if the command failed
    persons_server: str = ""  # to which it has connected; looked for only from scratch
    lacks_probes: bool = False  # it ran without them, since it passes only then
    printed: str = ""  # both ends of its output

    @property
    def text(self) -> str:
        """What it has said of its failure."""
        return "\n".join([self.result.report, *self.tests.messages.values()])

    @property
    def has_failed(self) -> bool:
        """Whether it blocks, other than by a metric that was measured and misses its target."""
        return self.result.blocks and self.metric is None


class Step(NamedTuple):
    check: "Callable[[CheckRunner, CheckPlace, str], CheckOutput]"
    command: str


class CheckRunner(NamedTuple):
    spec: GateSpec
    commands: CommandRunner
    events: EventBus
    always_run: Collection[str] = ()  # the commands that run even after a failure
    history: History = History()
    should_retry: Callable[[CheckOutput], bool] = lambda _output: False
    from_scratch: bool = False  # no output of an earlier check is left, and flaky tests get tries
    sets_up: bool = True  # False for a tree that is made up, which keeps the dependencies
    first_attempt: CheckOutput | None = None  # set for a retry

    def run(
        self, place: CheckPlace, tree: str, passed: Iterable[CheckResult] = ()
    ) -> Iterator[CheckOutput]:
        """Run the --verify commands on a tree, but for those that have passed, and the metric."""
        settings = self.spec.settings
        steps = [Step(verify, command) for command in settings.verify]
        steps += [Step(measure, settings.metric)] if settings.metric else []
        known = {Step(verify, result.name): CheckOutput(reused(result)) for result in passed}
        if all(step in known for step in steps):
            yield from (known[step] for step in steps)
            return
        if known and place.shown == tree:  # so it still has what those have built
            place.start_services(self.commands)
        elif failure := self.prepare(place, tree):
            yield failure
            return
        else:
            known = {}
        has_failed, done = False, list[Step]()
        for step in steps:
            if has_failed and step.command not in self.always_run:
                continue
            found = known.get(step) or self._with_retries(place, done, step)
            has_failed = has_failed or found.result.blocks
            done.append(step)
            yield found

    def run_once(self, place: CheckPlace, step: Step) -> CheckOutput:
        self.events.emit(CheckStarted(step.command))
        check = partial(step.check, self, place, step.command)
        if not (self.from_scratch and place.shows_any_tree):
            return check()
        found, reached = servers.with_servers_reached(place.site.checkout.top, check)
        return found._replace(persons_server=place.secrets.redact(", ".join(reached)))

    def with_baseline(self, **fields: object) -> "CheckRunner":
        baseline = structs.replace(self.spec.baseline, **fields)
        return self._replace(spec=self.spec._replace(baseline=baseline))

    def prepare(self, place: CheckPlace, tree: str) -> CheckOutput | None:
        """Show the tree, install its dependencies and start its services. Return any failure."""
        place.show(tree, self.from_scratch)
        if self.sets_up and (failure := place.set_up(self.commands)):
            report = head_and_tail(failure.output, 2000)
            setup = self.spec.settings.setup
            return CheckOutput(CheckResult("verify", setup, False, failure.error, report))
        if place.shows_any_tree:
            remove_old_reports(place.directory, self.spec.settings.junit)
        place.start_services(self.commands)
        return None

    def _with_retries(self, place: CheckPlace, earlier: list[Step], step: Step) -> CheckOutput:
        """A retry starts from the first check, so that none passes on what a failed one wrote."""
        if earlier:
            place.undo_edits()
        first = latest = self.run_once(place, step)
        for attempt in range(1, _FLAKY_TRIES):
            if not (
                (attempt == 1 and self.should_retry(first)) or self._may_be_flaky(place, latest)
            ):
                break
            self._replace(sets_up=False).prepare(place, place.shown)
            for each in earlier:
                self.run_once(place, each)
                place.undo_edits()
            latest = self._replace(first_attempt=first).run_once(place, step)
        return latest

    def _may_be_flaky(self, place: CheckPlace, found: CheckOutput) -> bool:
        """Return whether a test fails that is known to be flaky, and all others failed before."""
        failing = set(failed(found.tests.outcomes))
        flaky = self.history.flaky.union(found.result.flaky)
        if not (self.from_scratch and found.has_failed and failing & flaky):
            return False
        earlier = _earlier_results(self, place.repo, found.result.name)
        return failing <= flaky.union(failed(earlier.start))


def reused(result: CheckResult) -> CheckResult:
    return structs.replace(result, reused=True, seconds=0.0)


def verify(runner: CheckRunner, place: CheckPlace, command: str) -> CheckOutput:
    spec = runner.spec
    use_probes = command not in spec.baseline.without_probes
    with collecting(place, spec.settings.junit, use_probes) as collector:
        completed = runner.commands.run(place, command, observer=collector)
        tests = _redacted(place, collector.results(succeeded=not completed.error))
        noticed = bool(completed.error) and collector.may_have_interfered(completed.output)
    earlier = _earlier_results(runner, place.repo, command)
    if not (spec.baseline.tree or earlier.start_run):  # this run is the start
        own = TestRun(exit_status=completed.status, problem=tests.problem)
        earlier = earlier._replace(start=tests.outcomes, start_run=own)
    edited = (
        trees.changed_paths(place.repo, spec.baseline.tree, place.shown)
        if spec.reasons and spec.baseline.tree
        else []
    )
    result = policy.judge(command, completed, tests, earlier, WaiverFactory(spec, edited))
    missing = _missing_program(command, completed)
    return CheckOutput(result, tests, None, missing, noticed, printed=completed.output)


def measure(runner: CheckRunner, place: CheckPlace, command: str) -> CheckOutput:
    completed = runner.commands.run(place, command, merge_stderr=False)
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
    first = runner.first_attempt
    return policy.EarlierResults(
        start=stored_results.load(repo, at_start),
        start_run=at_start,
        previous=outcomes_in(runner.history.previous),
        same_tree=first.tests.outcomes if first else outcomes_in(next(iter(same_tree), None)),
        is_retry=first is not None,
    )


def _redacted(place: CheckPlace, tests: TestResults) -> TestResults:
    first, redact = list(tests.messages.items())[:_MAX_MESSAGES], place.secrets.redact
    return tests._replace(messages={id: one_line(redact(text), 300) for id, text in first})


def _missing_program(command: str, completed: CommandResult) -> str:
    return completed.error and output.missing_program(command, completed.status, completed.output)
