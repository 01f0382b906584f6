"""Carrying the waivers and doubts of the jobs that have landed into a verdict on the run.

A job's baseline has the tests of the jobs before it, so its gate can find what the run's cannot.
"""

from msgspec import structs

from ralph_git.gate import stored_results
from ralph_git.gate.waivers import WaiverFactory, with_waivers
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.model.waivers import Doubt, Waiver
from ralph_git.text import plural

_NAME = "the tests as each task found them"
_ABOUT_WHOLE_RUN = ("no-code", "not-run")
_ABOUT_BASELINE = ("weakened", "vanished")


def with_findings_of_jobs(repo: Repo, spec: GateSpec, verdict: Verdict, final: bool) -> Verdict:
    """Add those that still hold, and that the verdict does not have yet."""
    known_places = {(doubt.kind, doubt.path) for doubt in verdict.doubts}
    factory = WaiverFactory(spec)
    doubts = [
        factory.for_doubt(doubt)
        for own in spec.of_jobs
        for doubt in own.doubts
        if (doubt.kind, doubt.path) not in known_places
        and _is_still_there(repo, doubt, own.tree, verdict.tree, final)
    ]
    known = {waiver.subject for waiver in verdict.waivers}
    waivers = {
        waiver.subject: _dated(repo, waiver, own.tree, verdict.tree).granted_by(spec.granted)
        for own in spec.of_jobs
        for waiver in own.waivers
        if waiver.subject not in known and _is_still_needed(repo, waiver, verdict, final)
    }
    result = CheckResult("tests", _NAME, False, f"{plural(len(waivers), 'change')} to them")
    checks = (*verdict.checks, *([with_waivers(result, waivers.values())] if waivers else []))
    return structs.replace(verdict, checks=checks, doubts=(*verdict.doubts, *doubts))


def _is_still_there(repo: Repo, doubt: Doubt, found_in: str, tree: str, final: bool) -> bool:
    """Keep what only a job could see. Else a file that has changed since is for the final gate."""
    if doubt.kind == "conflict":
        lost, now = (trees.read(repo, each, doubt.path) for each in (doubt.against, tree))
        is_back = set(lost.splitlines()) <= set(now.splitlines())
        return _is_same(repo, doubt.path, found_in, tree) or not is_back
    if doubt.kind in _ABOUT_BASELINE and doubt.against and doubt.path:
        return not _is_same(repo, doubt.path, doubt.against, tree)
    is_current = not final or _is_same(repo, doubt.path, found_in, tree)
    return is_current and doubt.kind not in _ABOUT_WHOLE_RUN


def _is_still_needed(repo: Repo, waiver: Waiver, verdict: Verdict, final: bool) -> bool:
    """Keep a change to a test until it is undone. The final gate finds all else by itself."""
    if waiver.kind != "changed" or (final and not waiver.against):
        return False
    if waiver.is_file:
        return not (waiver.against and _is_same(repo, waiver.subject, waiver.against, verdict.tree))
    test = stored_results.of_verdict(repo, verdict).get(waiver.subject)
    return not test or test.status == "skipped"


def _dated(repo: Repo, waiver: Waiver, found_in: str, tree: str) -> Waiver:
    if not waiver.is_file or _is_same(repo, waiver.subject, found_in, tree):
        return waiver
    return structs.replace(waiver, evidence=f"before later edits to it, {waiver.evidence}")


def _is_same(repo: Repo, path: str, one: str, other: str) -> bool:
    return trees.find(repo, one, path) == trees.find(repo, other, path)
