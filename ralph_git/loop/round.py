"""From what a session left behind to a recorded Round."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ralph_git.agents.base import SessionResult
from ralph_git.gate.baseline import user_edits
from ralph_git.gate.baseline.files import metric_scripts
from ralph_git.gate.compare import regression
from ralph_git.gate.frozen import Tampering, find_tampering
from ralph_git.gate.gate import Gate
from ralph_git.git import excludes, trees, worktrees
from ralph_git.git.excludes import is_gitignore
from ralph_git.git.saved import save_files
from ralph_git.git.secrets import Secrets
from ralph_git.history import plan_edits, private_inputs
from ralph_git.history.branch import RoundBase, persons_edits
from ralph_git.history.store import RunStore
from ralph_git.loop import stop
from ralph_git.loop.prompt import Prompt
from ralph_git.loop.reply import parse_reply
from ralph_git.loop.signals import add_signals
from ralph_git.memory.lessons import lifted_texts
from ralph_git.model import replay
from ralph_git.model.cancel import Cancelled
from ralph_git.model.journal import Flag, LineCounts, Round
from ralph_git.model.run import Run
from ralph_git.model.session import Failure, Reply, Usage
from ralph_git.model.verdict import Baseline, History, Verdict
from ralph_git.text import is_listed, join_names, one_line
from ralph_git.workspace.restore import restore
from ralph_git.workspace.workplace import work_held_back
from ralph_git.workspace.workspace import Workspace


class RoundChanges(NamedTuple):
    base: RoundBase
    before: str  # the tree that the round started from
    tree: str  # the agent's files, with frozen files restored
    lines: LineCounts
    agent_commits: tuple[str, ...]
    tampering: str  # why files were restored, if any were
    attempt: str  # a commit of the files before that
    edited_metric_scripts: list[str]  # only with --ratchet
    baseline: Baseline | None  # set if a person has committed meanwhile
    moved_plan: str

    @property
    def is_empty(self) -> bool:
        return self.tree == self.before and not self.attempt


class Checked(NamedTuple):
    """What the gate made of a round's changes."""

    verdict: Verdict | None = None
    failure: Failure | None = None  # why it gave no verdict
    regression: str = ""  # only with --ratchet


def collect_changes(run: Run, workspace: Workspace, base: RoundBase) -> RoundChanges:
    """Snapshot the agent's work, and restore the files that it may not change."""
    repo, spec, before = workspace.repo, run.gate_spec, base.tree
    plan_edits.remove_secrets(workspace, run)
    private_tampering = private_inputs.undo_tampering(workspace, run)
    work = workspace.snapshot()
    if any(map(is_gitignore, trees.changed_paths(repo, before, work))):
        _warn_of_newly_ignored(workspace)
    tampering = find_tampering(repo, spec, before, work)
    tree = _without_tampering(workspace, work, before, tampering, spec.plan)
    attempt = (
        _restore_frozen(workspace, tree, tampering.paths, spec.plan) if tampering.paths else ""
    )
    lines = LineCounts(*trees.count_lines(repo, run.start_tree, before, tree))
    scripts = metric_scripts(repo, spec) if run.settings.ratchet else set()
    edited_scripts = sorted(scripts.intersection(trees.changed_paths(repo, before, tree)))
    baseline = user_edits.with_commits(repo, workspace.pins, spec, *persons_edits(repo, run, base))
    return RoundChanges(
        base=base,
        before=before,
        tree=tree,
        lines=lines,
        agent_commits=base.agent_commits,
        tampering="; ".join(filter(None, (tampering.reason, private_tampering))),
        attempt=attempt,
        edited_metric_scripts=edited_scripts,
        baseline=baseline,
        moved_plan=tampering.moved_plan,
    )


def read_reply(run: Run, session: SessionResult, prompt: Prompt | None) -> Reply:
    """Parse the final message. A failed session's promise does not count."""
    given = [run.latest_start.goal, prompt.text if prompt else ""]
    message, settings = session.message, run.settings
    reply = parse_reply(message, settings.completion_promise, given, settings.max_context_chunk)
    resolved = tuple(id for id in reply.resolved if prompt and id in prompt.feedback_ids)
    failure = session.failure
    fallback = one_line(f"({failure.kind}: {failure.message})", 100) if failure else "(no summary)"
    summary, promised = reply.summary or fallback, reply.promised and not failure
    lifted = lifted_texts(run, reply.decision)
    return structs.replace(
        reply, summary=summary, promised=promised, resolved=resolved, lifted=lifted
    )


def claims_done(run: Run, reply: Reply) -> bool:
    """Return whether this round may end the run, and so needs the gate's final checks."""
    settings = run.settings
    return (settings.no_promise or reply.promised) and run.next_number >= settings.min_iterations


def check_changes(run: Run, gate: Gate, changes: RoundChanges, final: bool) -> Checked:
    """Check a round's files, and with --ratchet compare the result with the one before."""

    def check(previous: Verdict) -> Checked:
        history = replace(run, verdict=previous).history_for(changes.tree, final, changes.before)
        verdict = with_services(gate, partial(gate.check, changes.tree, final, history))
        if not run.settings.ratchet:
            return Checked(verdict)
        flaky = run.flaky.union(verdict.flaky)
        worse = regression(gate.place.repo, previous, verdict, flaky, run.settings.target)
        return Checked(verdict, regression=worse.partition("\n")[0])

    checked = check(run.verdict)
    if checked.regression and changes.before != run.verdict.tree and gate.place.shows_any_tree:
        # A person's commit may be the cause, so compare with the files without the round.
        return check(gate.check(changes.before, False, History(run.verdict)))
    return checked


