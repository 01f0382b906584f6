"""The two checks on the baseline: its tests pass, and those that ran at the start still run."""

from collections.abc import Iterator

from msgspec import structs

from ralph_git.gate.baseline.causes import Cause, CauseSearch, Effect, Effects
from ralph_git.gate.baseline.files import BaselineChange
from ralph_git.gate.baseline.trial import BaselineTrial
from ralph_git.gate.output import failure_report
from ralph_git.gate.policy import MAX_NAMED
from ralph_git.gate.runners.results import with_status
from ralph_git.gate.waivers import WaiverFactory, with_waivers
from ralph_git.model.verdict import CheckResult
from ralph_git.model.waivers import Waiver
from ralph_git.text import join_names, plural

BASELINE_TESTS = "the baseline tests"
_STILL_RUN = "each test that ran at the start still runs"


def check_baseline(trial: BaselineTrial, changes: list[BaselineChange]) -> Iterator[CheckResult]:
    waivers: tuple[Waiver, ...] = ()
    if changes:
        check = _baseline_tests_pass if trial.place.shows_any_tree else _waived_unseen
        yield (result := check(trial, changes))
        waivers = result.waivers
    if any(map(trial.at_start, trial.current)):
        yield _tests_still_run(trial, changes, waivers)


def _waived_unseen(trial: BaselineTrial, changes: list[BaselineChange]) -> CheckResult:
    """In the person's checkout no change is undone to see what it does, so each needs a waiver."""
    edited = _edited(changes)
    evidence = "the checks ran in the checkout, so they were not tried without this change"
    factory = WaiverFactory(trial.runner.spec)
    waivers = (factory.for_file(change, evidence, {}) for change in edited)
    summary = f"{join_names(change.path for change in edited)} changed" if edited else ""
    return with_waivers(CheckResult("tests", BASELINE_TESTS, False, summary), waivers)


def _baseline_tests_pass(trial: BaselineTrial, changes: list[BaselineChange]) -> CheckResult:
    trial.run(changes)
    flaky = tuple(sorted(trial.flaky))[:MAX_NAMED]
    result = CheckResult("tests", BASELINE_TESTS, True, seconds=trial.seconds, flaky=flaky)
    if not trial.causes:
        return structs.replace(result, result=_what_was_undone(trial, changes))
    waivers = [w for each in trial.causes for w in _waivers(trial, each, _failure(trial, each))]
    first, paths = trial.causes[0], join_names((waiver.subject for waiver in waivers), 3)
    check = _result_of(trial, first)
    effect = f"fails ({check.result})" if check.result else "does not run all of them"
    summary = f"{paths} changed; without that, `{check.name}` {effect}"
    report = check.report or failure_report("", [each.test for each in first.effects])
    return with_waivers(structs.replace(result, result=summary, report=report), waivers)


def _what_was_undone(trial: BaselineTrial, changes: list[BaselineChange]) -> str:
    """The report asks a person to read what has "changed", so that leaves out mere additions."""
    edited = [each.path for each in _edited(changes) if not each.only_adds_tests(trial.place.repo)]
    if edited:
        return f"{join_names(edited)} changed"
    return f"without the additions to {plural(len(changes), 'file')}"


def _result_of(trial: BaselineTrial, cause: Cause) -> CheckResult:
    command = next(iter(cause.effects)).command
    return next(o.result for o in trial.without(cause.changes) if o.result.name == command)


def _failure(trial: BaselineTrial, cause: Cause) -> str:
    tests = {effect.test for effect in cause.effects} - {""}
    if not tests:
        result = _result_of(trial, cause)
        return f"`{result.name}` fails ({result.result})"
    outputs = trial.without(cause.changes)
    if tests <= {id for each in outputs for id in with_status(each.tests.outcomes, "unloaded")}:
        return "baseline tests fail to load"
    return f"{plural(len(tests), 'baseline test')} {'do' if len(tests) > 1 else 'does'} not pass"


def _waivers(trial: BaselineTrial, cause: Cause, effect: str) -> Iterator[Waiver]:
    """Make one waiver for each file. An added test gets none for going with another change."""
    factory, asked = WaiverFactory(trial.runner.spec), _edited(cause.changes) or cause.changes
    undone = "this change"
    if len(asked) > 1:
        undone = f"this and {plural(len(asked) - 1, 'other change')}, undone together"
    if added := len(cause.changes) - len(asked):
        undone += f" and {plural(added, 'added file')}"
    effects = cause.effects_by_change()
    for change in asked:
        tests = {each.test: cause.effects[each] for each in effects[change][:200] if each.test}
        yield factory.for_file(change, f"without {undone}, {effect}", tests, asked[0])


def _tests_still_run(
    trial: BaselineTrial, changes: list[BaselineChange], earlier: tuple[Waiver, ...]
) -> CheckResult:
    lost, waivers, expected = list[str](), list[Waiver](), 0
    explained = trial.explained
    for command, output in trial.current.items():
        ids = trial.missing(command, output.tests.outcomes).lost
        expected += len(with_status(trial.at_start(command), "passed", "failed"))
        lost += ids
        waivers += _for_lost(trial, command, [id for id in ids if id not in explained], changes)
        waivers += earlier if explained.intersection(ids) else ()
    if not lost:
        return CheckResult("tests", _STILL_RUN, True, f"all {expected} do" if expected else "")
    summary = f"no longer run: {join_names(lost, 3)}"
    failure = CheckResult("tests", _STILL_RUN, False, summary, failure_report("", lost))
    known = {waiver.digest: waiver for waiver in earlier}
    return with_waivers(failure, (known.get(waiver.digest, waiver) for waiver in waivers))


def _for_lost(
    trial: BaselineTrial, command: str, lost: list[str], changes: list[BaselineChange]
) -> Iterator[Waiver]:
    """Name the changes without which these tests run again, and else the tests."""
    start, pending = trial.at_start(command), trial.proven.intersection(lost)

    def undo(some: list[BaselineChange]) -> Effects:
        output = next(each for each in trial.without(some) if each.result.name == command)
        passed = with_status(output.tests.outcomes, "passed")
        return {Effect(command, id): "" for id in passed if id in pending}

    causes = []
    if pending:
        search = CauseSearch(undo, trial.may_go_on, trial.printed_without)
        causes = search.causes_among(_edited(changes)) or search.causes_among(changes)
    for cause in causes:
        count = len(cause.effects)
        effect = f"{plural(count, 'more baseline test')} {'run' if count > 1 else 'runs'}"
        yield from _waivers(trial, cause, effect)
    back = {effect.test for cause in causes for effect in cause.effects}
    others = [id for id in lost if id not in back]
    yield from WaiverFactory(trial.runner.spec).for_missing(others, start)


def _edited(changes: list[BaselineChange]) -> list[BaselineChange]:
    return [change for change in changes if not change.is_added_test]
