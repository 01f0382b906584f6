"""Carrying the waivers and doubts of the jobs that have landed into a verdict on the run.

A job's baseline has the tests of the jobs before it, so its gate can find what the run's cannot.
"""

from msgspec import structs

from ralph_git.gate import stored_results
from ralph_git.gate.waivers import with_waivers
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.model.waivers import Doubt, Waiver
from ralph_git.text import plural

_NAME = "the tests as each task found them"
_ABOUT_WHOLE_RUN = ("no-code", "not-run")


def with_findings_of_jobs(repo: Repo, spec: GateSpec, verdict: Verdict) -> Verdict:
    """Add those that still hold, and that the verdict does not have yet."""
    known_places = {(doubt.kind, doubt.path) for doubt in verdict.doubts}
    doubts = [
        doubt.granted_by(spec.granted)
        for own in spec.of_jobs
        for doubt in own.doubts
        if (doubt.kind, doubt.path) not in known_places
        and _is_still_there(repo, doubt, own, verdict)
    ]
    known = {waiver.subject for waiver in verdict.waivers}
    waivers = {
        waiver.subject: waiver.granted_by(spec.granted)
        for own in spec.of_jobs
        for waiver in own.waivers
        if waiver.subject not in known and _is_still_needed(repo, waiver, own, verdict)
    }
    result = CheckResult("tests", _NAME, False, f"{plural(len(waivers), 'change')} to them")
    checks = (*verdict.checks, *([with_waivers(result, waivers.values())] if waivers else []))
    return structs.replace(verdict, checks=checks, doubts=(*verdict.doubts, *doubts))


def _is_still_there(repo: Repo, doubt: Doubt, own: Verdict, verdict: Verdict) -> bool:
    """A file that has changed since is left to the run's own gate, once that is final."""
    is_same = _is_same(repo, doubt.path, own, verdict)
    return doubt.kind not in _ABOUT_WHOLE_RUN and (is_same or not verdict.final)


def _is_still_needed(repo: Repo, waiver: Waiver, own: Verdict, verdict: Verdict) -> bool:
    """A task may leave old failures, and the merge queue has checked it without stray files."""
    if waiver.kind != "changed":
        return False
    if waiver.is_file:
        return _is_same(repo, waiver.subject, own, verdict) or not verdict.final
    test = stored_results.of_verdict(repo, verdict).get(waiver.subject)
    return not test or test.status == "skipped"


def _is_same(repo: Repo, path: str, own: Verdict, verdict: Verdict) -> bool:
    return trees.find(repo, own.tree, path) == trees.find(repo, verdict.tree, path)
