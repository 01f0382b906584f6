"""Running the checks before any work, to learn what later results are compared with."""

import re
from collections.abc import Iterable, Iterator

from ralph_git.errors import RalphError
from ralph_git.gate import stored_results
from ralph_git.gate.baseline.files import CHECKERS, BaselineFiles
from ralph_git.gate.checks import CheckOutput, CheckRunner, Step, verify
from ralph_git.gate.early_stop import early_stop
from ralph_git.gate.patterns import Patterns
from ralph_git.gate.runners.results import failed, with_status
from ralph_git.git import trees
from ralph_git.globs import glob_matcher
from ralph_git.model.verdict import Baseline, GateSpec, Verdict
from ralph_git.text import head_and_tail, join_names
from ralph_git.workspace.check_tree import CheckPlace


def first_outputs(runner: CheckRunner, place: CheckPlace, tree: str) -> Iterator[CheckOutput]:
    for output in runner.run(place, tree):
        yield without_probes(runner, place, output) or output


def refuse_if_it_cannot_run(place: CheckPlace, output: CheckOutput) -> None:
    result, settings = output.result, place.site.settings
    if result.name == settings.setup and result.name not in settings.verify:
        raise setup_error(result.result, result.report)
    if name := output.missing_program:
        fix = "Install it, or correct the command. "
        if not place.site.lends_all:
            fix = (
                "A clean slate has none of your ignored files: --setup CMD installs what it needs. "
            )
        raise RalphError(
            f"the check `{result.name}` cannot run: {name} is missing or not executable.",
            f"{fix}If the agent is to write it, begin the check with: test -e {name} &&",
        )


def setup_error(error: str, output: str) -> RalphError:
    is_by_npm = "ead-only file system" in output and re.search(r"\bp?npm\b|yarn", output)
    hint = "\nIf an install script writes git's files, add --ignore-scripts." if is_by_npm else ""
    return RalphError(f"--setup failed ({error}):", head_and_tail(output, 2000) + hint)


def warn_of_likely_mistakes(runner: CheckRunner, place: CheckPlace, verdict: Verdict) -> None:
    _announce_missing_results(runner, place, verdict)
    _warn_of_early_stops(place, runner.spec, verdict)
    _warn_of_unused_patterns(place, runner.spec, verdict)


def _announce_missing_results(runner: CheckRunner, place: CheckPlace, verdict: Verdict) -> None:
    junit = runner.spec.settings.junit
    if junit and not (place.directory / junit).exists():
        place.warn(f"--junit: the checks wrote no {junit}")
    plain = (check for check in verdict.checks if check.kind == "verify" and not check.tests)
    plain = (check for check in plain if not _runs_no_tests(check.name))
    if names := join_names(f"`{check.name}`" for check in plain):
        runner.events.info(f"no per-test results from {names}: the exit status alone decides")


def _runs_no_tests(command: str) -> bool:
    is_other = CHECKERS.search(command) or re.search(r"\b(build|doc|make$)\b", command)
    return bool(is_other) and not re.search(r"\w*test\b(?!s|/)|spec", command)


def _warn_of_early_stops(place: CheckPlace, spec: GateSpec, verdict: Verdict) -> None:
    files = BaselineFiles(place.repo, spec._replace(baseline=Baseline(verdict.tree)))
    for text in filter(None, (early_stop(files, check) for check in verdict.checks)):
        place.warn(text)


def _warn_of_unused_patterns(place: CheckPlace, spec: GateSpec, verdict: Verdict) -> None:
    """Warn of an allowance that matches nothing, which is most often a typing mistake."""
    if patterns := spec.settings.allow_failing:
        _warn_of_unknown_tests(place, patterns, verdict)
    globs = spec.settings.allow_test_edits_in
    paths = trees.paths(place.repo, verdict.tree) if globs else []
    for glob in globs:
        if not any(map(glob_matcher((glob,), spec.directory), paths)):
            place.warn(f"--allow-test-edits-in {glob} matches no file")


def _warn_of_unknown_tests(place: CheckPlace, patterns: Iterable[str], verdict: Verdict) -> None:
    tests = stored_results.of_verdict(place.repo, verdict)
    if not (failing := failed(tests)):
        return
    names = [name for id in (*failing, *tests) for name in (id, tests[id].file)]
    for pattern in patterns:
        if not Patterns([pattern]).best_match(names):
            fix = f"These fail: {join_names(failing, 3)}"
            place.warn(f"--allow-failing {pattern} matches no test. {fix}")


def without_probes(
    runner: CheckRunner, place: CheckPlace, failure: CheckOutput
) -> CheckOutput | None:
    """Return the check's output without the probes, if it passes only then."""
    command = failure.result.name
    if not failure.may_have_noticed_probes or with_status(failure.tests.outcomes, "failed"):
        return None
    step = Step(verify, command)
    plain = runner.with_baseline(without_probes=(command,)).run_once(place, step)
    if not plain.result.passed or runner.run_once(place, step).result.passed:
        return None
    runner.events.info(f"`{command}` fails if asked for each test's result, so it is not asked")
    return plain._replace(lacks_probes=True)
