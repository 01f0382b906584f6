"""`ralph approve`: granting a finished run's waivers and doubts, which ends it as done."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from msgspec import structs

from ralph_git.errors import RalphError
from ralph_git.events import EventBus
from ralph_git.gate.patterns import Patterns
from ralph_git.git import trees
from ralph_git.git.repo import Repo, open_repo
from ralph_git.history import heartbeat, runs
from ralph_git.history.branch import as_on_branch, branch_tip, sync
from ralph_git.history.feedback import steering_lock
from ralph_git.history.queue import load_queue
from ralph_git.loop import done
from ralph_git.model import replay
from ralph_git.model.cancel import CancelToken
from ralph_git.model.run import Run
from ralph_git.model.waivers import Doubt, Waiver
from ralph_git.plans.queue import TaskQueue
from ralph_git.report import format
from ralph_git.report.ending import ending
from ralph_git.report.overview import Overview
from ralph_git.report.summary import RunSummary, summarize
from ralph_git.runner.finish import finish_run
from ralph_git.text import join_names, one_line

_MIN_ID_LENGTH = 4


def approve_run(
    repo: Repo, name: str, selectors: Sequence[str], events: EventBus, cancel: CancelToken
) -> RunSummary:
    """Grant the findings that the selectors name, or all. What follows a run follows the last."""
    heartbeat.refuse_if_running(repo, name)
    with ExitStack() as lock:
        with steering_lock(repo):
            queue = load_queue(repo, runs.load(repo, name))  # first: a claim hides edits on disk
            with heartbeat.claim_name(repo, name):
                lock.enter_context(heartbeat.finishing(repo, name))
                run = _record_grants(repo, runs.load(repo, name), queue, selectors, events)
        if run.done and heartbeat.ran_here(repo, name):
            return finish_run(open_repo(repo.home), run, lock, events, cancel)
    if run.done and (run.settings.notify or run.settings.auto_apply or run.settings.pr):
        events.info(
            "this run was fetched, so its --auto-apply, --pr and --notify do not apply here"
        )
    events.emit(ending(overview := Overview(repo, run)))
    return summarize(overview)


def _record_grants(
    repo: Repo, recorded: Run, queue: TaskQueue, selectors: Sequence[str], events: EventBus
) -> Run:
    run = as_on_branch(repo, recorded)
    if not (run.end and run.awaits_approval):
        hint = "See `ralph status`." if run.done else f"Resume it: {_resume(run)}"
        raise RalphError(f"nothing in {run.name} awaits approval ({format.headline(run)}).", hint)
    chosen = _select(run.verdict.pending, selectors)
    digests = tuple(finding.digest for finding in chosen)
    granted = replace(run, verdict=run.verdict.with_grants(digests))
    if not (end := done.end_if_finished(granted, queue, may_go_on=False)):
        raise _unfinished_error(run, queue)
    _refuse_if_changed(repo, run, chosen)
    end = structs.replace(end, granted=digests, stopped_at=run.end.stopped_at or run.end.at)
    run = run if run is recorded else sync(repo, recorded)
    run = replay.apply(run, runs.append(repo, run.name, end))
    events.info(f"approved: {join_names(finding.subject for finding in chosen)}")
    return run


def _unfinished_error(run: Run, queue: TaskQueue) -> RalphError:
    hint = f"Resume it first: {_resume(run)}"
    if unseen := done.unseen_feedback(run, queue):
        hint += f"\nOr take the feedback back: ralph feedback --resolve {unseen[0].id}"
    return RalphError(f"{run.name} is not finished, since {done.work_left(run, queue)}.", hint)


def _resume(run: Run) -> str:
    return f"ralph run --resume --run {run.name}"


def _select(pending: list[Waiver | Doubt], selectors: Sequence[str]) -> list[Waiver | Doubt]:
    """Return what has one of these ids, or a subject that matches one of them."""
    chosen: dict[str, Waiver | Doubt] = {}
    for selector in selectors:
        is_id, patterns = len(selector) >= _MIN_ID_LENGTH, Patterns([selector])
        found = [each for each in pending if is_id and each.digest.startswith(selector.lower())]
        if not (found := found or [each for each in pending if patterns.best_match(each.subjects)]):
            listed = join_names(f"{each.id} ({each.subject})" for each in pending)
            raise RalphError(
                f'nothing that awaits approval has the id or subject "{one_line(selector)}".',
                f"Nothing was approved. These await it: {listed}",
            )
        chosen |= {each.digest: each for each in found}
    return list(chosen.values()) or pending


def _refuse_if_changed(repo: Repo, run: Run, chosen: list[Waiver | Doubt]) -> None:
    since = trees.changed_paths(repo, run.verdict.tree, repo.tree_of(branch_tip(repo, run)))
    if paths := sorted({path for each in chosen for path in each.subjects}.intersection(since)):
        raise RalphError(
            f"{join_names(paths)} changed after the run ended, and a grant covers only what the "
            "gate has checked.",
            f"Have it checked again: {_resume(run)}",
        )
