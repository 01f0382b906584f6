"""`ralph check`: the gate alone, on a project's files as they are, with no run."""

import posixpath
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from msgspec import structs

from ralph_git.agents import registry
from ralph_git.config.load import CONFIG_FILE, load_settings
from ralph_git.config.settings import SANDBOX_SETTINGS, Layer, Settings
from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded, EventBus
from ralph_git.gate import found_checks
from ralph_git.gate.frozen import find_tampering
from ralph_git.gate.gate import Gate
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.history import private_inputs
from ralph_git.loop.round import with_services
from ralph_git.model.cancel import Cancelled, CancelToken
from ralph_git.model.verdict import Baseline, CheckResult, GateSpec, History, Uncommitted, Verdict
from ralph_git.report.ending import gate_ending
from ralph_git.report.summary import CheckSummary, summarize_check, summary_of_stopped_check
from ralph_git.runner import check_review, inputs
from ralph_git.runner.holdout import with_holdout
from ralph_git.runner.project import Project
from ralph_git.runner.sandboxing import project_sandbox, sandbox_for_checks
from ralph_git.runner.work_trees import leave_out_what_was_lent, open_checks, open_site
from ralph_git.workspace.commands import CommandRunner
from ralph_git.workspace.workplace import read_private_plan
from ralph_git.workspace.workspace import Workspace, open_workspace

CHECK_SETTINGS = (
    *("verify", "verify_timeout", "junit", "metric", "target", "protect", "prd", "strict"),
    *("allow_test_edits", "allow_test_edits_in", "allow_failing", "test_files"),
    *("runner_configs", "setup", "teardown", "copy", "service", "in_checkout", *SANDBOX_SETTINGS),
    *("holdout", "agent", "agent_cmd", "agent_args", "model", "review_model"),
    *("max_tokens", "max_cost", "round_timeout"),
)


class CheckRequest(NamedTuple):
    base: str | None
    overrides: Layer
    goal: str | None  # for a review


def check_project(
    project: Project, request: CheckRequest, events: EventBus, cancel: CancelToken
) -> CheckSummary:
    """Check the files as the gate checks a promise. An edit that a run would undo is a failure."""
    repo = project.repo
    if request.goal is not None and not (isinstance(request.goal, str) and request.goal.strip()):
        raise RalphError("--review needs a goal.", 'Say what the branch is to do: --review "GOAL"')
    commit = _baseline_commit(repo, request.base)
    try:
        verdict = _verdict(project, commit, request, events, cancel)
    except Cancelled as cancelled:
        if cancelled.failure.kind == "budget":
            message = f"the review was stopped, since {cancelled.failure.message}."
            raise RalphError(message, "Raise that limit.") from None
        summary = summary_of_stopped_check(commit, cancel.signal)
        events.info(summary.headline)
        return summary
    events.emit(gate_ending(repo, commit, verdict))
    return summarize_check(commit, verdict)


def _verdict(
    project: Project, commit: str, request: CheckRequest, events: EventBus, cancel: CancelToken
) -> Verdict:
    repo = project.repo
    repo.refuse_if_mid_operation()
    if not repo.contains(repo.head, commit):
        events.warn(
            f"{commit[:7]} is no ancestor of HEAD, so tests that only it has count as missing. "
            "To leave those out, give --base the merge base."
        )
    settings = _settings_at(project, repo.tree_of(commit), request.overrides, events)
    settings = with_holdout(project, replace(settings, review=bool(request.goal)))
    if request.goal:
        settings = registry.choose_agent(settings, project.directory)
    sandbox = (project_sandbox if request.goal else sandbox_for_checks)(project, settings)
    plan_file = inputs.read_plan(project, settings).file
    plan = project.repo_path(plan_file) if plan_file else ""
    spec = GateSpec(settings, Baseline(repo.tree_of(commit)), project.prefix, plan)
    with (
        open_workspace(repo, events.warn, reader="check") as workspace,
        open_site(project, settings, sandbox, events) as site,
        open_checks(site, workspace) as place,
    ):
        events.info(f"the baseline is {commit[:7]}: {repo.commit(commit).subject}")
        gate = Gate(spec, place, CommandRunner(settings, should_stop=cancel.reason), events)
        if not request.goal:
            verdict = _check(workspace, gate)
        else:
            with check_review.reviewing(gate, workspace, request.goal, cancel) as with_review:
                verdict = _check(workspace, with_review)
            check_review.keep_scripts(gate, workspace, verdict)
    return _with_frozen_files(repo, spec, verdict, events)


