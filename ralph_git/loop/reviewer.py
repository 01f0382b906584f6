"""The review, which is the last of the final checks: a fresh session tries the product.

Its word counts for little. The gate runs the command of each point, and goes by that.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ralph_git.agents.base import SessionResult
from ralph_git.events import CheckEnded, CheckStarted
from ralph_git.gate.claim import Claim, FinalCheck
from ralph_git.gate.final_checks import with_doubt_if_unchecked
from ralph_git.gate.findings import with_findings
from ralph_git.gate.points import PointRunner
from ralph_git.gate.waivers import with_doubt
from ralph_git.git import trees
from ralph_git.history import feedback
from ralph_git.loop import review_points
from ralph_git.loop.review_prompt import review_prompt, tree_for_review
from ralph_git.loop.review_reply import Answer, parse_answer
from ralph_git.loop.sessions import SessionRunner
from ralph_git.model.journal import Feedback
from ralph_git.model.review import MAX_REVIEWS, Review
from ralph_git.model.run import Run
from ralph_git.model.session import FATAL, Usage
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.text import head_and_tail, join_names, one_line
from ralph_git.workspace import review_files

_TRIES = 2  # for a review that fails or gives no answer


class ReviewSession(NamedTuple):
    result: SessionResult
    answer: Answer | None
    files: str  # a commit of its scripts and pictures
    seconds: float


@dataclass
class Reviewer:
    """Reviews one claim to be done. If that is checked again, its answer is used again."""

    run: Run
    sessions: SessionRunner
    feedback: list[Feedback]
    send_back: Callable[[str], Feedback] | None = None  # tells the agent
    _held: list[ReviewSession] = field(default_factory=list)
    _sent: Feedback | None = None

    def __call__(self, claim: Claim, verdict: Verdict) -> Verdict:
        verdict = _with_repeated_points(claim, verdict)
        if why := self._why_due(claim, verdict):
            verdict = self._with_new_review(claim, verdict, why)
        if verdict.review and not claim.spec.settings.strict:
            doubts = review_points.with_cleared(verdict.doubts, verdict.review.cleared)
            verdict = structs.replace(verdict, doubts=doubts)
        if verdict.review and not verdict.review.has_checked:
            return with_doubt_if_unchecked(claim.spec, verdict)
        return verdict

    def _why_due(self, claim: Claim, verdict: Verdict) -> str:
        """Return what no review has seen or settled, or an empty string."""
        if not (earlier := verdict.review):
            return "this work"
        if earlier.complaints:
            return f"the agent's answer to: {one_line('; '.join(earlier.complaints))}"
        if paths := trees.changed_paths(claim.place.repo, earlier.tree, verdict.tree):
            return f"the latest changes to {join_names(paths, 3)}"
        if self._last_feedback > earlier.last_feedback:
            return "the latest feedback"
        is_disputed = any(point.is_disputed for point in earlier.points)
        return "the agent's dispute" if is_disputed and claim.spec.reviews_left else ""

    @property
    def _last_feedback(self) -> int:
        return max((item.number for item in self.feedback), default=0)

    def _with_new_review(self, claim: Claim, verdict: Verdict, unseen: str) -> Verdict:
        if not claim.spec.reviews_left:
            text = f"all {MAX_REVIEWS} reviews are used up, and none has seen {unseen}"
            return with_doubt(claim.spec, verdict, "review", text)
        is_repeated = bool(self._held)
        while len(self._held) < min(_TRIES, claim.spec.reviews_left) and self._may_try_again():
            self._held.append(self._hold_session(claim, verdict))
        session, verdict = self._held[-1], structs.replace(verdict, reviews=len(self._held))
        if not session.answer:
            return with_doubt(claim.spec, verdict, "review", _why_no_answer(session.result))
        review = _judged(claim, verdict, session.answer, session.files)
        self._send_complaints(review)
        last_feedback = self._sent.number if self._sent else self._last_feedback
        review = structs.replace(review, last_feedback=last_feedback)
        result = self._result(review)
        if not is_repeated:
            claim.runner.events.emit(CheckEnded(result))
        verdict = structs.replace(verdict, checks=(*verdict.checks, result))
        return with_findings(claim.runner, verdict, review)

    def _may_try_again(self) -> bool:
        if not self._held:
            return True
        answer, failure = self._held[-1].answer, self._held[-1].result.failure
        return not (answer or (failure and failure.kind in (*FATAL, "limit")))

    def _hold_session(self, claim: Claim, verdict: Verdict) -> ReviewSession:
        place, started = claim.place, self.sessions.budget.seconds
        if self._held:
            place.warn(f"{_why_no_answer(self._held[-1].result)}; trying once more")
        claim.runner.events.emit(CheckStarted(self._name))
        earlier, directory = verdict.review.files if verdict.review else "", place.review_directory
        prompt = review_prompt(claim, verdict, self.feedback, is_retry=bool(self._held))
        with place.spare_tree("review") as tree:
            claim.runner.prepare(tree, tree_for_review(claim, verdict.tree))
            review_files.restore(place.repo, earlier, directory)
            shell = tree.shell.with_directory(review_files.VARIABLE, directory)
            result = self.sessions.run_review(self.run, shell, prompt)
        save = partial(review_files.save, place.repo, directory, earlier, place.secrets)
        # A pin needs a commit, and a review may have left no files.
        files = save() and place.pins.add(save)
        message = result.message.replace(str(directory), f"${review_files.VARIABLE}")
        answer = None if result.failure else parse_answer(message)
        return ReviewSession(result, answer, files, self.sessions.budget.seconds - started)

    def _send_complaints(self, review: Review) -> None:
        if review.complaints and self.send_back and not self._sent:
            text = "\n".join(review.complaints)
            self._sent = self.send_back(f"A reviewer of round {self.run.next_number}: {text}")

    @property
    def _name(self) -> str:
        settings = self.run.settings
        agents = self._held[-1].result.agents if self._held else ()
        if settings.fallback_agent and agents[-1:] == (settings.fallback_agent,):
            return f"review by {settings.fallback_agent}"
        return f"review by {settings.review_model or settings.model or 'a fresh session'}"

    def _result(self, review: Review) -> CheckResult:
        """Each finding is a check of its own, so only a complaint fails this one."""
        counts = Counter(point.status for point in review.points)
        summary = ", ".join(f"{count} {status}" for status, count in counts.items()) or "no veto"
        if review.complaints:
            veto = f"veto {self._sent.id}" if self._sent else "veto"
            summary = f"{veto}: {one_line('; '.join(review.complaints), 100)}"
        seconds = sum(session.seconds for session in self._held)
        usage = sum((session.result.usage for session in self._held), Usage())
        result = CheckResult("review", self._name, not review.complaints, summary)
        return structs.replace(result, failing=counts["broken"], seconds=seconds, usage=usage)


def last_check(run: Run, sessions: SessionRunner) -> FinalCheck | None:
    """Return what judges a run's work as a whole. A job's is judged with the run's."""
    if run.job:
        return None
    if not run.settings.is_reviewed:
        return lambda claim, verdict: with_doubt_if_unchecked(claim.spec, verdict)
    repo = sessions.workspace.repo
    items = run.own_feedback(feedback.load_all(repo, run))
    return Reviewer(run, sessions, items, partial(feedback.add, repo, run=run.name))


