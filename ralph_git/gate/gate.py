"""The gate: the checks for every round, and the final ones for when the agent claims to be done."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, CheckStarted, EventBus
from ralph_git.gate import checks, final_checks
from ralph_git.gate.baseline_tests import with_baseline_tests
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.globs import glob_matcher
from ralph_git.git import trees
from ralph_git.git.swap import swapped
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import Baseline, CheckResult, GateSpec, Verdict
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.text import decode, join_names, plural


@dataclass(frozen=True)
class Gate:
    """Checks a workspace. The tree that it is given must be the one on disk."""

    spec: GateSpec
    commands: CommandRunner
    events: EventBus

    def baseline(self, workspace: Workspace, tree: str) -> tuple[Verdict, Baseline]:
        """Run every check, even after a failure, and record which tests there are."""
        all_commands = {*self.spec.settings.verify, self.spec.settings.metric}
        outputs = self._run_checks(workspace, tree, always_run=all_commands)
        runnable = map(_refuse_missing_program, outputs)
        verdict, test_ids = self._round_checks(workspace, tree, runnable)
        unrecorded = (*self._excluded_configs(workspace), *workspace.uncommitted_in_submodules())
        return verdict, Baseline(tree, tuple(sorted(test_ids)), unrecorded)

    def check(
        self,
        workspace: Workspace,
        tree: str,
        final: bool = False,
        previous: Verdict | None = None,
        same_tree: Sequence[Verdict] = (),
    ) -> Verdict:
        """Run the checks up to the first failure.

        `final` is for a claim to be done: it reuses nothing and adds the baseline tests.
        `previous` is the verdict before this change. `same_tree` has earlier verdicts on this
        tree, latest first, whose results can be reused.
        """
        reusable = () if final else same_tree
        if previous and previous.metric is not None and previous in reusable:
            return self._reuse(previous)  # measuring again would let noise pass for progress
        passed = [c for v in reusable[:1] for c in v.checks if c.kind == "verify" and c.passed]
        outputs = self._run_checks(workspace, tree, self._ratchet_checks(previous), passed)
        verdict, test_ids = self._round_checks(workspace, tree, outputs)
        if not (final and verdict.passed):
            return structs.replace(verdict, final=final)
        results = list(verdict.checks)
        for result in self._final_checks(workspace, tree, test_ids):
            results.append(self._emit(result))
            if not result.passed:
                break
        return structs.replace(verdict, checks=tuple(results), final=True)

    def _round_checks(
        self, workspace: Workspace, tree: str, outputs: Iterable[CheckOutput]
    ) -> tuple[Verdict, frozenset[str]]:
        """Collect the commands' results and the plan's into a verdict, and the tests that ran."""
        results, test_ids, metric = [], frozenset[str](), None
        for output in outputs:
            results.append(self._emit(output.result))
            test_ids, metric = test_ids | output.test_ids, output.metric
        plan = self.spec.plan
        text = decode(trees.read(workspace.repo, tree, plan), plan) if plan else ""
        verdict = Verdict(tree, tuple(results), metric=metric)
        return with_plan_check(verdict, plan, text, self.events), test_ids

    def _run_checks(
        self,
        workspace: Workspace,
        tree: str,
        always_run: Collection[str] = (),
        passed: Iterable[CheckResult] = (),
    ) -> Iterator[CheckOutput]:
        """Run the --verify commands and then the metric. A failure skips all but `always_run`."""
        settings, has_failed = self.spec.settings, False
        reused = {(checks.verify, result.name): CheckOutput(_reused(result)) for result in passed}
        steps = [(checks.verify, command) for command in settings.verify]
        steps += [(checks.measure, settings.metric)] if settings.metric else []
        for check, command in steps:
            if has_failed and command not in always_run:
                continue
            if not (output := reused.get((check, command))):
                self.events.emit(CheckStarted(command))
                try:
                    output = check(self.commands, workspace, command)
                finally:
                    self._undo_check_edits(workspace, tree)
            has_failed = has_failed or not output.result.passed
            yield output

    def _final_checks(
        self, workspace: Workspace, tree: str, test_ids: frozenset[str]
    ) -> Iterator[CheckResult]:
        spec, baseline = self.spec, self.spec.baseline
        yield from final_checks.check_work_is_recorded(workspace, baseline)
        if not spec.has_commands or spec.settings.allow_test_edits:
            return
        yield from final_checks.check_hidden_configs(self._excluded_configs(workspace), baseline)
        if restored := with_baseline_tests(workspace.repo, spec, tree):
            with swapped(workspace, tree, restored.tree):
                outputs = list(self._run_checks(workspace, restored.tree))
            test_ids = frozenset(id for output in outputs for id in output.test_ids)
            results = [output.result for output in outputs]
            yield final_checks.baseline_tests_result(results, restored.edited)
        if spec.settings.junit:
            yield from final_checks.check_tests_still_run(test_ids, baseline)

    def _ratchet_checks(self, previous: Verdict | None) -> set[str]:
        """Return the commands that --ratchet compares, which must run even after a failure."""
        results = previous.checks if previous and self.spec.settings.ratchet else ()
        return {result.name for result in results if result.passed or result.kind == "metric"}

    def _reuse(self, verdict: Verdict) -> Verdict:
        results = (c for c in verdict.checks if c.kind in ("verify", "metric", "plan"))
        reused = tuple(self._emit(_reused(result)) for result in results)
        return structs.replace(verdict, checks=reused, final=False)

    def _excluded_configs(self, workspace: Workspace) -> list[str]:
        if not self.spec.has_commands:
            return []
        is_config = glob_matcher(self.spec.settings.runner_configs, self.spec.directory)
        return list(filter(is_config, workspace.excluded()))

    def _undo_check_edits(self, workspace: Workspace, tree: str) -> None:
        """Restore what a check changed, except the goal, plan and config, which people edit."""
        workspace.raise_if_moved()
        changed = trees.changed_paths(workspace.repo, tree, workspace.exclude_new_files())
        if paths := sorted(set(changed) - set(self.spec.input_files)):
            saved = workspace.restore(tree, paths, "the files as a check left them")
            what = f"{join_names(paths)} changed while a check ran"
            self.events.warn(f"{what}: put back, and saved in commit {saved[:10]}")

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


def _reused(result: CheckResult) -> CheckResult:
    return structs.replace(result, reused=True, seconds=0.0)
