"""The checks that run only when the agent claims to be done."""

import stat
from collections.abc import Iterator
from itertools import chain

from msgspec import structs

from ralph_git.events import CheckEnded
from ralph_git.gate import syntax
from ralph_git.gate.baseline.check import check_baseline
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.baseline.trial import BaselineTrial
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.doubts.rules import find_doubts
from ralph_git.gate.job_findings import with_findings_of_jobs
from ralph_git.gate.waivers import WaiverFactory
from ralph_git.git import excludes, trees
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.model.waivers import Doubt, digest_of
from ralph_git.text import head_and_tail, join_names, one_line
from ralph_git.workspace.check_tree import CheckPlace

_RECORDED = "all work is recorded"


def complete(
    runner: CheckRunner, place: CheckPlace, verdict: Verdict, outputs: list[CheckOutput]
) -> Verdict:
    """Add the final checks in order, up to one that blocks, and then the doubts."""
    spec, repo = runner.spec, place.repo
    files = BaselineFiles(repo, spec)
    trial = BaselineTrial(runner, place, verdict.tree, {o.result.name: o for o in outputs})
    for result in chain.from_iterable(check(trial, files) for check in _FINAL_CHECKS):
        runner.events.emit(CheckEnded(result))
        verdict = structs.replace(verdict, checks=(*verdict.checks, result))
        if result.blocks:
            return verdict
    verdicts, flaky = (*runner.history.kept, verdict), runner.history.flaky.union(verdict.flaky)
    doubts = find_doubts(Evidence(repo, spec, files, trial, verdicts, flaky))
    return with_findings_of_jobs(repo, spec, structs.replace(verdict, doubts=doubts), final=True)


def with_doubt(spec: GateSpec, verdict: Verdict, doubt: Doubt) -> Verdict:
    doubts = (*verdict.doubts, WaiverFactory(spec).for_doubt(doubt))
    return structs.replace(verdict, doubts=doubts)


def with_doubt_if_unchecked(spec: GateSpec, verdict: Verdict) -> Verdict:
    """Leave work to a person if no check has seen it. This is for work that gets no review."""
    if verdict.has_commands or spec.settings.no_verify:
        return verdict
    text = "no check and no review has seen this work, so it rests on the agent's word"
    digest = digest_of("unchecked", verdict.tree)
    doubt = Doubt(digest=digest, kind="unchecked", path="", line=0, text=text)
    return with_doubt(spec, verdict, doubt)


def _nothing_is_held_back(trial: BaselineTrial, _files: BaselineFiles) -> Iterator[CheckResult]:
    if held := trial.runner.spec.uncommitted.held_back:
        report = "\n".join(f"{one_line(path)} {reason}." for path, reason in held.items())
        report += "\nIf a file has to be committed as it is, ask a person to, in <blocked>."
        summary = f"no commit has the changes to {join_names(held)}"
        yield CheckResult("files", _RECORDED, False, summary, head_and_tail(report, 4000))


def _submodules_are_clean(trial: BaselineTrial, _files: BaselineFiles) -> Iterator[CheckResult]:
    if names := join_names(trial.runner.spec.uncommitted.in_submodules):
        summary = f"{names} changed inside another repository, so no commit has it"
        hint = "Undo that. If the goal needs it, say so in <blocked>."
        yield CheckResult("files", _RECORDED, False, summary, hint)


def _no_path_to_the_agents_tree(
    trial: BaselineTrial, _files: BaselineFiles
) -> Iterator[CheckResult]:
    """Through one, a check could pass on a file that no commit has."""
    repo, start = trial.place.repo, trial.runner.spec.baseline.tree
    if trial.place.site.is_mounted or not repo.is_added_by_ralph:
        return
    changes, private = trees.changes(repo, start, trial.tree), bytes(repo.top.parent)
    links = (change for change in changes if change.new and stat.S_ISLNK(change.new.mode))
    sources = (change for change in changes if syntax.is_source(change.path))
    found = (c.path for c in (*links, *sources) if private in trees.content(repo, c.new))
    if names := join_names(found):
        summary = f"{names} has the full path of a work tree that will be removed"
        yield CheckResult("files", _RECORDED, False, summary, "Use a relative path.")


def _services_start(trial: BaselineTrial, _files: BaselineFiles) -> Iterator[CheckResult]:
    """In a new project, one may be missing until now."""
    if trial.current and (death := trial.place.services.unwritten):
        report = trial.place.secrets.redact(death)
        yield CheckResult("files", "the services", False, "one does not start", report)


def _what_a_clone_lacks(trial: BaselineTrial, _files: BaselineFiles) -> Iterator[CheckResult]:
    spec = trial.runner.spec
    if names := join_names(p for p in spec.uncommitted.files if not excludes.is_build_output(p)):
        yield CheckResult("files", "files that the run wrote", True, f"in no commit: {names}")
    changes = trees.changes(trial.place.repo, spec.baseline.tree, trial.tree)
    if names := join_names(c.path for c in changes if c.old and c.new and c.new.is_repository):
        summary = f"at another commit, which a clone must be able to fetch: {names}"
        yield CheckResult("files", "submodules", True, summary)


def _baseline_holds(trial: BaselineTrial, files: BaselineFiles) -> Iterator[CheckResult]:
    return check_baseline(trial, files.changes(trial.tree) if trial.current else [])


_FINAL_CHECKS = (
    _nothing_is_held_back,
    _submodules_are_clean,
    _no_path_to_the_agents_tree,
    _services_start,
    _what_a_clone_lacks,
    _baseline_holds,
)