def _with_repeated_points(claim: Claim, verdict: Verdict) -> Verdict:
    """What an earlier review has shown counts only if its command passes on these files too."""
    if not (review := verdict.review):
        return verdict
    commands = PointRunner(claim.runner, claim.place, verdict.tree, review.files)
    points = (
        commands.repeat(point) if point.status == "shown" and point.tree != verdict.tree else point
        for point in review.points
    )
    return structs.replace(verdict, review=structs.replace(review, points=tuple(points)))


def _judged(claim: Claim, verdict: Verdict, answer: Answer, files: str) -> Review:
    earlier = verdict.review or Review(tree="")
    points = PointRunner(claim.runner, claim.place, verdict.tree, files).judge(answer.points)
    return Review(
        tree=verdict.tree,
        points=review_points.merged(earlier.points, points),
        veto=answer.veto,
        cleared=earlier.cleared | review_points.cleared_by(answer, verdict.doubts),
        how_to_try=answer.how_to_try or earlier.how_to_try,
        files=files,
    )


def _why_no_answer(session: SessionResult) -> str:
    """A reviewer that ignores the format may still have found a fault."""
    if session.failure:
        return one_line(f"the review failed: {session.failure.message}", 400)
    words = " ".join(session.message.split())
    said = f'"{head_and_tail(words, 300)}"' if words else "nothing"
    return one_line(f"the review gave no verdict. It said {said}", 400)
