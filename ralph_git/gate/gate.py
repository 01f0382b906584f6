"""The gate: the checks for every round, and the final ones for when the agent claims to be done."""

from dataclasses import dataclass, replace

from msgspec import structs

from ralph_git.events import CheckEnded, EventBus
from ralph_git.gate import final_checks, policy, start, stored_results
from ralph_git.gate.checks import CheckOutput, CheckRunner, reused
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.detect import detect_test_command
from ralph_git.gate.plan_check import read_plan, with_plan_check
from ralph_git.gate.unrecorded import changed_dependencies_in
from ralph_git.git import disk
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import Baseline, GateSpec, History, Verdict

_NO_HISTORY = History()


@dataclass(frozen=True)
class Gate:
    """Checks a workspace. The tree that it is given must be the one on disk."""

    spec: GateSpec
    commands: CommandRunner
    events: EventBus

    def baseline(
        self,
        workspace: Workspace,
        tree: str,
        earlier: Baseline | None = None,
        may_lack_programs: bool = False,
    ) -> tuple[Verdict, Baseline]:
        """Run every check, even after a failure, and record each test's outcome.

        An `earlier` run's baseline tells which tests count as failing from the start.
        """
        spec = self.spec._replace(baseline=Baseline("", tests=earlier.tests if earlier else {}))
        runner = CheckRunner(spec, self.commands, self.events, spec.commands)
        started = self._period_bound()
        outputs, without_probes = [], []
        for output, needs_plain_run in start.first_outputs(runner, workspace, tree):
            if not may_lack_programs:
                start.refuse_missing_program(workspace, output)
            outputs.append(self._record(workspace, output))
            without_probes += [output.result.name] if needs_plain_run else []
        verdict = self._verdict(workspace, tree, outputs)
        start.warn_of_likely_mistakes(runner, workspace, verdict)
        baseline = Baseline(
            tree,
            unrecorded=final_checks.unrecorded_at_start(workspace, spec),
            tests={check.name: check.tests for check in verdict.checks if check.tests},
            without_probes=tuple(without_probes),
        )
        return structs.replace(verdict, period=started + self._period_bound()), baseline

    def check(
        self, workspace: Workspace, tree: str, final: bool = False, history: History = _NO_HISTORY
    ) -> Verdict:
        """Run the checks up to the first failure that no approval would make up for.

        `final` is for a claim to be done: it reuses nothing, leaves out the files that the tree
        lacks, and adds the baseline tests and the doubts.
        """
        if final and (found := self._late_test_command(workspace)):
            verdict = self._with_checks(found).check(workspace, tree, final, history)
            return structs.replace(verdict, found_checks=found)
        previous, reusable = history.previous, () if final else history.same_tree
        if previous and previous.metric is not None and previous in reusable:
            return self._reuse(previous)  # measuring again would let noise pass for progress
        passed = [c for v in reusable[:1] for c in v.checks if c.kind == "verify" and c.passed]
        runner, started = self._runner(_comparable(workspace, history), final), self._period_bound()
        unsaved = (
            final_checks.on_commit(runner, workspace, tree)
            if final
            else runner.run(workspace, tree, passed)
        )
        outputs = [self._record(workspace, output) for output in unsaved]
        verdict = structs.replace(self._verdict(workspace, tree, outputs), before=history.before)
        if final and verdict.passes_if_approved:
            verdict = final_checks.complete(runner, workspace, verdict, outputs)
        return structs.replace(verdict, final=final, period=started + self._period_bound())

    def check_all(self, workspace: Workspace, tree: str) -> Verdict:
        """Run every command once, even after a failure, for a comparison test by test."""
        if found := self._late_test_command(workspace):
            verdict = self._with_checks(found).check_all(workspace, tree)
            return structs.replace(verdict, found_checks=found)
        runner = CheckRunner(self.spec, self.commands, self.events, self.spec.commands)
        outputs = [self._record(workspace, output) for output in runner.run(workspace, tree)]
        return self._verdict(workspace, tree, outputs)

    def _record(self, workspace: Workspace, output: CheckOutput) -> CheckOutput:
        """Store a check's test outcomes, and report its result."""
        result = output.result
        if result.tests and not result.reused:
            commit = stored_results.save(workspace, output.tests.outcomes)
            result = structs.replace(result, tests=structs.replace(result.tests, outcomes=commit))
        self.events.emit(CheckEnded(result))
        return output._replace(result=result)

    def _verdict(self, workspace: Workspace, tree: str, outputs: list[CheckOutput]) -> Verdict:
        metric = next((o.metric for o in outputs if o.result.kind == "metric"), None)
        verdict = Verdict(tree, tuple(output.result for output in outputs), metric=metric)
        data = read_plan(workspace.repo, self.spec, tree)
        return with_plan_check(verdict, self.spec.plan, data, self.events)

    def _runner(self, history: History, final: bool) -> CheckRunner:
        """Retry a regression wherever it has a cost. --ratchet needs all that it compares."""
        previous, ratchet = history.previous or Verdict(""), self.spec.settings.ratchet
        compared = {c.name for c in previous.checks if c.passed or c.tests or c.kind == "metric"}

        def is_regression(output: CheckOutput) -> bool:
            if (now := output.result).kind == "metric":
                return output.has_failed and previous.metric is not None
            before = previous.result_of(now.kind, now.name)
            return bool(policy.regression(before, structs.replace(now, flaky=())))

        def should_retry(output: CheckOutput) -> bool:
            return (ratchet or (final and output.has_failed)) and is_regression(output)

        always_run = compared if ratchet else ()
        return CheckRunner(self.spec, self.commands, self.events, always_run, history, should_retry)

    def _late_test_command(self, workspace: Workspace) -> tuple[str, ...]:
        if self.spec.settings.verify or self.spec.settings.no_verify:
            return ()
        if command := detect_test_command(workspace.shell.directory, workspace.repo.top):
            self.events.info(f"the project now has tests, so using: {command}")
        return (command,) if command else ()

    def _with_checks(self, commands: tuple[str, ...]) -> "Gate":
        settings = replace(self.spec.settings, verify=commands)
        return replace(self, spec=self.spec._replace(settings=settings))

    def _reuse(self, verdict: Verdict) -> Verdict:
        checks = tuple(reused(c) for c in verdict.checks if c.kind in ("verify", "metric", "plan"))
        for check in checks:
            self.events.emit(CheckEnded(check))
        return structs.replace(verdict, checks=checks, final=False, doubts=(), before="")

    def _period_bound(self) -> tuple[float, ...]:
        """Return the time as the start or end of a verdict's period, or () if no command runs."""
        return (disk.now(),) if self.spec.has_commands else ()


def _comparable(workspace: Workspace, history: History) -> History:
    """Forget the results for this tree if dependencies changed since: nothing is flaky then."""
    latest = next(iter(history.same_tree), None)
    if latest and latest.period and changed_dependencies_in(workspace, latest.period[-1:]):
        return history._replace(same_tree=())
    return history
