"""The checks that run only when the agent claims to be done."""

import stat
from collections.abc import Callable, Iterable, Iterator

from msgspec import structs

from ralph_git.events import CheckEnded
from ralph_git.gate import syntax
from ralph_git.gate.baseline.check import check_baseline
from ralph_git.gate.claim import Claim, FinalCheck
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.doubts.rules import find_doubts
from ralph_git.gate.findings import check_findings
from ralph_git.gate.holdout import check_holdout
from ralph_git.gate.job_findings import with_findings_of_jobs
from ralph_git.gate.proof import with_proof
from ralph_git.gate.waivers import with_doubt
from ralph_git.git import excludes, trees
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.text import head_and_tail, join_names, one_line

_RECORDED = "all work is recorded"


def complete(claim: Claim, verdict: Verdict, last: FinalCheck | None) -> Verdict:
    """Apply the final checks in order, up to one that blocks."""
    for check in filter(None, (*_FINAL_CHECKS, last)):
        verdict = check(claim, verdict)
        if not verdict.passes_if_approved:
            break
    return verdict


def with_doubt_if_unchecked(spec: GateSpec, verdict: Verdict) -> Verdict:
    """Leave work to a person if no check has seen it. This is for work that gets no review."""
    if verdict.has_commands or spec.settings.no_verify:
        return verdict
    text = "no check and no review has seen this work, so it rests on the agent's word"
    return with_doubt(spec, verdict, "unchecked", text)


def _adding(check: Callable[[Claim], Iterable[CheckResult]]) -> FinalCheck:
    """Make a final check of a function that only yields results."""

    def add(claim: Claim, verdict: Verdict) -> Verdict:
        for result in check(claim):
            claim.runner.events.emit(CheckEnded(result))
            verdict = structs.replace(verdict, checks=(*verdict.checks, result))
            if result.blocks:
                break
        return verdict

    return add


def _nothing_is_held_back(claim: Claim) -> Iterator[CheckResult]:
    if held := claim.spec.uncommitted.held_back:
        report = "\n".join(f"{one_line(path)} {reason}." for path, reason in held.items())
        report += "\nIf a file has to be committed as it is, ask a person to, in <blocked>."
        summary = f"no commit has the changes to {join_names(held)}"
        yield CheckResult("files", _RECORDED, False, summary, head_and_tail(report, 4000))


def _submodules_are_clean(claim: Claim) -> Iterator[CheckResult]:
    if names := join_names(claim.spec.uncommitted.in_submodules):
        summary = f"{names} changed inside another repository, so no commit has it"
        hint = "Undo that. If the goal needs it, say so in <blocked>."
        yield CheckResult("files", _RECORDED, False, summary, hint)


def _no_path_to_the_agents_tree(claim: Claim) -> Iterator[CheckResult]:
    """Through one, a check could pass on a file that no commit has."""
    repo, start = claim.place.repo, claim.spec.baseline.tree
    if claim.place.site.is_mounted or not repo.is_added_by_ralph:
        return
    changes, private = trees.changes(repo, start, claim.trial.tree), bytes(repo.top.parent)
    links = (change for change in changes if change.new and stat.S_ISLNK(change.new.mode))
    sources = (change for change in changes if syntax.is_source(change.path))
    found = (c.path for c in (*links, *sources) if private in trees.content(repo, c.new))
    if names := join_names(found):
        summary = f"{names} has the full path of a work tree that will be removed"
        yield CheckResult("files", _RECORDED, False, summary, "Use a relative path.")


def _services_start(claim: Claim) -> Iterator[CheckResult]:
    """In a new project, one may be missing until now."""
    if claim.trial.current and (death := claim.place.services.unwritten):
        report = claim.place.secrets.redact(death)
        yield CheckResult("files", "the services", False, "one does not start", report)


def _what_a_clone_lacks(claim: Claim) -> Iterator[CheckResult]:
    spec = claim.spec
    if names := join_names(p for p in spec.uncommitted.files if not excludes.is_build_output(p)):
        yield CheckResult("files", "files that the run wrote", True, f"in no commit: {names}")
    changes = trees.changes(claim.place.repo, spec.baseline.tree, claim.trial.tree)
    if names := join_names(c.path for c in changes if c.old and c.new and c.new.is_repository):
        summary = f"at another commit, which a clone must be able to fetch: {names}"
        yield CheckResult("files", "submodules", True, summary)


def _baseline_holds(claim: Claim) -> Iterator[CheckResult]:
    trial = claim.trial
    return check_baseline(trial, claim.files.changes(trial.tree) if trial.current else [])


def _with_doubts(claim: Claim, verdict: Verdict) -> Verdict:
    repo, history = claim.place.repo, claim.runner.history
    verdicts, flaky = (*history.kept, verdict), history.flaky.union(verdict.flaky)
    doubts = find_doubts(Evidence(repo, claim.spec, claim.files, claim.trial, verdicts, flaky))
    verdict = structs.replace(verdict, doubts=doubts)
    return with_findings_of_jobs(repo, claim.spec, verdict, final=True)


def _with_findings(claim: Claim, verdict: Verdict) -> Verdict:
    return check_findings(claim.runner, claim.place, verdict)


# The doubts look at the check tree as the checks have left it, so they come before other commands.
_FINAL_CHECKS: tuple[FinalCheck, ...] = (
    _adding(_nothing_is_held_back),
    _adding(_submodules_are_clean),
    _adding(_no_path_to_the_agents_tree),
    _adding(_services_start),
    _adding(_what_a_clone_lacks),
    _adding(_baseline_holds),
    _with_doubts,
    _with_findings,
    check_holdout,
    with_proof,
)