def with_services(gate: Gate, check: Callable[[], Verdict]) -> Verdict:
    """Check, and once more if a service died meanwhile. Raises Cancelled if it dies again."""
    services = gate.place.services
    verdict = check()
    if verdict.failed_checks and services.death:
        gate.place.warn(gate.place.secrets.redact(f"{services.death}; restarting it"))
        verdict = check()
    if verdict.failed_checks and services.death:
        raise Cancelled(Failure("service", Secrets().redact(services.death)))
    return verdict


def assess(
    run: Run,
    session: SessionResult,
    reply: Reply,
    changes: RoundChanges,
    checked: Checked,
    usage: Usage,
    seconds: float,
) -> Round:
    """Build the Round, with its flags."""
    verdict, cancelled = checked.verdict, checked.failure
    reasons: dict[Flag, str] = {
        **_failure_flag(session.failure),
        "dangerous": join_names(session.dangerous, 3),
        "tamper": changes.tampering,
        **_failure_flag(cancelled),
        "discarded": _discard_reason(run, changes, checked),
    }
    round = Round(
        number=run.next_number,
        before=changes.before,
        tree=changes.tree,
        reply=reply,
        failure=cancelled or session.failure,
        verdict=verdict,
        usage=usage,
        seconds=seconds,
        flags={flag: reason for flag, reason in reasons.items() if reason},
        closing=stop.next_round_is_closing(run),
        lines=changes.lines,
        attempt=changes.attempt,
        agent_commits=changes.agent_commits,
        baseline=changes.baseline,
        moved_plan=changes.moved_plan,
        agents=session.agents,
        fallback_error=session.fallback_error,
    )
    return add_signals(run, round)


def finish_round(
    run: Run, round: Round, base: RoundBase, store: RunStore, workspace: Workspace
) -> Run:
    """Undo the round's changes if it is discarded, and record it."""
    if not round.kept:
        paths = trees.changed_paths(workspace.repo, round.before, round.tree)
        why = f"round {round.number} is discarded"
        paths += _move_held_back_work(run, workspace, why)
        saved = restore(workspace.expecting(base.head), round.before, paths, why)
        round = structs.replace(round, attempt=round.attempt or saved)
    return store.record_round(
        run, round, base, is_last=stop.decide(replay.apply(run, round)) is not None
    )


def _move_held_back_work(run: Run, workspace: Workspace, why: str) -> list[str]:
    """No tree has these files, so restoring one would leave them to fail the next rounds."""
    paths = list(work_held_back(workspace, run.gate_spec))
    if paths:
        files = {path: workspace.repo.top / path for path in paths}
        directory = save_files(workspace.repo, workspace.owner, files)
        workspace.warn(f"{why}: moved {join_names(paths)} to {directory}")
    return paths


def _warn_of_newly_ignored(workspace: Workspace) -> None:
    known = {*workspace.left_out.ignored_at_start, *workspace.left_out.not_work}
    new = (
        path for path in worktrees.ignored_roots(workspace.repo.top) if not is_listed(path, known)
    )
    work = (p for p in new if not (excludes.is_never_committed(p) or excludes.is_build_output(p)))
    if names := join_names(work):
        workspace.warn(f"a .gitignore changed, and git now ignores {names}")


def _with_paths(workspace: Workspace, tree: str, source: str, paths: list[str]) -> str:
    copy = partial(trees.copy_paths, workspace.repo, tree, source, paths)
    return workspace.pins.add(copy) if paths else tree


def _without_tampering(
    workspace: Workspace, work: str, before: str, tampering: Tampering, plan: str
) -> str:
    repo, tree = workspace.repo, _with_paths(workspace, work, before, tampering.paths)
    if not tampering.fair_plan or tampering.fair_plan == trees.read(repo, before, plan):
        return tree
    return workspace.pins.add(
        lambda: trees.edit(repo, tree, {plan: trees.new_file(repo, tampering.fair_plan)})
    )


def _restore_frozen(workspace: Workspace, tree: str, paths: list[str], plan: str) -> str:
    what = "the plan's tasks" if paths == [plan] else "frozen files"
    saved = restore(workspace, tree, paths, f"{what} were edited")
    if plan in paths:
        workspace.warn_once(
            "to drop a task yourself, commit your edit, or use: ralph tasks --skip TASK"
        )
    else:
        workspace.warn_once('to steer a run, use: ralph feedback "TEXT"')
    return saved


def _discard_reason(run: Run, changes: RoundChanges, checked: Checked) -> str:
    if not run.settings.ratchet or changes.tree == changes.before:
        return ""
    if changes.edited_metric_scripts:
        return f"it changed {join_names(changes.edited_metric_scripts)}, which computes the metric"
    return checked.regression if checked.verdict else "it was never checked"


def _failure_flag(failure: Failure | None) -> dict[Flag, str]:
    match failure:
        case Failure(kind="timeout" | "interrupted" as kind):
            return {kind: failure.message}
    return {}
