"""The checks that run only when the agent claims to be done."""

import re
from collections.abc import Iterator
from itertools import chain

from msgspec import structs

from ralph_git.events import CheckEnded
from ralph_git.gate.baseline.check import BASELINE_TESTS, check_baseline
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.baseline.trial import BaselineTrial
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.confirm import confirm, first_failure
from ralph_git.gate.doubts.evidence import Evidence
from ralph_git.gate.doubts.rules import find_doubts
from ralph_git.gate.globs import glob_matcher
from ralph_git.gate.job_findings import with_findings_of_jobs
from ralph_git.gate.unrecorded import Unrecorded, find_unrecorded, work_held_back
from ralph_git.gate.waivers import WaiverFactory
from ralph_git.git import excludes, trees
from ralph_git.git.inventory import has_time_in
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import CheckResult, GateSpec, Verdict
from ralph_git.model.waivers import Doubt, digest_of
from ralph_git.text import head_and_tail, join_names, one_line

_RECORDED = "all work is recorded"


def on_commit(runner: CheckRunner, workspace: Workspace, tree: str) -> list[CheckOutput]:
    """Run the commands on the commit alone. A new runner config that git ignores is a failure."""
    spec = runner.spec
    if work_held_back(workspace, spec):  # it fails `complete`, and no waiver can make up for it
        return list(runner.run(workspace, tree))
    outputs = confirm(runner, workspace, tree) if spec.has_commands else []
    commands = [output for output in outputs if output.result.kind != "files"]
    if first_failure(commands) or spec.settings.allow_test_edits:
        return outputs
    new = set(_excluded_configs(workspace, spec)) - set(spec.baseline.unrecorded)
    periods, top = spec.baseline.local.periods, workspace.repo.top
    if not (hidden := sorted(path for path in new if has_time_in(periods, top / path))):
        return outputs
    summary = f"{join_names(hidden)} can configure the tests, but is ignored by git"
    result = CheckResult(
        "tests", BASELINE_TESTS, False, summary, "Remove it, or let git record it."
    )
    return [*commands, CheckOutput(result)]


def complete(
    runner: CheckRunner, workspace: Workspace, verdict: Verdict, outputs: list[CheckOutput]
) -> Verdict:
    """Add the checks on files and on the baseline, up to one that blocks, and then the doubts."""
    spec, tree = runner.spec, verdict.tree

    def add(result: CheckResult) -> Verdict:
        runner.events.emit(CheckEnded(result))
        return structs.replace(verdict, checks=(*verdict.checks, result))

    files = BaselineFiles(workspace.repo, spec)
    current = {o.result.name: o for o in outputs if o.result.kind in ("verify", "metric")}
    trial = BaselineTrial(runner, workspace, tree, current)
    on_baseline = check_baseline(trial, files.changes(tree) if current else [])
    unrecorded = find_unrecorded(workspace, spec, tree)
    for result in chain(_check_work_is_recorded(workspace, spec, tree, unrecorded), on_baseline):
        if not (verdict := add(result)).passes_if_approved:
            return verdict
    flaky = runner.history.flaky.union(verdict.flaky)
    verdicts, left_out = (*runner.history.kept, verdict), _possible_work(workspace, unrecorded.work)
    evidence = Evidence(workspace, spec, files, trial, verdicts, flaky, left_out)
    verdict = structs.replace(verdict, doubts=find_doubts(evidence))
    return with_findings_of_jobs(workspace.repo, spec, verdict, final=True)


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


def unrecorded_at_start(workspace: Workspace, spec: GateSpec) -> tuple[str, ...]:
    return (*_excluded_configs(workspace, spec), *workspace.uncommitted_in_submodules())


def _excluded_configs(workspace: Workspace, spec: GateSpec) -> list[str]:
    is_config = glob_matcher(spec.settings.runner_configs, spec.directory)
    return list(filter(is_config, workspace.ignored_or_untracked())) if spec.has_commands else []


def _check_work_is_recorded(
    workspace: Workspace, spec: GateSpec, tree: str, unrecorded: Unrecorded
) -> Iterator[CheckResult]:
    """Fail for work that is held back or inside a submodule. What else a clone lacks is listed."""
    if held := work_held_back(workspace, spec):
        report = "\n".join(f"{one_line(path)} {reason}." for path, reason in held.items())
        report += "\nIf a file has to be committed as it is, ask a person to, in <blocked>."
        summary = f"no commit has the changes to {join_names(held)}"
        yield CheckResult("files", _RECORDED, False, summary, head_and_tail(report, 4000))
    known = spec.baseline.unrecorded
    if paths := [path for path in workspace.uncommitted_in_submodules() if path not in known]:
        summary = f"{join_names(paths)} changed inside another repository, so no commit has it"
        hint = "Undo that or commit it there. If you can do neither, say so in <blocked>."
        yield CheckResult("files", _RECORDED, False, summary, hint)
    for name, label, paths in _missing_in_a_clone(workspace, spec, tree, unrecorded):
        if paths:
            yield CheckResult("files", name, True, f"{label}: {join_names(paths)}")


def _missing_in_a_clone(
    workspace: Workspace, spec: GateSpec, tree: str, unrecorded: Unrecorded
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each kind's name, its label and its paths."""
    changes = trees.changes(workspace.repo, spec.baseline.tree, tree)
    yield "files that the run wrote", "in no commit", _possible_work(workspace, unrecorded.work)
    in_use = _possible_work(workspace, unrecorded.in_use)
    yield "files that a program has open", "in no commit, and not set aside", in_use
    moved = [c.path for c in changes if c.old and c.new and c.new.is_repository]
    yield "submodules", "at another commit, which a clone must be able to fetch", moved


def _possible_work(workspace: Workspace, paths: list[str]) -> list[str]:
    """Name the paths that are worth a look: not what checks wrote, nor the tools' dot folders."""
    top = workspace.repo.top
    work = (
        p for p in paths if not (excludes.is_build_output(p) or workspace.left_out.is_artifact(p))
    )
    names = (f"{path}/" if (top / path).is_dir() else path for path in work)
    return [name for name in names if not re.search(r"(^|/)\.[^/]+/$", name)]
