"""Round 0: the tree that a run starts from, its first verdict, its baseline and its plan."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from ralph_git.config.settings import as_layer
from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.baseline import user_edits
from ralph_git.gate.gate import Gate
from ralph_git.gate.plan_check import with_plan_check
from ralph_git.gate.start import setup_error
from ralph_git.git import trees, worktrees
from ralph_git.git.repo import Head, Repo
from ralph_git.globs import glob_matcher
from ralph_git.history import feedback, plan_edits, private_inputs
from ralph_git.history.branch import last_run_tree
from ralph_git.history.files import RunFiles, create_ignored_directory
from ralph_git.history.outgoing import Cleaner
from ralph_git.loop.budget import command_runner
from ralph_git.loop.planner import ask_for_plan
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.cancel import Cancelled
from ralph_git.model.journal import Start
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Usage
from ralph_git.model.verdict import Baseline, LocalFiles, Uncommitted, Verdict
from ralph_git.plans.plan import parse_plan
from ralph_git.runner import inputs
from ralph_git.runner.first_checks import first_checks
from ralph_git.runner.resume import Resume
from ralph_git.runner.skip import gate_already_passes
from ralph_git.runner.start import PendingRun
from ralph_git.runner.withheld import with_commands_of
from ralph_git.workspace.commands import CommandRunner
from ralph_git.workspace.restore import restore
from ralph_git.workspace.workplace import Workplace, read_private_plan
from ralph_git.workspace.workspace import Workspace


def round_zero(
    pending: PendingRun, local: LocalFiles, sessions: SessionRunner, events: EventBus
) -> tuple[Head, Start, Workplace]:
    """Check the files, and write the plan if one is due. Raises BranchMoved if HEAD moves.

    Returns what the Start builds on, the Start, and the places that the checks have proved to need.
    """
    run, budget = pending.run, sessions.budget
    head = Head(run.own_branch, sessions.workspace.repo.head)
    workspace = sessions.workspace.expecting(head)
    plan_edits.remove_secrets(workspace, run)
    tree = workspace.snapshot()
    _warn_of_unused_globs(run, workspace, tree)
    private = private_inputs.find(workspace, tree, run.gate_spec.input_files)
    _refuse_private_plan_for_jobs(run, start := structs.replace(pending.start, private=private))
    spec = run.gate_spec._replace(private=private, baseline=Baseline("", local=local))
    spec = spec._replace(goal=f"{spec.goal}\n{pending.plan.text}")
    spec = spec._replace(uncommitted=Uncommitted(private_plan=read_private_plan(workspace, spec)))
    commands = command_runner(run, run.last_number, sessions.files, budget)
    gate, start = _check_start(
        pending,
        start,
        Gate(spec, sessions.place.checks, commands, events),
        sessions,
        workspace,
        tree,
    )
    run = replace(run, settings=gate.spec.settings)
    place = replace(
        sessions.place,
        workspace=workspace.for_run(run.name, start.baseline.local),
        checks=gate.place,
    )
    if run.uses_jobs:
        place.services.stop()  # the first slot needs their ports
    else:
        _prepare_first_session(place, commands)
    plan = pending.plan.text if pending.plan.is_rendered else ""
    if run.settings.plan_model and not (start.plan or isinstance(pending.mode, Resume)):
        path = _new_plan_path(workspace.repo, start)
        events.info(f"planning with {run.settings.plan_model}...")
        plan = ask_for_plan(run, replace(sessions, place=place))
        start = structs.replace(start, plan=path)
    if plan:
        start = _write_plan_file(start, plan, workspace, events)
        _refuse_private_plan_for_jobs(run, start)
    workspace.raise_if_moved()
    place = replace(place, workspace=place.workspace.expecting(None))
    planning = budget.usage if budget.usage != Usage() else None
    return head, structs.replace(start, planning=planning, seconds=budget.seconds), place


def _warn_of_unused_globs(run: Run, workspace: Workspace, tree: str) -> None:
    repo, directory = workspace.repo, run.latest_start.directory
    for glob in run.settings.protect:
        if not any(map(glob_matcher((glob,), directory), trees.paths(repo, tree))):
            workspace.warn(f"--protect {glob} matches no file that git records")
    for glob in run.settings.copy:
        if not any(map(glob_matcher((glob,), directory), worktrees.untracked_files(repo.home))):
            workspace.warn(f"--copy {glob} matches no untracked file in your checkout")


def _prepare_first_session(place: Workplace, commands: CommandRunner) -> None:
    if failure := place.prepare_session(commands):
        raise setup_error(failure.error, failure.output)
    if death := place.services.death:
        raise Cancelled(Failure("service", place.workspace.secrets.redact(death)))
    if death := place.services.unwritten:
        text = f"{death}. The project has no code yet, so the agent is to write it"
        place.checks.site.events.info(place.workspace.secrets.redact(text))


def _check_start(
    pending: PendingRun,
    start: Start,
    gate: Gate,
    sessions: SessionRunner,
    workspace: Workspace,
    tree: str,
) -> tuple[Gate, Start]:
    """Run the gate on the starting tree. Return it, and the Start with its verdict and baseline."""
    run, earlier = pending.run, pending.mode.run
    if earlier and earlier.latest_start.withheld:
        earlier = with_commands_of(run, earlier, Cleaner(workspace.repo, run, workspace.secrets))
    local = gate.spec.baseline.local
    gate, verdict = first_checks(run, earlier, gate, sessions, workspace, tree)
    run = replace(run, settings=gate.spec.settings)
    _refuse_empty_gate(run, pending, verdict)
    if run.settings.holdout and not gate.place.shows_any_tree:
        raise RalphError(
            "--holdout needs a private work tree, and the checks work only in your checkout.",
            "Drop --holdout, or make them work there with --setup CMD.",
        )
    fresh = _with_persons_files(gate.spec.baseline, local, workspace, earlier)
    baseline = _inherited_baseline(workspace, run, earlier, fresh) if earlier else fresh
    gate = replace(gate, spec=gate.spec._replace(baseline=baseline, goal=""))
    has_feedback = not start.clean_slate and feedback.open_for(workspace.repo, run)
    may_skip = pending.skip_if_green and verdict.passes_its_checks and not has_feedback
    # An earlier run may have left a weakened test or a shortcut.
    needs_final_checks = earlier or run.settings.holdout
    if may_skip and (not needs_final_checks or gate.check(tree, final=True).passed):
        raise gate_already_passes()
    checks_in_checkout = not gate.place.shows_any_tree
    return gate, structs.replace(
        start,
        settings=as_layer(run.settings),
        verdict=verdict,
        baseline=baseline,
        checks_in_checkout=checks_in_checkout,
    )


def _with_persons_files(
    baseline: Baseline, local: LocalFiles, workspace: Workspace, earlier: Run | None
) -> Baseline:
    """Add what no commit has at the start, and is therefore not put down to the agent."""
    held_back = {} if earlier else workspace.held_back()
    ignored = {*local.ignored, *filter(str.isprintable, held_back)}
    by_checks = {*local.written_by_checks, *baseline.local.written_by_checks}
    local = LocalFiles(tuple(sorted(ignored)), tuple(sorted(by_checks)))
    inside = tuple(workspace.uncommitted_in_submodules())
    return structs.replace(baseline, local=local, unrecorded=inside)


def _new_plan_path(repo: Repo, start: Start) -> str:
    path = posixpath.join(start.directory, "PRD.md")
    if (file := repo.top / path).exists() and not inputs.is_placeholder(file):
        raise RalphError("--plan-model would overwrite PRD.md.", "Move it, or use it: --prd PRD.md")
    return path


def _write_plan_file(start: Start, text: str, workspace: Workspace, events: EventBus) -> Start:
    """Write the plan to its file, and return the Start with the new tree and verdict."""
    repo, tree = workspace.repo, start.verdict.tree
    data = workspace.secrets.redact(text).encode()
    if private_inputs.ignored_at_home(repo, [start.plan]):
        private_inputs.overwrite(workspace, start.plan, data, "the plan was written")
        start = structs.replace(start, private=tuple(sorted({*start.private, start.plan})))
    else:
        # An issue's plan may replace a person's notes. Any other replaces only a placeholder.
        before, known = tree, repo.tree_of(repo.head) if start.issue else tree
        tree = workspace.pins.add(
            lambda: trees.edit(repo, before, {start.plan: trees.new_file(repo, data)})
        )
        restore(workspace, tree, [start.plan], "the plan was written", known=[known])
    verdict = with_plan_check(structs.replace(start.verdict, tree=tree), start.plan, data, events)
    return structs.replace(start, verdict=verdict)


def _refuse_private_plan_for_jobs(run: Run, start: Start) -> None:
    if run.uses_jobs and start.plan in start.private:
        raise RalphError(
            f"jobs share their plan through commits, and no commit may have {start.plan}, since "
            "git ignores it or it holds a secret.",
            f"If it may be committed: git add --force {start.plan}. Or work on it alone: -j 1",
        )


@contextmanager
def run_directory(files: RunFiles, keep_on_error: bool) -> Iterator[None]:
    """Create the run's directory, and remove it again if the run is refused."""
    create_ignored_directory(files.directory)  # the sandbox can only protect a .ralph/ that exists
    try:
        yield
    except Exception:
        if not keep_on_error:
            files.remove()
        raise


