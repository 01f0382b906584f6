"""The gate: the checks for every round, and the final ones for when the agent claims to be done."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from ralph_git.events import CheckEnded, EventBus
from ralph_git.gate import final_checks, found_checks, new_checks, placement, start, stored_results
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.baseline.trial import BaselineTrial
from ralph_git.gate.checks import CheckOutput, CheckRunner, reused
from ralph_git.gate.claim import Claim, FinalCheck
from ralph_git.gate.compare import check_regression
from ralph_git.gate.findings import check_findings
from ralph_git.gate.plan_check import read_plan, with_plan_check
from ralph_git.model.found import FoundChecks
from ralph_git.model.verdict import Baseline, GateSpec, History, Verdict
from ralph_git.text import join_names
from ralph_git.workspace.check_tree import CheckPlace
from ralph_git.workspace.commands import CommandRunner

_NO_HISTORY = History()


@dataclass(frozen=True)
class Gate:
    """Judges trees of git. It reaches files only through its place, which shows each in turn."""

    spec: GateSpec
    place: CheckPlace
    commands: CommandRunner
    events: EventBus
    last_check: FinalCheck | None = None  # follows the other final checks, as a review does

    def baseline(
        self,
        tree: str,
        earlier: Baseline | None = None,
        may_lack_programs: bool = False,
        named: Sequence[str] = (),
    ) -> tuple["Gate", Verdict]:
        """Run every check, even after a failure. Return the gate with that as its baseline.

        An `earlier` run's baseline tells which tests count as failing from the start. If the
        settings name no check, the project's own are tried, and those that a session has `named`.
        """
        tests = earlier.tests if earlier else {}
        spec = self.spec._replace(baseline=Baseline("", tests=tests))
        runner = CheckRunner(spec, self.commands, self.events, spec.commands, from_scratch=True)
        if spec.settings.verify or spec.settings.no_verify:
            given = start.first_outputs(runner, self.place, tree)
            return self._started(runner, tree, given, None, may_lack_programs)
        search = found_checks.search(runner, self.place, tree, earlier, named)
        spec = spec.with_checks(search.commands)
        runner = runner._replace(spec=spec, always_run=spec.commands)
        outputs = search.outputs or start.first_outputs(runner, self.place, tree)
        return self.with_checks(search.commands)._started(runner, tree, outputs, search.found, True)

    def with_checks(self, commands: Iterable[str]) -> "Gate":
        return replace(self, spec=self.spec.with_checks(commands))

    def with_baseline(self, baseline: Baseline) -> "Gate":
        return replace(self, spec=self.spec._replace(baseline=baseline))

    def check(self, tree: str, final: bool = False, history: History = _NO_HISTORY) -> Verdict:
        """Run the checks up to the first failure that no approval would make up for.

        `final` is for a claim to be done: it reuses nothing, and adds the final checks.
        """
        gate = self._with_checks_of(tree)
        return self._with_news(gate, gate._check(tree, final, history))

    def check_all(self, tree: str, history: History, is_last: bool = False) -> Verdict:
        """Run every command, even after a failure, for the comparison of a merge.

        If it `is_last`, no final check follows that could doubt it, so it refuses instead.
        """
        gate = self._with_checks_of(tree)
        return self._with_news(gate, gate._check_all(tree, history, is_last))

    def _started(
        self,
        runner: CheckRunner,
        tree: str,
        first_outputs: Iterable[CheckOutput],
        found: FoundChecks | None,
        may_lack_programs: bool,
    ) -> tuple["Gate", Verdict]:
        place, outputs = self.place, list[CheckOutput]()
        for output in first_outputs:
            if output.missing_program and (found or not may_lack_programs):
                placement.refuse_if_not_built(runner, place, tree, [*outputs, output])
            if not may_lack_programs:
                start.refuse_if_it_cannot_run(place, output)
            outputs.append(self._record(output))
        plain = tuple(output.result.name for output in outputs if output.lacks_probes)
        verdict = self._verdict(tree, outputs)
        start.warn_of_likely_mistakes(runner, place, verdict)
        tests = {check.name: check.tests for check in verdict.checks if check.tests}
        local = structs.replace(self.spec.baseline.local, written_by_checks=self._build_output())
        runner = runner.with_baseline(without_probes=plain)
        placement.refuse_if_misplaced(runner, place, tree, outputs)
        baseline = Baseline(tree, local=local, tests=tests, without_probes=plain, found=found)
        return self.with_baseline(baseline), verdict

    def _check(self, tree: str, final: bool, history: History) -> Verdict:
        previous, reusable = history.previous, () if final else history.same_tree
        if previous and previous.metric is not None and previous in reusable:
            return self._reuse(previous)  # measuring again would let noise pass for progress
        passed = [c for v in reusable[:1] for c in v.checks if c.kind == "verify" and c.passed]
        runner = self._runner(history, final)
        outputs = list(map(self._record, runner.run(self.place, tree, passed)))
        verdict = structs.replace(self._verdict(tree, outputs), before=history.before)
        if final and verdict.passes_if_approved:
            trial = BaselineTrial(runner, self.place, tree, {o.result.name: o for o in outputs})
            claim = Claim(runner, self.place, trial, BaselineFiles(self.place.repo, self.spec))
            verdict = final_checks.complete(claim, verdict, self.last_check)
        else:
            verdict = check_findings(runner, self.place, verdict)
        return structs.replace(verdict, final=final)

    def _check_all(self, tree: str, history: History, is_last: bool) -> Verdict:
        def should_retry(output: CheckOutput) -> bool:
            return self._is_regression(history, output, may_add_failures=False)

        runner = self._runner(history, final=True)
        runner = runner._replace(always_run=self.spec.commands, should_retry=should_retry)
        outputs = list(map(self._record, runner.run(self.place, tree)))
        if is_last:
            placement.refuse_persons_servers(outputs)
        return self._verdict(tree, outputs)

    def _record(self, output: CheckOutput) -> CheckOutput:
        """Store a check's test outcomes, and report its result."""
        result = output.result
        if result.tests and not result.reused:
            commit = stored_results.save(self.place.repo, self.place.pins, output.tests.outcomes)
            result = structs.replace(result, tests=structs.replace(result.tests, outcomes=commit))
        if output.has_failed and (lacking := self._what_is_lacking(result.report)):
            result = structs.replace(result, report=f"{result.report}\n\n{lacking}".strip())
        self.events.emit(CheckEnded(result))
        return output._replace(result=result)

    def _what_is_lacking(self, report: str) -> str:
        """Say why a check that passes for the agent may fail on its commit."""
        left = self.spec.uncommitted
        lines = [self.place.failed_install, self.place.note_on_builds(report)]
        if self.place.shows_any_tree and (names := join_names([*left.held_back, *left.files], 10)):
            lines.append(
                f"The check ran on the commit, which lacks your versions of: {names}. If it needs "
                "one, make that committable (not ignored, no secret), or have the check produce it."
            )
        lines += (f"{path} {reason}." for path, reason in list(left.held_back.items())[:10])
        return "\n".join(filter(None, lines))

    def _build_output(self) -> tuple[str, ...]:
        found = self.place.build_output() if self.spec.has_commands else []
        return tuple(filter(str.isprintable, found))

    def _verdict(self, tree: str, outputs: list[CheckOutput]) -> Verdict:
        metric = next((o.metric for o in outputs if o.result.kind == "metric"), None)
        verdict = Verdict(tree, tuple(output.result for output in outputs), metric=metric)
        data = read_plan(self.place.repo, self.spec, tree)
        return with_plan_check(verdict, self.spec.plan, data, self.events)

    def _runner(self, history: History, final: bool) -> CheckRunner:
        """Retry a regression wherever it has a cost. --ratchet needs all that it compares."""
        ratchet, checks = (
            self.spec.settings.ratchet,
            history.previous.checks if history.previous else (),
        )
        compared = {c.name for c in checks if c.passed or c.tests or c.kind == "metric"}

        def should_retry(output: CheckOutput) -> bool:
            has_cost = ratchet or (final and output.has_failed)
            return has_cost and self._is_regression(history, output, may_add_failures=True)

        always_run = compared if ratchet else set()
        if self.spec.baseline.found:  # nobody has put the cheap ones first, or the telling ones
            always_run.update(self.spec.settings.verify)
        return CheckRunner(
            self.spec, self.commands, self.events, always_run, history, should_retry, final
        )

    def _is_regression(self, history: History, output: CheckOutput, may_add_failures: bool) -> bool:
        previous, now = history.previous, output.result
        if not previous:
            return False
        if now.kind == "metric":
            return output.has_failed and previous.metric is not None
        old, tests = previous.result_of(now.kind, now.name), output.tests.outcomes
        earlier = stored_results.of_check(self.place.repo, previous, now.name)
        return bool(check_regression(old, now, earlier, tests, (), may_add_failures))

    def _with_checks_of(self, tree: str) -> "Gate":
        if not (found := self.spec.baseline.found):
            return self
        own = new_checks.appeared(self.spec, self.place, self.commands, tree)
        if new := [command for command in own if command not in self.spec.settings.verify]:
            self.events.info(f"the project now has more checks, so using: {'; '.join(new)}")
        return self.with_checks([*found.commands, *own])

    def _with_news(self, gate: "Gate", verdict: Verdict) -> Verdict:
        """Have the verdict tell the run of checks that it does not know yet."""
        commands = gate.spec.settings.verify
        is_known = commands == self.spec.settings.verify
        return structs.replace(verdict, found_checks=() if is_known else commands)

    def _reuse(self, verdict: Verdict) -> Verdict:
        kinds = ("verify", "metric", "plan", "finding")
        checks = tuple(reused(check) for check in verdict.checks if check.kind in kinds)
        for check in checks:
            self.events.emit(CheckEnded(check))
        return structs.replace(verdict, checks=checks, final=False, doubts=(), before="", reviews=0)
