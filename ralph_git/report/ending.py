"""What a person reads when a run or `ralph check` has ended, and in `ralph status`."""

import time
from collections.abc import Iterator
from itertools import starmap

from ralph_git.agents import registry
from ralph_git.agents.advice import advice
from ralph_git.events import GateEnded, RunEnded
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.history.heartbeat import Heartbeat, ran_here
from ralph_git.model.activity import rounds_begun
from ralph_git.model.journal import End
from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict
from ralph_git.report import findings, format, goal, jobs, next_steps
from ralph_git.report.overview import Overview
from ralph_git.text import join_names, one_line
from ralph_git.units import format_count, format_duration
from ralph_git.workspace.dependencies import is_manifest


def ending(overview: Overview) -> RunEnded:
    run = overview.run
    error = run.end if run.end and run.end.outcome == "agent-error" else None
    details = _agent_fix(run, error) if error else overview.findings_text()
    parts = (overview.goal_text(), overview.questions_text(), _unlanded(overview), details)
    after = (_open_feedback(overview), _not_arrived(overview), _new_dependencies(overview))
    return RunEnded(run, "\n\n".join(filter(None, (*parts, *after))), next_steps.for_run(overview))


def gate_ending(repo: Repo, base: str, verdict: Verdict) -> GateEnded:
    reports = [result.report for result in verdict.checks if result.blocks]
    reports.append(verdict.review.veto if verdict.review else "")
    found = findings.as_text(repo, repo.tree_of(base), verdict, has_agent=False)
    shown = goal.as_text(verdict, verdict.points) if verdict.review else ""
    return GateEnded(verdict, (*reports, shown, found), next_steps.after_check(verdict))


def status(overview: Overview) -> Iterator[str]:
    run, heartbeat = overview.run, overview.heartbeat
    yield f"{run.name}: {'running' if heartbeat else format.headline(run)}"
    if questions := overview.questions_text():
        yield f"\n{questions}\n"
    yield from starmap(format.row, _status_rows(overview))
    if lines := "\n".join(jobs.as_text(overview.job_lines)):
        yield f"\n{lines}\n"
    if found := "\n\n".join(filter(None, (overview.goal_text(), overview.findings_text()))):
        yield f"\n{found}\n"
    yield from starmap(format.row, next_steps.for_run(overview))


def _unlanded(overview: Overview) -> str:
    """List the attempts, or the tasks that have begun and not landed."""
    lines = [x for x in overview.job_lines if x.job and (x.job.attempt or x.state != "landed")]
    return "\n".join(jobs.as_text(lines))


def _not_arrived(overview: Overview) -> str:
    run = overview.run
    if not overview.is_held:
        return ""
    return f"Its last rounds are on {run.own_branch}, and not on {run.branch or 'HEAD'} yet."


def _new_dependencies(overview: Overview) -> str:
    """What a run installs stays in its own trees."""
    repo, run = overview.repo, overview.run
    if not run.arrives or overview.is_held:
        return ""
    changed = trees.changed_paths(repo, run.start_tree, repo.tree_of(run.tip))
    names = join_names(filter(is_manifest, changed), 3)
    return names and f"It changed {names}, and installed nothing in your checkout."


def _open_feedback(overview: Overview) -> str:
    told = (item for item in overview.queue.open_feedback if item not in overview.new_feedback)
    names = join_names(item.id for item in told) if overview.run.done else ""
    return names and f"The agent did not mark this feedback as resolved: {names} (ralph feedback)"


def _agent_fix(run: Run, end: End) -> str:
    fix = end.hint or advice(registry.adapter_for(run.settings), end.failure_kind)
    return f"[ralph] {fix or f'Read its output with: ralph show {run.last_number} --transcript'}"


