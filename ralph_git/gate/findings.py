"""A review's findings as checks: each command has to pass for the rest of the run."""

from collections.abc import Mapping

from msgspec import structs

from ralph_git.events import CheckEnded
from ralph_git.gate.checks import CheckRunner
from ralph_git.gate.points import PointRunner
from ralph_git.gate.waivers import with_waivers
from ralph_git.model.review import Point, Review
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.model.waivers import Waiver
from ralph_git.workspace.check_tree import CheckPlace

_MIN_QUOTED = 10  # characters of a finding's text that can name it


def check_findings(runner: CheckRunner, place: CheckPlace, verdict: Verdict) -> Verdict:
    """Run the command of each finding so far, and take note of the agent's disputes."""
    spec = runner.spec
    if not spec.review:
        return verdict
    commands = PointRunner(runner, place, verdict.tree, spec.review.files)
    may_run = not any(check.blocks for check in verdict.failed_checks)

    def updated(point: Point) -> Point:
        if not point.is_finding:
            return point
        if reason := _dispute_of(point, spec.disputes):
            point = structs.replace(point, dispute=reason, is_upheld=False)
        return commands.repeat(point) if may_run else point

    review = structs.replace(spec.review, points=tuple(map(updated, spec.review.points)))
    if not may_run:
        return structs.replace(verdict, review=review)
    return with_findings(runner, verdict, review)


def with_findings(runner: CheckRunner, verdict: Verdict, review: Review) -> Verdict:
    """Return the verdict with a review, and with a check for each of its findings."""
    is_last = verdict.reviews >= runner.spec.reviews_left
    results = [_as_check(runner.spec, point, is_last) for point in review.findings]
    for result in (result for result in results if result not in verdict.checks):
        runner.events.emit(CheckEnded(result))
    others = (check for check in verdict.checks if check.kind != "finding")
    return structs.replace(verdict, checks=(*others, *results), review=review)


def _as_check(spec: GateSpec, point: Point, is_last_review: bool) -> CheckResult:
    """A finding blocks, unless a review has yet to hear the agent, or none is left to."""
    name = f"the review's finding: {point.text}"
    if point.status != "broken":
        return CheckResult("finding", name, True, "its command passes")
    failure = CheckResult("finding", name, False, point.note, point.output)
    if not (point.is_disputed or is_last_review or point.digest in spec.granted):
        return failure
    waiver = Waiver(
        digest=point.digest,
        kind="finding",
        subject=point.text,
        evidence=f"`{point.command}` fails ({point.note})",
        reason=point.dispute,
    )
    return with_waivers(failure, [waiver.granted_by(spec.granted)])


def _dispute_of(point: Point, reasons: Mapping[str, str]) -> str:
    """The agent is asked for the id, but may quote the text or the command."""
    text = point.text.lower()
    for subject, reason in reasons.items():
        said = subject.lower()
        is_quoted = text in said or (len(said) >= _MIN_QUOTED and said in text)
        if point.id in said or is_quoted or subject == point.command:
            return reason
    return ""
