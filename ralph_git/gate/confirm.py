"""Running the checks on exactly what a commit holds, which is what confirms that a run is done."""

import os
from itertools import count

from msgspec import structs

from ralph_git.gate import stored_results
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.fresh import check_in_fresh_work_tree
from ralph_git.gate.policy import FLAKY_TRIES, MAX_NAMED
from ralph_git.gate.runners.results import failed
from ralph_git.gate.unrecorded import (
    Unrecorded,
    content_digest,
    files_besides_output,
    find_unrecorded,
    name_files,
    with_files_of_checks,
)
from ralph_git.gate.waivers import WaiverFactory, with_waivers
from ralph_git.git import disk
from ralph_git.git.set_aside import put_back, without_files
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import CheckResult, GateSpec
from ralph_git.text import is_listed, join_names

_ATTEMPTS = 3  # to get a run of the checks during which nobody else writes a file
_RECORDED = "the checks pass on the commit"


def confirm(runner: CheckRunner, workspace: Workspace, tree: str) -> list[CheckOutput]:
    """Run the checks without the run's unrecorded files.

    If they pass only with those, the last output is a failure with a waiver for each file.
    """
    outputs, absent = _check_with_retries(runner, workspace, tree)
    failure, started = first_failure(outputs), disk.now()
    if not (failure and absent) or failure.kind == "files":
        return outputs
    in_place = list(runner.without_retry().run(workspace, tree))
    if first_failure(in_place):
        return in_place
    local = with_files_of_checks(workspace, runner.spec.baseline.local, started)
    if local != runner.spec.baseline.local:
        return confirm(runner.with_local_files(local), workspace, tree)
    names = name_files(workspace, absent, built_since=started)
    if not first_failure(again := _check_commit(runner.without_retry(), workspace, tree)[0]):
        return _as_flaky(again, outputs)
    return [*in_place, _needs(runner.spec, workspace, names, failure)]


def first_failure(outputs: list[CheckOutput]) -> CheckResult | None:
    return next((output.result for output in outputs if output.result.blocks), None)


def _check_with_retries(
    runner: CheckRunner, workspace: Workspace, tree: str
) -> tuple[list[CheckOutput], list[str]]:
    """Retry from the beginning, so that a check does not pass on what its first attempt wrote."""
    retried: dict[str, CheckOutput] = {}
    for attempt in count(1):
        outputs, absent = _check_commit(runner.retrying(retried), workspace, tree)
        failures = {
            output.result.name: output
            for output in outputs
            if (output.result.name not in retried and runner.should_retry(output))
            or (attempt < FLAKY_TRIES and _may_be_flaky(runner, workspace, output))
        }
        if not failures:
            break
        retried = failures | retried
    return outputs, absent


def _may_be_flaky(runner: CheckRunner, workspace: Workspace, output: CheckOutput) -> bool:
    """Return whether a test fails that is known to be flaky, and all others failed at the start."""
    failing, flaky = set(failed(output.tests.outcomes)), runner.history.flaky
    if not (output.has_failed and failing & flaky):
        return False
    at_start = runner.spec.baseline.tests.get(output.result.name)
    return failing <= flaky.union(failed(stored_results.load(workspace.repo, at_start)))


def _check_commit(
    runner: CheckRunner, workspace: Workspace, tree: str
) -> tuple[list[CheckOutput], list[str]]:
    """Return the outputs, and the run's paths that the checks did not see."""
    unrecorded = find_unrecorded(workspace, runner.spec, tree)
    ignored = workspace.left_out.ignored_at_start
    may_be_by_setup = unrecorded.dependencies or any(is_listed(p, ignored) for p in unrecorded.work)
    if runner.spec.settings.setup and may_be_by_setup:
        outputs = check_in_fresh_work_tree(runner, workspace, tree)
        return outputs, [*unrecorded.work, *unrecorded.dependencies]
    return _check_in_place(runner, workspace, tree, unrecorded)


