"""The gate: the checks for every round, and the final ones for when the agent claims to be done."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, EventBus
from ralph_git.gate import final_checks
from ralph_git.gate.baseline_tests import BaselineTree, with_baseline_tests
from ralph_git.gate.checks import CheckOutput, CheckRunner, reused
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.confirm import confirm, first_failure
from ralph_git.gate.globs import glob_matcher
from ralph_git.git import disk, trees
from ralph_git.git.swap import swapped
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import Baseline, CheckResult, GateSpec, Verdict
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.text import decode, plural


@dataclass(frozen=True)
class Gate:
    """Checks a workspace. The tree that it is given must be the one on disk."""

    spec: GateSpec
    commands: CommandRunner
    events: EventBus

    def baseline(self, workspace: Workspace, tree: str) -> tuple[Verdict, Baseline]:
        """Run every check, even after a failure, and record which tests there are."""
        all_commands = {*self.spec.settings.verify, self.spec.settings.metric}
        started, outputs = disk.now(), self._runner(always_run=all_commands).run(workspace, tree)
        runnable = map(_refuse_missing_program, outputs)
        verdict, test_ids = self._round_checks(workspace, tree, runnable)
        unrecorded = (*self._excluded_configs(workspace), *workspace.uncommitted_in_submodules())
        baseline = Baseline(tree, tuple(sorted(test_ids)), unrecorded)
        return structs.replace(verdict, period=self._period_since(started)), baseline

    def check(
        self,
        workspace: Workspace,
        tree: str,
        final: bool = False,
        previous: Verdict | None = None,
        same_tree: Sequence[Verdict] = (),
    ) -> Verdict:
        """Run the checks up to the first failure.

        `final` is for a claim to be done: it reuses nothing, leaves out the files that the tree
        lacks, and adds the baseline tests.
        `previous` is the verdict before this change. `same_tree` has earlier verdicts on this
        tree, latest first, whose results can be reused.
        """
        reusable = () if final else same_tree
        if previous and previous.metric is not None and previous in reusable:
            return self._reuse(previous)  # measuring again would let noise pass for progress
        passed = [c for v in reusable[:1] for c in v.checks if c.kind == "verify" and c.passed]
        runner, started = self._runner(self._ratchet_checks(previous)), disk.now()
        if final and self.spec.has_commands:
            outputs: Iterable[CheckOutput] = self._confirm(runner, workspace, tree)
        else:
            outputs = runner.run(workspace, tree, passed)
        verdict, test_ids = self._round_checks(workspace, tree, outputs)
        if final and verdict.passed:
            verdict = self._until_failure(verdict, self._final_checks(workspace, tree, test_ids))
        return structs.replace(verdict, final=final, period=self._period_since(started))

    def _until_failure(self, verdict: Verdict, results: Iterable[CheckResult]) -> Verdict:
        """Add results to a verdict, up to the first that fails."""
        for result in results:
            verdict = structs.replace(verdict, checks=(*verdict.checks, self._emit(result)))
            if not result.passed:
                break
        return verdict

    def _round_checks(
        self, workspace: Workspace, tree: str, outputs: Iterable[CheckOutput]
    ) -> tuple[Verdict, frozenset[str]]:
        """Collect the commands' results and the plan's into a verdict, and the tests that ran."""
        results, test_ids, metric = [], frozenset[str](), None
        for output in outputs:
            results.append(self._emit(output.result))
            test_ids |= output.test_ids
            metric = output.metric if output.result.kind == "metric" else metric
        plan = self.spec.plan
        text = decode(trees.read(workspace.repo, tree, plan), plan) if plan else ""
        verdict = Verdict(tree, tuple(results), metric=metric)
        return with_plan_check(verdict, plan, text, self.events), test_ids

    def _final_checks(
        self, workspace: Workspace, tree: str, test_ids: frozenset[str]
    ) -> Iterator[CheckResult]:
        spec, baseline = self.spec, self.spec.baseline
        yield from final_checks.check_work_is_recorded(workspace, spec, tree)
        if not spec.has_commands or spec.settings.allow_test_edits:
            return
        if restored := workspace.repo.gc.retry(lambda: self._baseline_tests(workspace, tree)):
            with swapped(workspace, tree, restored.tree):
                outputs = confirm(self._runner(), workspace, restored.tree)
            test_ids = frozenset(id for output in outputs for id in output.test_ids)
            results = [output.result for output in outputs]
            yield final_checks.baseline_tests_result(results, restored.edited)
        if spec.settings.junit:
            yield from final_checks.check_tests_still_run(test_ids, baseline)

    def _baseline_tests(self, workspace: Workspace, tree: str) -> BaselineTree | None:
        if restored := with_baseline_tests(workspace.repo, self.spec, tree):
            workspace.pins.add(lambda: restored.tree)
        return restored

    def _confirm(self, runner: CheckRunner, workspace: Workspace, tree: str) -> list[CheckOutput]:
        """Run the checks on the commit alone. An ignored runner config is the likeliest cause."""
        outputs = confirm(runner, workspace, tree)
        commands = [output for output in outputs if output.result.kind != "files"]
        if not (first_failure(commands) or self.spec.settings.allow_test_edits):
            configs = self._excluded_configs(workspace)
            for hidden in final_checks.check_hidden_configs(configs, self.spec.baseline):
                return [*commands, CheckOutput(hidden)]
        return outputs

    def _runner(self, always_run: Collection[str] = ()) -> CheckRunner:
        return CheckRunner(self.spec, self.commands, self.events, always_run)

    def _ratchet_checks(self, previous: Verdict | None) -> set[str]:
        """Return the commands that --ratchet compares, which must run even after a failure."""
        results = previous.checks if previous and self.spec.settings.ratchet else ()
        return {result.name for result in results if result.passed or result.kind == "metric"}

    def _reuse(self, verdict: Verdict) -> Verdict:
        results = (c for c in verdict.checks if c.kind in ("verify", "metric", "plan"))
        checks = tuple(self._emit(reused(result)) for result in results)
        return structs.replace(verdict, checks=checks, final=False)

    def _excluded_configs(self, workspace: Workspace) -> list[str]:
        if not self.spec.has_commands:
            return []
        is_config = glob_matcher(self.spec.settings.runner_configs, self.spec.directory)
        return list(filter(is_config, workspace.ignored_or_untracked()))

    def _period_since(self, started: float) -> tuple[float, ...]:
        return (started, time.time()) if self.spec.has_commands else ()

    def _emit(self, result: CheckResult) -> CheckResult:
        self.events.emit(CheckEnded(result))
        return result


def with_plan_check(verdict: Verdict, plan: str, text: str, events: EventBus) -> Verdict:
    """Add the check that the plan has no open task, if the plan has any tasks."""
    if not text or not (items := parse_plan(text, plan)):
        return verdict
    counts = count_items(items)
    summary = f"{counts.done} of {plural(counts.done + counts.open, 'task')} done"
    result = CheckResult("plan", plan, not counts.open, summary)
    events.emit(CheckEnded(result))
    return structs.replace(verdict, checks=(*verdict.checks, result), tasks=counts)


def _refuse_missing_program(output: CheckOutput) -> CheckOutput:
    if name := output.missing_program:
        raise RalphError(
            f"the check `{output.result.name}` cannot run: {name} is missing or not executable.",
            "Install it, or correct the command. If the agent is to write it, "
            f"begin the check with: test -e {name} &&",
        )
    return output
