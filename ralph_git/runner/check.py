"""The gate alone, on a project's files as they are, with no run and no agent."""

from dataclasses import replace

from ralph_git.config.load import load_settings
from ralph_git.config.settings import Layer
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.detect import detect_checks, with_detected_checks
from ralph_git.gate.gate import Gate
from ralph_git.git.swap import undo_swap
from ralph_git.git.workspace import open_workspace
from ralph_git.model.verdict import Baseline, GateSpec, Verdict
from ralph_git.runner import inputs
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, project_sandbox


def check_project(project: Project, base: str, overrides: Layer, events: EventBus) -> Verdict:
    repo, settings = project.repo, load_settings(project.directory, overrides)
    if not (settings.verify or settings.no_verify):
        settings = with_detected_checks(settings, detect_checks(project.directory, repo.top))
    if not (base_tree := repo.resolve(base, "tree")):
        raise RalphError(f"{base} is not a commit here.", "Name a branch, tag or commit.")
    plan_file = inputs.read_plan(project, settings).file
    plan = project.repo_path(plan_file) if plan_file else ""
    spec = GateSpec(settings, Baseline(base_tree), project.prefix, plan)
    with (
        open_workspace(repo, events.warn, "check") as unconfined,
        open_shell(project, project_sandbox(project, settings)) as shell,
    ):
        workspace = replace(unconfined, shell=shell)
        undo_swap(workspace)  # an earlier check may have been killed
        tree = workspace.snapshot(include=spec.input_files)
        return Gate(spec, CommandRunner(settings), events).check(workspace, tree, final=True)