def _baseline_commit(repo: Repo, base: str | None) -> str:
    if base == "":
        raise RalphError("--base is empty.", "Name a commit, or leave the option out.")
    if not (commit := repo.resolve(base, "commit") if base else _default_base(repo)):
        raise RalphError(f"{base} is not a commit here.", "Name a branch, tag or commit.")
    return commit


def _check(workspace: Workspace, gate: Gate) -> Verdict:
    """Check the base, and then the workspace's files as they are now."""
    leave_out_what_was_lent(workspace)
    spec, tree, base = gate.spec, workspace.snapshot(), gate.spec.baseline.tree
    spec = spec._replace(private=private_inputs.find(workspace, tree, spec.input_files))
    spec = spec._replace(uncommitted=Uncommitted(private_plan=read_private_plan(workspace, spec)))
    gate, start, prefix = (
        replace(gate, spec=spec),
        Verdict(base),
        posixpath.join(spec.directory, ""),
    )
    has_baseline = any(path.startswith(prefix) for path in trees.paths(workspace.repo, base))
    quiet = replace(gate, events=gate.events.without(CheckEnded))
    if has_baseline and gate.place.shows_any_tree:
        started, start = quiet.baseline(base, may_lack_programs=True)
        gate = replace(gate, spec=started.spec)
    elif not (spec.settings.verify or spec.settings.no_verify):
        # With no baseline to try them on, a linter that objects would be left out.
        gate = gate.with_checks(found_checks.guess(gate.place, tree, spec.directory))
    if found := gate.spec.baseline.found:
        for line in found_checks.describe(found):
            gate.events.info(line)
    verdict = with_services(gate, partial(gate.check, tree, True, History(start, (start,))))
    if not (verdict.has_commands or gate.last_check):
        raise RalphError(
            "no test command was found, so there is nothing to check.", "Give one: --verify CMD"
        )
    return verdict


def _with_frozen_files(repo: Repo, spec: GateSpec, verdict: Verdict, events: EventBus) -> Verdict:
    if not (reason := find_tampering(repo, spec, spec.baseline.tree, verdict.tree).reason):
        return verdict
    events.emit(CheckEnded(result := CheckResult("files", "frozen files", False, reason)))
    return structs.replace(verdict, checks=(*verdict.checks, result))


def _default_base(repo: Repo) -> str:
    """Return the merge base with the default branch."""
    if not (head := repo.head):
        raise RalphError("there is no commit to take the baseline from.", "Commit first.")
    names = filter(None, ("main", "master", repo.config("init.defaultBranch")))
    candidates = (f"refs/{kind}/{name}" for name in names for kind in ("heads", "remotes/origin"))
    tips = (repo.resolve(ref, "commit") for ref in ("refs/remotes/origin/HEAD", *candidates))
    if not (tip := next(filter(None, tips), None)):
        raise RalphError(
            "there is no default branch: no origin/HEAD, main or master.",
            "Say where the baseline is: --base REF",
        )
    if not (bases := repo.merge_bases(head, tip)):
        raise RalphError(
            "this branch and the default branch have no commit in common here.",
            "Give --base REF, or if this clone is shallow, get the rest: git fetch --unshallow",
        )
    return bases[0]


def _settings_at(project: Project, base: str, overrides: Layer, events: EventBus) -> Settings:
    """Take the baseline's config, so that a branch cannot choose how it is judged.

    If neither has one in a commit, a config on disk is the user's own.
    """
    repo, path = project.repo, posixpath.join(project.prefix, CONFIG_FILE)
    config, own = trees.read(repo, base, path), project.directory / CONFIG_FILE
    is_committed = config or trees.find(repo, repo.tree_of(repo.head), path)
    if not is_committed or (own.is_file() and own.read_bytes() == config):
        return load_settings(project.directory, overrides)
    used = f"the baseline's {CONFIG_FILE}" if config else "the default settings"
    events.info(f"using {used}: a branch's own {CONFIG_FILE} does not count")
    with TemporaryDirectory() as directory:
        Path(directory, CONFIG_FILE).write_bytes(config or b"{}")
        return load_settings(Path(directory), overrides)