def _refuse_empty_gate(run: Run, pending: PendingRun, verdict: Verdict) -> None:
    has_tasks = pending.plan.text and parse_plan(pending.plan.text, pending.start.plan)
    if run.settings.no_promise and not (verdict.checks or has_tasks or run.settings.plan_model):
        raise RalphError(
            "with --no-promise the gate alone decides, but it has nothing to go by.",
            "Give it a check with --verify, a metric or a plan.",
        )


def _inherited_baseline(workspace: Workspace, run: Run, earlier: Run, fresh: Baseline) -> Baseline:
    spec, old = run.gate_spec._replace(baseline=earlier.baseline), earlier.baseline
    # A client's agent outlasts its run, and nothing tells its later edits from a person's.
    has_same_goal = earlier.latest_start.goal == run.latest_start.goal
    are_edits_agents = earlier.latest_start.client and has_same_goal and not earlier.done
    tree = fresh.tree if are_edits_agents else last_run_tree(workspace.repo, earlier)
    baseline = user_edits.inherit(
        workspace.repo, workspace.pins, spec, structs.replace(earlier.verdict, tree=tree), fresh
    )
    unrecorded = old.unrecorded if earlier.settings.verify else fresh.unrecorded
    return structs.replace(baseline, unrecorded=unrecorded)