def _status_rows(overview: Overview) -> Iterator[tuple[str, str]]:
    run, heartbeat = overview.run, overview.heartbeat
    yield "goal", format.goal(run)
    yield from _place_rows(overview)
    if overview.is_finishing:
        yield "doing", "the steps after the last round, such as --pr and --auto-apply"
    elif state := _pull_request_state(overview):
        yield "pull request", state
    if applied := overview.applied_attempt:
        yield "merged here", applied.title
    if heartbeat:
        yield from _live_rows(run, heartbeat)
    else:
        yield "spent", format.spent(run.usage, run.seconds)
    if not (run.end or heartbeat):
        yield "not yet counted", f"the work and tokens of round {run.next_number}, if it had begun"
    if run.pending_rollback:
        yield "unfinished", "a rollback or revert; the next run or rollback completes it"
    if run.dropped:
        yield "dropped rounds", ", ".join(map(str, sorted(run.dropped)))
    yield from _queue_rows(overview)
    verdict = (run.verdict_of(applied) or Verdict("")) if applied else run.verdict
    checks = (c for c in verdict.checks if c.kind != "plan" or c.report)
    yield from (("gate", format.check_line(check)) for check in checks)
    if run.is_unchecked:
        yield "gate", format.UNCHECKED
    if run.flaky:
        yield "flaky", join_names(sorted(run.flaky))


def _place_rows(overview: Overview) -> Iterator[tuple[str, str]]:
    run = overview.run
    is_merged = run.done and overview.span.is_merged
    merged = f", merged into {run.latest_start.target_branch or 'HEAD'}" if is_merged else ""
    yield "branch", (run.branch or "(detached HEAD)") + merged
    if overview.is_held:
        yield "not arrived", f"its last rounds are on {run.own_branch}"
    if overview.work_tree:
        yield "work tree", str(overview.work_tree)


def _pull_request_state(overview: Overview) -> str:
    run, link = overview.run, overview.link
    if link.status in ("merged", "closed"):
        return f"{link.url} ({link.status})"
    is_due = run.settings.pr and run.end and overview.has_changes and not overview.span.is_merged
    if is_due and not overview.is_pushed and ran_here(overview.repo, run.name):
        return f"{link.url or 'none'}; the latest work is not pushed (see ralph logs)"
    return link.url


def _queue_rows(overview: Overview) -> Iterator[tuple[str, str]]:
    queue = overview.queue
    if queue.counts:
        parked = sum(line.state == "parked" for line in overview.job_lines)
        yield "tasks", format.task_counts(queue.counts, max(len(queue.parked), parked))
    if queue.next and not overview.run.uses_jobs:
        yield "next task", one_line(queue.next.title)
    for item in overview.new_feedback if overview.run.done else queue.open_feedback:
        yield "feedback", f"{item.id}: {one_line(item.text, 100)}"


def _live_rows(run: Run, heartbeat: Heartbeat) -> Iterator[tuple[str, str]]:
    settings, is_in_round = run.settings, heartbeat.round == run.next_number
    usage = heartbeat.total_usage(run)
    running = time.time() - heartbeat.round_started if is_in_round else 0
    if heartbeat.jobs:
        running = time.time() - max([run.latest_start.at, *(job.at for job in run.jobs.values())])
        begun = rounds_begun(run, heartbeat.jobs.values())
        yield "rounds", f"{begun} of {settings.max_iterations} begun"
    else:
        took = format_duration(running)
        yield "round", f"{run.next_number} of {settings.max_iterations}, for {took}"
        if settings.fallback_agent and heartbeat.agent:
            yield "agent", heartbeat.agent
        yield "doing", heartbeat.text
    if heartbeat.is_suspended:
        yield "suspended", "by Ctrl-Z; `fg` in its terminal continues it"
    yield "spent", format.spent(usage, run.seconds + running)
    tokens = f"{format_count(max(settings.max_tokens - usage.tokens, 0))} tokens"
    left = [] if run.latest_start.client else [tokens]
    if settings.max_cost and usage.price != "unknown":
        left.append(f"${max(settings.max_cost - usage.cost, 0):.2f}")
    if settings.max_time:
        left.append(format_duration(max(settings.max_time - run.seconds - running, 0)))
    if left:
        yield "budget left", ", ".join(left)
