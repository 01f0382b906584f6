"""Running a run's checks on its merge with another branch."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

from ralph_git.config.load import load_settings
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, EventBus
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.confirm import confirm
from ralph_git.gate.fresh import check_in_fresh_work_tree
from ralph_git.gate.runners.results import failed
from ralph_git.git import trees, worktrees
from ralph_git.git.inventory import Inventory
from ralph_git.git.repo import Repo, open_repo
from ralph_git.git.swap import swapped, undo_killed_swaps
from ralph_git.git.workspace import Workspace, is_in_use, open_workspace
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.verdict import CheckResult, LocalFiles
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, sandbox_for_checks, trusted_settings
from ralph_git.runner.services import open_services, refuse_if_dead
from ralph_git.runner.setup import refuse_imports_from_home
from ralph_git.text import join_names

_ANYWAY = "To merge without the checks: ralph apply --no-verify"


@dataclass(frozen=True)
class MergeCheck:
    """Runs a run's checks on commits, without touching the files of the checkout to merge into."""

    home: Workspace
    run: Run
    cancel: CancelToken
    events: EventBus

    def require_no_regression(self, ours: str, merged: str) -> None:
        """Refuse if a check fails on the merge, unless `ours` is known to fail it by itself."""
        if not (failures := self._failures(merged, "the merged files")):
            return
        here = self._failures(ours, "this branch alone")
        passed = {self._setup, *(check.name for check in self.run.verdict.checks if check.passed)}
        for name, failure in failures.items():
            if name not in here:
                sides = "both sides" if name in passed else "this branch"
                raise self._refusal(failure.result, f"passes on {sides}, but fails on the merge")
            if cause := _new_failures(here[name], failure):
                raise self._refusal(failure.result, cause)
        if passed_in_run := [failures[name].result for name in failures if name in passed]:
            self._require_broken_by_branch(passed_in_run)
        names = join_names(f"`{name}`" for name in failures)
        self.events.warn(f"{names} fails on the merged files, as it did on this branch before")

    def _require_broken_by_branch(self, failures: list[CheckResult]) -> None:
        """Refuse unless it is this branch that fails these checks, which passed in the run."""
        there = self._failures(self.run.tip, "the run alone")
        fixed_by_run = {failure.name for failure in self.run.first_start.verdict.failures}
        lacks_dependencies = not self._setup and Inventory(self.home).has_dependencies()
        for failure in failures:
            if failure.name in fixed_by_run and failure.name not in there:
                raise self._refusal(failure, "was fixed by the run, but fails again on the merge")
            if failure.name in there or lacks_dependencies:
                cause = "fails even without the merge, so the merge cannot be checked"
                hint = "If it needs installed dependencies, set execution.setup."
                raise self._refusal(failure, cause, hint)

    def _refusal(self, failure: CheckResult, cause: str, hint: str = "") -> RalphError:
        message = (
            f"`{failure.name}` {cause} ({failure.result}). Nothing was changed.\n{failure.report}"
        )
        if failure.kind == "files":  # its report speaks to the agent
            message = f"on the merged files, {failure.result}. Nothing was changed."
        hint = hint or f"Merge this branch into {self.run.branch or 'the run'}, and fix it there."
        return RalphError(message.strip(), f"{hint} {_ANYWAY}")

    def _failures(self, commit: str, description: str) -> dict[str, CheckOutput]:
        self.events.info(f"checking {description}")
        outputs = self._outputs(self.home.repo.tree_of(commit))
        for output in outputs:
            self.events.emit(CheckEnded(output.result))
        self.home.raise_if_moved()
        return {output.result.name: output for output in outputs if not output.result.passed}

    def _outputs(self, tree: str) -> list[CheckOutput]:
        """Check in a fresh work tree, unless only the run's own has the dependencies."""
        if self._setup or not (own := self._own_work_tree(tree)):
            return self._outputs_in_fresh_work_tree(tree)
        with open_workspace(own, self.events.warn) as opened, self._sandboxed(opened) as workspace:
            undo_killed_swaps(workspace)
            with swapped(workspace, workspace.snapshot(), tree), self._services(workspace):
                return confirm(self._runner(), workspace, tree)

    def _outputs_in_fresh_work_tree(self, tree: str) -> list[CheckOutput]:
        runner = self._runner()
        if self.run.is_worktree_run:  # it never had the ignored files of this checkout
            runner = runner.with_local_files(LocalFiles())

        def after_setup(fresh: Workspace) -> AbstractContextManager[object]:
            refuse_imports_from_home(fresh, runner.commands)
            return self._services(fresh)

        with self._sandboxed(self.home) as workspace:
            return check_in_fresh_work_tree(runner, workspace, tree, after_setup)

    @contextmanager
    def _services(self, workspace: Workspace) -> Iterator[None]:
        with open_services(workspace, self._runner().commands, self.events) as (services, _):
            yield
            refuse_if_dead(services)

    def _own_work_tree(self, tree: str) -> Repo | None:
        """Return the run's work tree, if it is free and has this tree's submodules."""
        path = worktrees.paths_by_branch(self.home.repo).get(self.run.branch)
        if not (path and (own := open_repo(path)).is_added_by_ralph) or is_in_use(own):
            return None
        files = (f for c in trees.changes(own, own.tree_of(own.head), tree) for f in (c.old, c.new))
        return None if any(file and file.is_repository for file in files) else own

    @contextmanager
    def _sandboxed(self, workspace: Workspace) -> Iterator[Workspace]:
        repo, run = workspace.repo, self.run
        project = Project(repo, repo.top / run.latest_start.directory)
        settings = trusted_settings(self.home.repo, run)
        with open_shell(
            project, sandbox_for_checks(project, settings), workspace.warn, run
        ) as shell:
            yield workspace.for_run(run.name, run.local_files.ignored).with_shell(shell)

    def _runner(self) -> CheckRunner:
        settings = replace(self.run.settings, setup=self._setup)
        commands = CommandRunner(settings, should_stop=self.cancel.reason)
        spec = self.run.gate_spec._replace(settings=settings, plan="", frozen=())
        return CheckRunner(
            spec,
            commands,
            self.events,
            spec.commands,
            should_retry=lambda output: output.has_failed,
        )

    @property
    def _setup(self) -> str:
        return self.run.settings.setup or self._configured.setup

    @cached_property
    def _configured(self) -> Settings:
        return load_settings(self.home.repo.top / self.run.latest_start.directory)


def _new_failures(here: CheckOutput, merged: CheckOutput) -> str:
    """Return how a check that fails on this branch is worse on the merge, or an empty string."""
    known = {*failed(here.tests.outcomes), *here.result.flaky, *merged.result.flaky}
    if here.tests.outcomes and merged.tests.outcomes:
        new = join_names((id for id in failed(merged.tests.outcomes) if id not in known), 3)
        return new and f"fails {new} on the merge, and not on this branch"
    is_worse = (merged.result.failing or 0) > (here.result.failing or math.inf)
    return "fails more tests on the merge than on this branch" if is_worse else ""
