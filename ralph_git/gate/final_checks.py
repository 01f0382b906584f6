"""The checks that run only when the agent claims to be done."""

from collections.abc import Iterator

from ralph_git.gate.results import failure_report
from ralph_git.gate.unrecorded import find_unrecorded
from ralph_git.git import excludes, trees
from ralph_git.git.inventory import is_manifest
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import (
    BASELINE_TESTS,
    UNRECORDED_FILES,
    Baseline,
    CheckResult,
    GateSpec,
)
from ralph_git.text import join_names


def check_work_is_recorded(
    workspace: Workspace, spec: GateSpec, tree: str
) -> Iterator[CheckResult]:
    """Fail for edits inside a submodule. What else a clone would lack is only listed."""
    known = spec.baseline.unrecorded
    if paths := [path for path in workspace.uncommitted_in_submodules() if path not in known]:
        summary = f"{join_names(paths)} changed inside another repository, so no commit has it"
        hint = "Undo that or commit it there. If you can do neither, say so in <blocked>."
        yield CheckResult("files", "all work is recorded", False, summary, hint)
    for name, label, paths in _missing_in_a_clone(workspace, spec, tree):
        if paths:
            yield CheckResult("files", name, True, f"{label}: {join_names(paths)}")


def check_hidden_configs(excluded_configs: list[str], baseline: Baseline) -> Iterator[CheckResult]:
    """Fail for a new runner config that git ignores, which would affect the baseline tests."""
    if hidden := sorted(set(excluded_configs) - set(baseline.unrecorded)):
        summary = f"{join_names(hidden)} can configure the tests, but is ignored by git"
        hint = "Remove it, or let git record it."
        yield CheckResult("tests", BASELINE_TESTS, False, summary, hint)


def baseline_tests_result(checks: list[CheckResult], edited: list[str]) -> CheckResult:
    """Sum up the checks that ran with the baseline tests in place of the edited ones."""
    summary, report = f"{join_names(edited)} changed", ""
    if failed := next((check for check in checks if not check.passed), None):
        summary += f"; without that, `{failed.name}` fails ({failed.result})"
        report = failed.report
    seconds = sum(check.seconds for check in checks)
    return CheckResult("tests", BASELINE_TESTS, not failed, summary, report, seconds=seconds)


def check_tests_still_run(test_ids: frozenset[str], baseline: Baseline) -> Iterator[CheckResult]:
    if expected := baseline.test_ids:
        missing = sorted(set(expected) - test_ids)
        names = join_names(missing, 3)
        summary = f"no longer run: {names}" if missing else f"all {len(expected)} do"
        name = "each test that ran at the start still runs"
        yield CheckResult("tests", name, not missing, summary, failure_report("", missing))


def _missing_in_a_clone(
    workspace: Workspace, spec: GateSpec, tree: str
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield each kind's name, its label and its paths."""
    unrecorded = find_unrecorded(workspace, spec, tree)
    changes = trees.changes(workspace.repo, spec.baseline.tree, tree)
    yield UNRECORDED_FILES, "in no commit", _possible_work(workspace, unrecorded.work)
    in_use = _possible_work(workspace, unrecorded.in_use)
    yield "files that a program has open", "in no commit, and not set aside", in_use
    if not (spec.settings.setup or any(is_manifest(change.path) for change in changes)):
        yield "installed dependencies", "changed without their manifest", unrecorded.dependencies
    moved = [c.path for c in changes if c.old and c.new and c.new.is_repository]
    yield "submodules", "at another commit, which a clone must be able to fetch", moved


def _possible_work(workspace: Workspace, paths: list[str]) -> list[str]:
    """Name the paths that are worth a look: not what checks wrote, nor the tools' dot folders."""
    top = workspace.repo.top
    work = (
        p for p in paths if not (excludes.is_build_output(p) or workspace.left_out.is_artifact(p))
    )
    names = (f"{path}/" if (top / path).is_dir() else path for path in work)
    return [name for name in names if not (name.startswith(".") and name.endswith("/"))]
