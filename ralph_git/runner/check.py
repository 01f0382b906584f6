"""The gate alone, on a project's files as they are, with no run and no agent."""

from msgspec import structs

from ralph_git.config.load import load_settings
from ralph_git.config.settings import Layer
from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, EventBus
from ralph_git.gate.commands import CommandRunner
from ralph_git.gate.detect import detect_checks, with_checks
from ralph_git.gate.frozen import find_tampering
from ralph_git.gate.gate import Gate
from ralph_git.git.swap import undo_killed_swaps
from ralph_git.git.workspace import open_workspace
from ralph_git.model.verdict import Baseline, CheckResult, GateSpec, Verdict
from ralph_git.runner import inputs
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import open_shell, project_sandbox


def check_project(project: Project, base: str, overrides: Layer, events: EventBus) -> Verdict:
    """Check the files as the gate checks a promise. An edit that a run would undo is a failure."""
    repo, settings = project.repo, load_settings(project.directory, overrides)
    settings = with_checks(settings, lambda: detect_checks(project.directory, repo.top))
    if not (base_tree := repo.resolve(base, "tree")):
        raise RalphError(f"{base} is not a commit here.", "Name a branch, tag or commit.")
    plan_file = inputs.read_plan(project, settings).file
    plan = project.repo_path(plan_file) if plan_file else ""
    spec = GateSpec(settings, Baseline(base_tree), project.prefix, plan)
    owner = f"check@{repo.git_dir.name}"  # differs by work tree, and is no run's name
    with (
        open_workspace(repo, events.warn, owner) as unconfined,
        open_shell(project, project_sandbox(project, settings)) as shell,
    ):
        workspace = unconfined.with_shell(shell)
        undo_killed_swaps(workspace)  # an earlier check may have been killed
        tree = workspace.snapshot(include=spec.input_files)
        verdict = Gate(spec, CommandRunner(settings), events).check(workspace, tree, final=True)
    if not (reason := find_tampering(repo, spec, base_tree, tree).reason):
        return verdict
    events.emit(CheckEnded(result := CheckResult("files", "frozen files", False, reason)))
    return structs.replace(verdict, checks=(*verdict.checks, result))
