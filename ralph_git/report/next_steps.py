"""The commands that fit a run's state, each with its purpose."""

import shlex

from ralph_git.history.recorded import commits_by_people
from ralph_git.model.run import Run
from ralph_git.model.verdict import Verdict
from ralph_git.plans.queue import Question
from ralph_git.report.overview import Overview
from ralph_git.text import other_promises, sanitize
from ralph_git.units import format_count, format_duration

Steps = list[tuple[str, str]]

READ = "read it"
_LET_FAIL = "let them fail"
_SPARE_ROUNDS = 10


def for_run(overview: Overview) -> Steps:
    run, run_flag = overview.run, f"--run {overview.run.name}"
    if overview.heartbeat:
        answer = [_answer(run)] if overview.questions else []
        return [
            *answer,
            ("follow it", f"ralph logs -f {run_flag}"),
            ("end it", f"ralph stop {run_flag}"),
        ]
    if overview.is_finishing:
        return [("follow it", f"ralph logs -f {run_flag}")]
    if applied := overview.applied_attempt:
        return [("see the change", f"ralph diff --attempt {applied.attempt} {run_flag}")]
    if overview.link.has_merged(overview.repo, overview.span.tip):
        return [(READ, f"ralph report {run_flag}")]
    steps = to_finish(overview)
    if steps and run.branch not in ("", overview.repo.branch) and not run.is_worktree_run:
        steps.insert(0, ("go back first", f"git switch {shlex.quote(run.branch)}"))
    steps += [(READ, f"ralph report {run_flag}")] if run.rounds else []
    steps += _for_changes(overview) if overview.has_changes else []
    return steps if run.done and overview.span.is_merged else steps + _for_other_attempts(run)


def to_finish(overview: Overview) -> Steps:
    return to_approve(overview) if overview.run.awaits_approval else to_resume(overview)


def _for_changes(overview: Overview) -> Steps:
    run, run_flag = overview.run, f"--run {overview.run.name}"
    steps = [("see the change", f"ralph diff {run_flag}")]
    if overview.pull_request and not overview.is_pushed:
        return [*steps, ("push it", f"ralph pr {run_flag}")]
    if overview.pull_request:
        return [*steps, ("get its review", f"ralph feedback --from-pr {run_flag}")]
    if run.settings.pr:
        steps.append(("pull request", f"ralph pr {run_flag}"))
    if run.is_worktree_run:
        is_due = run.done and not overview.span.is_merged
        return [*steps, ("merge it", f"ralph apply {run_flag}")] if is_due else steps
    repo, span = overview.repo, overview.span
    if overview.is_held:
        return [*steps, ("merge it", f"ralph apply {'' if run.done else '--force '}{run_flag}")]
    is_here = run.last_round and (repo.branch, repo.head) == (run.branch, span.tip)
    if not is_here or commits_by_people(repo, span.tip, span.start):  # a rollback drops those
        return steps
    return [*steps, ("undo it all", f"ralph rollback 0 --run {span.parts[0].name}")]


def _for_other_attempts(run: Run) -> Steps:
    others = [j for j in run.jobs.values() if j.attempt and j.state != "landed" and j.has_work]
    if not others:
        return []
    others = [job for job in others if job.state == "finished"] or others
    flags = f"--attempt {'K' if others[1:] else others[0].attempt} --run {run.name}"
    has_winner_here = run.landed_jobs and not run.is_worktree_run
    undo = f"ralph rollback 0 --run {run.name} && " if has_winner_here else ""
    return [
        ("see an attempt", f"ralph diff {flags}"),
        ("or take that", f"{undo}ralph apply {flags}"),
    ]


def after_check(verdict: Verdict) -> Steps:
    if verdict.old_failures:
        return [(_LET_FAIL, f"ralph check {_allow_failing(verdict)}")]
    pending = [w for w in verdict.waivers if not w.granted] if verdict.awaits_approval else []
    glob = shlex.quote(pending[0].subject) if len(pending) == 1 and pending[0].is_file else "GLOB"
    return [("if that is right", f"ralph check --allow-test-edits-in {glob}")] if pending else []


