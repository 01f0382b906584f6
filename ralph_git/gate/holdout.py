"""--holdout: the user's own tests, of which nothing but the names of those that fail gets out."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from msgspec import structs

from ralph_git.events import CheckEnded, CheckStarted, EventBus
from ralph_git.gate.baseline.files import CHECKERS
from ralph_git.gate.checks import CheckOutput, CheckRunner, Step, verify
from ralph_git.gate.claim import Claim
from ralph_git.gate.missing_tests import short_name, without_parameters
from ralph_git.gate.rerun import BROKEN, quiet_runner
from ralph_git.gate.runners.results import Outcomes, failed, with_status
from ralph_git.gate.syntax import SourceFile, is_source
from ralph_git.gate.test_code import is_disabled, tests_in
from ralph_git.gate.waivers import with_doubt
from ralph_git.git import trees
from ralph_git.model.cancel import Cancelled
from ralph_git.model.verdict import CheckResult, Verdict
from ralph_git.text import join_names, one_line, plural
from ralph_git.workspace import holdout_files
from ralph_git.workspace.check_tree import CheckTree
from ralph_git.workspace.holdout_files import Files

_NAME = "the holdout tests"
_MAX_NAMED = 30
_MAX_TRIALS = 8


def check_holdout(claim: Claim, verdict: Verdict) -> Verdict:
    spec, events = claim.spec, claim.runner.events
    if not spec.settings.holdout or spec.is_job:
        return verdict
    events.emit(CheckStarted(_NAME))
    if not (files := holdout_files.read(Path(spec.settings.holdout), spec.directory)):
        return with_doubt(spec, verdict, "holdout", "the holdout directory has no files any more")
    names = {path: _test_names(path, data) for path, data in files.items()}
    runner = quiet_runner(claim.runner)._replace(events=EventBus(), sets_up=True)
    with claim.place.sealed_tree() as place:
        outputs = _run_with(files, runner, place, verdict.tree)
        outcomes = {id: test for each in outputs for id, test in each.tests.outcomes.items()}
        failing = list(dict.fromkeys(_failing(claim, outputs, names)))
        if failing:
            not_run = []
        elif outcomes and any(names.values()):
            not_run = _not_run(claim, outcomes, names)
        else:
            run = partial(_run_with, runner=runner, place=place, tree=verdict.tree)
            not_run = _without_effect(claim, files, run)
    if not_run:
        text = f"no check runs the holdout tests in {join_names(not_run, 3)}"
        return with_doubt(spec, verdict, "holdout", text)
    result = _result(failing, sum(map(len, names.values())), outputs)
    events.emit(CheckEnded(result))
    return structs.replace(verdict, checks=(*verdict.checks, result))


def _run_with(files: Files, runner: CheckRunner, place: CheckTree, tree: str) -> list[CheckOutput]:
    """The files are never part of a tree, which would put them into git."""
    try:
        if failure := runner.prepare(place, tree):
            return [failure]
    except Cancelled as cancelled:
        if cancelled.failure.kind != "service":
            raise
        return [CheckOutput(CheckResult("verify", "the services", False))]
    outputs = []
    for command in runner.spec.settings.verify:
        place.undo_edits()
        holdout_files.lay_over(place.top, files)
        outputs.append(runner.run_once(place, Step(verify, command)))
    return outputs


def _failing(claim: Claim, outputs: list[CheckOutput], names: dict[str, set[str]]) -> Iterator[str]:
    """Yield only names that were known beforehand: the agent's code can make up a test's id."""
    declared = set().union(*names.values())
    for output in (output for output in outputs if not output.result.passed):
        command, outcomes = output.result.name, output.tests.outcomes
        current = claim.trial.current.get(command)
        visible = current.tests.outcomes if current else {}
        waived = set(failed(visible))
        for id in (id for id in failed(outcomes) if id not in waived):
            file, name = outcomes[id].file, short_name(id)
            if name in declared:
                yield f"{file}::{name}" if file in names else name
            elif outcomes[id].status == "unloaded":
                yield f"{file if file in names else 'a file of them'} does not load or build"
            elif file in names:
                yield file
            else:
                yield without_parameters(id) if id in visible else f"a test of `{command}`"
        has_run_all = outcomes and declared and not _not_run(claim, outcomes, names)
        may_be_lint = has_run_all or CHECKERS.search(command)  # which the agent could never fix
        if output.result.blocks and not (failed(outcomes) or may_be_lint):
            yield f"`{command}`"


def _not_run(claim: Claim, outcomes: Outcomes, names: dict[str, set[str]]) -> list[str]:
    """List the files of which no test has passed. This goes by name, as few runners tell files."""
    visible = {id for output in claim.trial.current.values() for id in output.tests.outcomes}
    passed = with_status(outcomes, "passed")
    every = set(map(short_name, passed))
    new = {short_name(id) for id in passed if id not in visible}

    def has_run(path: str) -> bool:
        replaces_a_file = trees.find(claim.place.repo, claim.trial.tree, path)
        return not names[path].isdisjoint(every if replaces_a_file else new)

    return [path for path in names if names[path] and not has_run(path)]


def _without_effect(
    claim: Claim, files: Files, run: Callable[[Files], list[CheckOutput]]
) -> list[str]:
    """With no results per test, break the files in turn, and list those that no check misses."""
    paths = sorted(filter(is_source, files)) or sorted(files)
    for first in range(min(len(paths), _MAX_TRIALS)):
        some = paths[first::_MAX_TRIALS]
        if not any(_failing(claim, run(files | dict.fromkeys(some, BROKEN)), {})):
            return some
    return []


def _test_names(path: str, data: bytes) -> set[str]:
    """Leave out the tests that the user has turned off, and those with a name that varies."""
    tests = (test for test in tests_in(SourceFile(path, data)) if not is_disabled(test))
    return {short_name(test.name) for test in tests if not {"$", "%", "#"} & set(test.name)}


def _result(failing: list[str], count: int, outputs: list[CheckOutput]) -> CheckResult:
    seconds = sum(output.result.seconds for output in outputs)
    if not failing:
        summary = plural(count, "test") if count else ""
        return CheckResult("holdout", _NAME, True, summary, seconds=seconds)
    lines = [one_line(name) for name in failing[:_MAX_NAMED]]
    lines.append("You cannot read these tests. Go by the goal to find what is missing or wrong.")
    summary = f"{len(failing)} failing: {join_names(failing, 3)}"
    return CheckResult("holdout", _NAME, False, summary, "\n".join(lines), len(failing), seconds)
