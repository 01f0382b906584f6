"""Round 0: the tree that a run starts from, its first verdict, its baseline and its plan."""

import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.baseline import user_edits
from ralph_git.gate.gate import Gate
from ralph_git.gate.globs import glob_matcher
from ralph_git.gate.plan_check import with_plan_check
from ralph_git.gate.unrecorded import with_files_of_checks
from ralph_git.git import trees
from ralph_git.git.repo import Head, Repo
from ralph_git.git.restore import restore
from ralph_git.git.workspace import Workspace
from ralph_git.history import feedback, plan_edits, private_inputs
from ralph_git.history.branch import last_run_tree
from ralph_git.history.files import RunFiles, create_ignored_directory
from ralph_git.history.outgoing import Cleaner
from ralph_git.loop.budget import command_runner
from ralph_git.loop.planner import ask_for_plan
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.journal import Start
from ralph_git.model.run import Run
from ralph_git.model.verdict import Baseline, Verdict
from ralph_git.plans.plan import parse_plan
from ralph_git.runner import inputs
from ralph_git.runner.resume import Resume
from ralph_git.runner.skip import gate_already_passes
from ralph_git.runner.start import PendingRun
from ralph_git.runner.withheld import with_commands_of
from ralph_git.text import join_names

Confirm = Callable[[str], bool]  # asks the user a yes-or-no question


def round_zero(
    run: Run,
    pending: PendingRun,
    sessions: SessionRunner,
    confirm: Confirm | None,
    events: EventBus,
) -> tuple[Head, Start]:
    """Check the files, and write the plan if one is due. Return the Start and what it builds on.

    Raises BranchMoved if HEAD moves meanwhile.
    """
    head = Head(run.branch, sessions.workspace.repo.head)
    files, budget = sessions.files, sessions.budget
    workspace = sessions.workspace.expecting(head)
    tree = _starting_tree(run, workspace, pending.allow_dirty, confirm)
    private = private_inputs.find(workspace, tree, run.gate_spec.input_files)
    pending = pending._replace(start=structs.replace(pending.start, private=private))
    run = pending.as_run(run.name)
    _refuse_private_plan_for_jobs(run, pending.start)
    gate = Gate(run.gate_spec, command_runner(run, run.last_number, files, budget), events)
    is_resumed = isinstance(pending.mode, Resume)
    start = _check_start(run, pending, tree, workspace, gate)
    plan = pending.plan.text if pending.plan.is_rendered else ""
    if run.settings.plan_model and not (start.plan or is_resumed):
        path = _new_plan_path(workspace.repo, start)
        events.info(f"planning with {run.settings.plan_model}...")
        plan = ask_for_plan(run, replace(sessions, workspace=workspace))
        start = structs.replace(start, plan=path, planning=budget.usage)
    if plan:
        start = _write_plan_file(start, plan, workspace, events)
        _refuse_private_plan_for_jobs(run, start)
    workspace.raise_if_moved()
    return head, structs.replace(start, seconds=budget.seconds)


def _starting_tree(
    run: Run, workspace: Workspace, allow_dirty: bool, confirm: Confirm | None
) -> str:
    """Snapshot the files. Uncommitted changes, other than to the run's inputs, need consent."""
    repo, spec = workspace.repo, run.gate_spec
    plan_edits.remove_secrets(workspace, run)
    workspace.index.discard()
    workspace.index.refresh()
    committed, staged = repo.tree_of(repo.head), workspace.staged_tree()
    tree = workspace.snapshot()
    default_names = (".gitignore", "PROMPT.md", *inputs.PLAN_FILES)
    allowed = {
        *spec.input_files,
        ".gitignore",
        *(posixpath.join(spec.directory, n) for n in default_names),
    }
    changed = {path for t in (staged, tree) for path in trees.changed_paths(repo, committed, t)}
    workspace.raise_if_moved()
    if (dirty := sorted(changed - allowed)) and repo.head and not allow_dirty:
        _confirm_dirty(run, dirty, confirm)
    if (artifacts := workspace.left_out.artifacts.paths) and not run.is_worktree_run:
        workspace.warn_once(
            f"left by earlier checks, and kept out of commits: {join_names(artifacts)}"
        )
    for glob in run.settings.protect:
        if not any(map(glob_matcher((glob,), spec.directory), trees.paths(repo, tree))):
            workspace.warn(f"--protect {glob} matches no file that git records")
    return tree


def _check_start(
    run: Run, pending: PendingRun, tree: str, workspace: Workspace, gate: Gate
) -> Start:
    """Run the gate on the starting tree, and return the Start with its verdict and baseline."""
    earlier, local = pending.mode.run, pending.start.baseline.local
    if earlier and earlier.latest_start.withheld:
        earlier = with_commands_of(run, earlier, Cleaner(workspace.repo, run, workspace.secrets))
    verdict, fresh = gate.baseline(workspace, tree, earlier.baseline if earlier else None)
    _refuse_empty_gate(run, pending, verdict)
    baseline = _inherited_baseline(workspace, run, earlier, fresh) if earlier else fresh
    baseline = structs.replace(
        baseline, local=with_files_of_checks(workspace, local, since=local.periods[-1])
    )
    gate = replace(gate, spec=gate.spec._replace(baseline=baseline, goal=""))
    has_feedback = not pending.start.clean_slate and feedback.open_for(workspace.repo, run)
    may_skip = pending.skip_if_green and verdict.verified and not has_feedback
    # An earlier run may have left a weakened test, a shortcut, or a file that no commit has.
    if may_skip and (not earlier or gate.check(workspace, tree, final=True).passed):
        raise gate_already_passes()
    return structs.replace(pending.start, verdict=verdict, baseline=baseline)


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


def _confirm_dirty(run: Run, paths: list[str], confirm: Confirm | None) -> None:
    problem = f"there are uncommitted changes: {join_names(paths)}."
    if not (confirm and confirm(f"{problem} Commit them before the agent begins?")):
        hint = "Commit them, use `git stash -u`, or let the run commit them with --allow-dirty."
        elsewhere = "" if run.rounds else " To leave this checkout alone: --worktree"
        raise RalphError(problem, hint + elsewhere)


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
        workspace, spec, structs.replace(earlier.verdict, tree=tree), fresh
    )
    unrecorded = old.unrecorded if earlier.settings.verify else fresh.unrecorded
    return structs.replace(baseline, unrecorded=unrecorded)
