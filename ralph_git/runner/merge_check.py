"""Running a run's checks on its merge with another branch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ralph_git.config.load import load_settings
from ralph_git.config.settings import Settings
from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, EventBus
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.confirm import confirm
from ralph_git.gate.fresh import check_in_fresh_work_tree
from ralph_git.git import worktrees
from ralph_git.git.repo import Repo, open_repo
from ralph_git.git.swap import swapped, undo_killed_swaps
from ralph_git.git.workspace import Workspace, is_in_use, open_workspace
from ralph_git.history import heartbeat
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.session import Failure
from ralph_git.model.verdict import CheckResult, LocalFiles
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, project_sandbox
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
        """Refuse if a check that passed in the run fails on the merge, unless `ours` broke it."""
        self.events.info("checking the merged files")
        if not (failures := self._failures(merged)):
            return
        passed = {self._setup, *(check.name for check in self.run.verdict.checks if check.passed)}
        if new := [
            failure for failure in failures if failure.name in passed or failure.kind == "files"
        ]:
            self._refuse_unless_broken_before(new, ours)
        names = join_names(f"`{failure.name}`" for failure in failures)
        self.events.warn(f"{names} fails on the merged files, as it did on one side before")

    def _refuse_unless_broken_before(self, failures: list[CheckResult], ours: str) -> None:
        self.events.info("checking this branch alone")
        failing_here = {failure.name for failure in self._failures(ours)}
        for failure in failures:
            if failure.name not in failing_here:
                raise self._refusal(failure, "passes on both sides, but fails on their merge")
        self.events.info("checking the run alone")
        failing_there = {failure.name for failure in self._failures(self.run.tip)}
        fixed_by_run = {failure.name for failure in self.run.first_start.verdict.failures}
        for failure in failures:
            if failure.name in failing_there:
                cause = "now fails even on the run's own files, so the merge cannot be checked"
                hint = "If a fresh work tree lacks dependencies, set execution.setup."
                raise self._refusal(failure, cause, hint)
            if failure.name in fixed_by_run:
                raise self._refusal(failure, "was fixed by the run, but fails again on the merge")

    def _refusal(self, failure: CheckResult, cause: str, hint: str = "") -> RalphError:
        message = (
            f"`{failure.name}` {cause} ({failure.result}). Nothing was changed.\n{failure.report}"
        )
        if failure.kind == "files":  # its report speaks to the agent
            message = f"on the merged files, {failure.result}. Nothing was changed."
        hint = hint or f"Merge this branch into {self.run.branch or 'the run'}, and fix it there."
        return RalphError(message.strip(), f"{hint} {_ANYWAY}")

    def _failures(self, commit: str) -> list[CheckResult]:
        results = [output.result for output in self._outputs(self.home.repo.tree_of(commit))]
        for result in results:
            self.events.emit(CheckEnded(result))
        self.home.raise_if_moved()
        return [result for result in results if not result.passed]

    def _outputs(self, tree: str) -> list[CheckOutput]:
        """Check in a fresh work tree, unless only the run's own has the dependencies."""
        if self._setup or not (own := self._own_work_tree()):
            return self._outputs_in_fresh_work_tree(tree)
        with open_workspace(own, self.events.warn) as opened, self._sandboxed(opened) as workspace:
            undo_killed_swaps(workspace)
            with swapped(workspace, workspace.snapshot(), tree):
                return confirm(self._runner(), workspace, tree)

    def _outputs_in_fresh_work_tree(self, tree: str) -> list[CheckOutput]:
        runner = self._runner()
        if self.run.is_worktree_run:  # it never had the ignored files of this checkout
            runner = runner.with_local_files(LocalFiles())
        after_setup = partial(refuse_imports_from_home, commands=runner.commands)
        with self._sandboxed(self.home) as workspace:
            return check_in_fresh_work_tree(runner, workspace, tree, after_setup)

    def _own_work_tree(self) -> Repo | None:
        path = worktrees.paths_by_branch(self.home.repo).get(self.run.branch)
        own = open_repo(path) if path else None
        return own if own and own.top != own.home and not is_in_use(own) else None

    @contextmanager
    def _sandboxed(self, workspace: Workspace) -> Iterator[Workspace]:
        repo, run = workspace.repo, self.run
        project = Project(repo, repo.top / run.latest_start.directory)
        # A fetched run's journal must not choose how its own commands are confined here.
        settings = run.settings if heartbeat.ran_here(repo, run.name) else self._configured
        with open_shell(project, project_sandbox(project, settings)) as shell:
            yield workspace.for_run(run.name, run.local_files.ignored).with_shell(shell)

    def _runner(self) -> CheckRunner:
        settings = replace(self.run.settings, setup=self._setup)
        commands = CommandRunner(settings, should_stop=self._stop_reason)
        spec = self.run.gate_spec._replace(settings=settings, plan="", frozen=())
        return CheckRunner(spec, commands, self.events, (*settings.verify, settings.metric))

    def _stop_reason(self) -> Failure | None:
        return Failure("interrupted", "it was told to stop") if self.cancel.immediate else None

    @property
    def _setup(self) -> str:
        return self.run.settings.setup or self._configured.setup

    @cached_property
    def _configured(self) -> Settings:
        return load_settings(self.home.repo.top / self.run.latest_start.directory)
