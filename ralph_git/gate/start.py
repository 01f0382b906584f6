"""Running the checks before any work, to learn what later results are compared with."""

from collections.abc import Iterable, Iterator

from ralph_git.errors import RalphError
from ralph_git.gate import stored_results
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.checks import CheckOutput, CheckRunner, verify
from ralph_git.gate.early_stop import early_stop
from ralph_git.gate.globs import glob_matcher
from ralph_git.gate.patterns import Patterns
from ralph_git.gate.runners.results import failed, with_status
from ralph_git.git import trees
from ralph_git.git.workspace import Workspace
from ralph_git.model.verdict import Baseline, GateSpec, Verdict
from ralph_git.text import join_names


def first_outputs(
    runner: CheckRunner, workspace: Workspace, tree: str
) -> Iterator[tuple[CheckOutput, bool]]:
    """Yield each check's output, and whether it has to run without the probes."""
    for output in runner.run(workspace, tree):
        plain = _without_probes(runner, workspace, tree, output)
        yield (plain, True) if plain else (output, False)


def refuse_missing_program(workspace: Workspace, output: CheckOutput) -> None:
    if name := output.missing_program:
        is_fresh = workspace.repo.is_added_by_ralph
        fresh = "A fresh work tree has no ignored files: --setup CMD installs what it needs. "
        raise RalphError(
            f"the check `{output.result.name}` cannot run: {name} is missing or not executable.",
            (fresh if is_fresh else "Install it, or correct the command. ")
            + f"If the agent is to write it, begin the check with: test -e {name} &&",
        )


def warn_of_likely_mistakes(runner: CheckRunner, workspace: Workspace, verdict: Verdict) -> None:
    _announce_missing_results(runner, workspace, verdict)
    _warn_of_early_stops(workspace, runner.spec, verdict)
    _warn_of_unused_patterns(workspace, runner.spec, verdict)


def _announce_missing_results(runner: CheckRunner, workspace: Workspace, verdict: Verdict) -> None:
    junit = runner.spec.settings.junit
    if junit and not (workspace.shell.directory / junit).exists():
        workspace.warn(f"--junit: the checks wrote no {junit}")
    plain = (check for check in verdict.checks if check.kind == "verify" and not check.tests)
    if names := join_names(f"`{check.name}`" for check in plain):
        runner.events.info(f"no per-test results from {names}: the exit status alone decides")


def _warn_of_early_stops(workspace: Workspace, spec: GateSpec, verdict: Verdict) -> None:
    files = BaselineFiles(workspace.repo, spec._replace(baseline=Baseline(verdict.tree)))
    for text in filter(None, (early_stop(files, check) for check in verdict.checks)):
        workspace.warn(text)


def _warn_of_unused_patterns(workspace: Workspace, spec: GateSpec, verdict: Verdict) -> None:
    """Warn of an allowance that matches nothing, which is most often a typing mistake."""
    if patterns := spec.settings.allow_failing:
        _warn_of_unknown_tests(workspace, patterns, verdict)
    globs = spec.settings.allow_test_edits_in
    paths = trees.paths(workspace.repo, verdict.tree) if globs else []
    for glob in globs:
        if not any(map(glob_matcher((glob,), spec.directory), paths)):
            workspace.warn(f"--allow-test-edits-in {glob} matches no file")


def _warn_of_unknown_tests(workspace: Workspace, patterns: Iterable[str], verdict: Verdict) -> None:
    tests = stored_results.of_verdict(workspace.repo, verdict)
    if not (failing := failed(tests)):
        return
    names = [name for id in (*failing, *tests) for name in (id, tests[id].file)]
    for pattern in patterns:
        if not Patterns([pattern]).best_match(names):
            fix = f"These fail: {join_names(failing, 3)}"
            workspace.warn(f"--allow-failing {pattern} matches no test. {fix}")


def _without_probes(
    runner: CheckRunner, workspace: Workspace, tree: str, failure: CheckOutput
) -> CheckOutput | None:
    """Return the check's output without the probes, if it passes only then."""
    command = failure.result.name
    if not failure.may_have_noticed_probes or with_status(failure.tests.outcomes, "failed"):
        return None
    plain = runner.with_baseline(without_probes=(command,)).run_once(
        verify, workspace, tree, command
    )
    if not plain.result.passed or runner.run_once(verify, workspace, tree, command).result.passed:
        return None
    runner.events.info(f"`{command}` fails if asked for each test's result, so it is not asked")
    return plain