def _check_in_place(
    runner: CheckRunner, workspace: Workspace, tree: str, unrecorded: Unrecorded
) -> tuple[list[CheckOutput], list[str]]:
    """Run the checks, and again after a pass during which a file changed or appeared.

    That may have been a person. A file that changes every time is written by the checks.
    """
    changed_before: set[str] = set()
    for attempts_left in reversed(range(_ATTEMPTS)):
        files, started = files_besides_output(workspace, unrecorded), disk.now()
        outputs, changed = _check_once(runner, workspace, tree, unrecorded)
        if first_failure(outputs):
            break
        local = with_files_of_checks(workspace, runner.spec.baseline.local, started)
        runner = runner.with_local_files(local)
        unrecorded = find_unrecorded(workspace, runner.spec, tree)
        if changed <= changed_before and files_besides_output(workspace, unrecorded) <= files:
            break
        if not attempts_left and (names := join_names(sorted(changed - changed_before))):
            summary = f"{names} changed while they ran"
            outputs.append(CheckOutput(CheckResult("files", _RECORDED, False, summary)))
        changed_before |= changed
    return outputs, unrecorded.work


def _check_once(
    runner: CheckRunner, workspace: Workspace, tree: str, unrecorded: Unrecorded
) -> tuple[list[CheckOutput], set[str]]:
    """Return the outputs, and the tracked files that were written meanwhile."""
    repo, owner = workspace.repo, workspace.owner
    try:
        with without_files(repo, owner, unrecorded.paths, unrecorded.committed, workspace.warn):
            before = _change_times(workspace)
            runner.undo_edits(workspace, tree)  # any since the snapshot
            outputs = list(runner.run(workspace, tree))
            changed = {path for path, _ in before.items() ^ _change_times(workspace).items()}
            put_back(repo, workspace.warn, build="old" if first_failure(outputs) else "new")
            return outputs, changed
    finally:
        workspace.left_out.add_artifacts(unrecorded.artifacts)  # whichever version came back


def _change_times(workspace: Workspace) -> dict[str, int]:
    """Return each tracked file's ctime, which shows even an edit that was undone again."""
    times, top = {}, f"{workspace.repo.top}/"
    for path in workspace.index.listing().paths:
        try:  # `suppress` would take as long as the system call
            status = os.lstat(top + path)
        except OSError:
            continue
        times[path] = 0 if disk.is_directory(status) else status.st_ctime_ns
    return times


def _as_flaky(passes: list[CheckOutput], failures: list[CheckOutput]) -> list[CheckOutput]:
    """Name what failed at first, and then passed on the same files."""
    first = {o.result.name: failed(o.tests.outcomes) for o in failures if o.result.blocks}

    def named(result: CheckResult) -> CheckResult:
        return structs.replace(result, flaky=tuple(first[result.name] or [result.name])[:MAX_NAMED])

    return [o._replace(result=named(o.result)) if o.result.name in first else o for o in passes]


def _needs(
    spec: GateSpec, workspace: Workspace, names: list[str], failure: CheckResult
) -> CheckOutput:
    """Return the failure that names what the checks need."""
    summary = f"`{failure.name}` fails without {join_names(names)}, which no commit has"
    report = (
        "The run is done only if the checks pass on the committed files. Make what they need "
        "committable (not ignored, not a secret, not in a cache), or have the checks or a "
        "manifest produce it.\n\n"
        f"Without those files ({failure.result}):\n{failure.report}"
    )
    evidence = (
        f"no commit has this, and without such files `{failure.name}` fails ({failure.result})"
    )
    factory, top = WaiverFactory(spec), workspace.repo.top
    waivers = (factory.for_unrecorded(n, content_digest(top, n), evidence) for n in names)
    result = CheckResult("files", _RECORDED, False, summary, report.strip())
    return CheckOutput(with_waivers(result, waivers) if names else result)
