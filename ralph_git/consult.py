"""Sessions that only read: the planner before round 1, and the reviewer before done."""

from collections.abc import Callable
from functools import partial

from ralph_git import templates
from ralph_git.agents.session import Session
from ralph_git.errors import AgentFailed
from ralph_git.events import Alert, CheckBegan
from ralph_git.gate import plans
from ralph_git.gate.commands import Cut
from ralph_git.history import feedback, trees
from ralph_git.job import Job
from ralph_git.memory.reply import is_nothing, tagged
from ralph_git.meter import Meter
from ralph_git.rounds import Check, Round
from ralph_git.text import head_and_tail, one_line, shorten

_LONGEST_DIFF = 200_000  # characters; the reviewer can read the rest with git


def plan(job: Job, meter: Meter) -> str:
    """The text of a plan for the run's goal."""
    run = job.run
    prompt = templates.render("plan.md.j2", goal=run.start.goal, checks=run.settings.verify)
    session = _ask(job, "plan", 0, prompt, meter)
    if session.fault:
        cure = job.agent.kind.login if session.fault.kind == "login" else "Try again."
        raise AgentFailed(f"the planner failed: {session.fault.words}", cure)
    text = tagged(session.message, "plan") or session.message
    if not any(not task.done for task in plans.parse(text, "PRD.md")):
        raise AgentFailed(
            f"the planner gave no open tasks. It said: {one_line(session.message)}",
            "Try another --plan-model, or write PRD.md yourself.",
        )
    return text.strip() + "\n"


def reviewers(job: Job, round: Round, meter: Meter) -> tuple[Callable[[str], Check], ...]:
    return (partial(_review, job, round.number, meter),) if job.run.settings.review_model else ()


def _review(job: Job, number: int, meter: Meter, tree: str) -> Check:
    run, repo = job.run, job.history.repo
    name, began = f"review by {run.settings.review_model}", meter.seconds
    job.tell(CheckBegan(name))
    diff = head_and_tail(trees.diff(repo, run.first.verdict.tree, tree), _LONGEST_DIFF)
    prompt = templates.render("review.md.j2", goal=run.start.goal, diff=diff, base=run.first.commit)
    session = _ask(job, "review", number, prompt, meter)
    veto = tagged(session.message.replace(prompt, ""), "veto")
    passed, result = True, "no veto"
    if session.fault:
        passed, result = False, f"no review: {session.fault.words}"
    elif not is_nothing(veto):
        item = feedback.add(repo, f"A reviewer of round {number}: {shorten(veto, 6000)}", run.name)
        passed, result = False, f"veto {item.id}: {one_line(veto, 100)}"
    return Check("review", name, passed, result, seconds=meter.seconds - began, usage=session.usage)


def _ask(job: Job, role: str, number: int, prompt: str, meter: Meter) -> Session:
    """Where no sandbox keeps it from writing, what it wrote is taken back."""
    work = job.history.work
    before = work.snapshot()
    session = job.ask(role, number, job.history.files.write(number, f"{role}.md", prompt), meter)
    if (after := work.snapshot()) != before:
        paths = trees.changed_paths(work.repo, before, after)
        saved = work.restore(before, paths, job.run.name, f"what the {role} session changed")
        job.tell(Alert(f"the {role} session changed files: undone, and saved in {saved[:10]}"))
    if session.fault and session.fault.kind in ("interrupted", "budget"):
        raise Cut(session.fault)
    return session
