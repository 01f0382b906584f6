"""The review session for --review and --review-model, after the gate has confirmed a promise."""

from msgspec import structs

from ralph_git import templates
from ralph_git.agents.base import SessionResult
from ralph_git.events import CheckEnded, CheckStarted, EventBus
from ralph_git.gate.final_checks import with_doubt, with_doubt_if_unchecked
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.history import feedback
from ralph_git.loop.reply import last_tag
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.run import Run
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.model.waivers import Doubt, digest_of
from ralph_git.text import head_and_tail, one_line, says_nothing, shorten

_MAX_DIFF = 200_000  # characters; the reviewer can read the rest with git


def review(run: Run, verdict: Verdict, sessions: SessionRunner, events: EventBus) -> Verdict:
    """Return the verdict with the review as its last check, if a review is due."""
    settings, repo, budget = run.settings, sessions.workspace.repo, sessions.budget
    if run.job or not (verdict.final and verdict.passes_if_approved):
        return verdict  # a job's work is reviewed with the whole run's
    if not settings.is_reviewed:
        return with_doubt_if_unchecked(run.gate_spec, verdict)
    model = settings.review_model or settings.model
    name, started = f"review by {model or 'the agent'}", budget.seconds
    events.emit(CheckStarted(name))
    prompt = _prompt(repo, run, verdict)
    session = sessions.run_read_only(run, "review", run.next_number, model, prompt)
    passed, summary = _read_review(repo, run, session)
    if settings.fallback_agent and session.agents[-1:] == (settings.fallback_agent,):
        name = f"review by {settings.fallback_agent}"
    seconds = budget.seconds - started
    result = CheckResult("review", name, passed, summary, seconds=seconds, usage=session.usage)
    events.emit(CheckEnded(result))
    verdict = structs.replace(verdict, checks=(*verdict.checks, result))
    if passed and not _has_verdict(session):
        return with_doubt(run.gate_spec, verdict, _doubt_about(session.message, verdict.tree))
    return verdict


def _prompt(repo: Repo, run: Run, verdict: Verdict) -> str:
    return templates.render(
        "review.md.j2",
        goal=run.latest_start.goal,
        feedback=run.own_feedback(feedback.load_all(repo, run)),
        verdict=verdict,
        base=run.first_start.commit,
        diff=head_and_tail(trees.diff(repo, run.start_tree, verdict.tree), _MAX_DIFF),
    )


def _read_review(repo: Repo, run: Run, session: SessionResult) -> tuple[bool, str]:
    """Return whether the review passed, and a summary. A veto is stored as feedback."""
    if session.failure:
        return False, f"no review: {session.failure.message}"
    if not _has_verdict(session):
        return True, "no verdict, which is a doubt"
    if says_nothing(veto := last_tag(session.message, "veto")):
        return True, "no veto"
    text = f"A reviewer of round {run.next_number}: {shorten(veto, 6000)}"
    return False, f"veto {feedback.add(repo, text, run.name).id}: {one_line(veto, 100)}"


def _has_verdict(session: SessionResult) -> bool:
    return "<veto>" in session.message.lower()


def _doubt_about(message: str, tree: str) -> Doubt:
    """A reviewer that ignores the format may still have found a fault."""
    said = f'"{head_and_tail(" ".join(message.split()), 300)}"' if message.strip() else "nothing"
    text = one_line(f"the reviewer neither vetoed nor approved. It said {said}", 400)
    return Doubt(digest=digest_of(tree, message), kind="review", path="", line=0, text=text)