def to_approve(overview: Overview) -> Steps:
    run = overview.run
    first, *others = run.verdict.pending
    if overview.new_feedback:
        return [("send it back", resume_command(overview))]
    if not others and first.kind == "review":
        return [
            ("review it again", resume_command(overview)),
            ("or accept it", f"ralph approve --run {run.name}"),
        ]
    refusal = f"Refused: {'SUBJECT' if others else first.subject}. WHY"
    return [
        ("accept all" if others else "accept it", f"ralph approve --run {run.name}"),
        *([("accept some", f"ralph approve --run {run.name} ID...")] if others else []),
        ("or refuse", f"ralph feedback {shlex.quote(refusal)} --run {run.name}"),
        ("and send back", resume_command(overview)),
    ]


def to_resume(overview: Overview) -> Steps:
    run, resume = overview.run, resume_command(overview)
    if run.done:
        return [("send it back", resume)] if overview.new_feedback else []
    outcome, cause = (run.end.outcome, run.end.failure_kind) if run.end else ("interrupted", "")
    if outcome == "budget":
        resume = f"{resume} {_more_budget(run)}".strip()
    if outcome == "agent-error" or (outcome == "blocked" and cause):
        return [("once that works", resume)]
    steps = _to_answer(run, overview.questions)
    if outcome == "stalled" and not (steps or overview.queue.open_feedback):
        steps = [("steer it", f'ralph feedback "TEXT" --run {run.name}')]
    steps.append(("then resume" if steps else "resume", resume))
    return steps + [(purpose, f"{resume} {flags}") for purpose, flags in _remedies(run, outcome)]


def _to_answer(run: Run, questions: list[Question]) -> Steps:
    if not questions:
        return []
    first, *others = (question.task for question in questions)
    is_plain = not others and len(first) <= 60 and sanitize(first) == first
    skip = f"ralph tasks --skip={shlex.quote(first) if is_plain else 'TASK'} --run {run.name}"
    return [_answer(run), *([("or skip a task", skip)] if first else [])]


def _answer(run: Run) -> tuple[str, str]:
    return "answer", f'ralph feedback "ANSWER" --run {run.name}'


def _remedies(run: Run, outcome: str) -> Steps:
    """Return the flags that may let a run finish which could not."""
    has_promised = run.last_round is not None and run.last_round.reply.promised
    is_stuck = outcome in ("blocked", "stalled") or (outcome == "cap" and has_promised)
    steps = (
        [(_LET_FAIL, _allow_failing(run.verdict))] if is_stuck and run.verdict.old_failures else []
    )
    words = other_promises(run.latest_start.goal, run.settings.completion_promise)
    if words and outcome in ("stalled", "cap") and not (has_promised or run.settings.no_promise):
        steps.append(("the goal's word", f"--completion-promise {shlex.quote(words[0])}"))
    return steps


def resume_command(overview: Overview, with_pr: bool = False) -> str:
    """Raise the cap if the rounds that are left are too few for the open tasks."""
    run, tasks = overview.run, overview.queue.counts
    open_tasks = tasks.open if tasks else 0
    needed = len(run.rounds) + max(open_tasks, not run.was_interrupted)
    more = f" -n {advised_cap(run, open_tasks)}" if needed > run.settings.max_iterations else ""
    pr = " --pr" if with_pr or overview.pull_request else ""
    return f"ralph run --resume --run {run.name}{more}{pr}"


def advised_cap(run: Run, open_tasks: int) -> int:
    """Leave room for tasks that take a second round."""
    return len(run.rounds) + max(_SPARE_ROUNDS, open_tasks * 3 // 2)


def _allow_failing(verdict: Verdict) -> str:
    ids = verdict.old_failures
    return " ".join(f"--allow-failing {shlex.quote(id)}" for id in (["*"] if ids[3:] else ids))


def _more_budget(run: Run) -> str:
    settings, reason = run.settings, run.end.reason if run.end else ""
    doubled = {
        "--max-tokens": format_count(2 * max(run.usage.tokens, settings.max_tokens)),
        "--max-cost": f"{2 * max(run.usage.cost, settings.max_cost):.2f}",
        "--max-time": format_duration(2 * max(run.seconds, settings.max_time)),
    }
    return next((f"{flag} {more}" for flag, more in doubled.items() if reason.startswith(flag)), "")
