"""Choosing the checks at the start of a run that names none."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from ralph_git.gate import start
from ralph_git.gate.checks import CheckOutput, CheckRunner, Step, verify
from ralph_git.gate.detect import find
from ralph_git.gate.detect.candidates import CheckCandidate, Scope
from ralph_git.gate.detect.files import files_at_home, files_in
from ralph_git.gate.detect.trial import CandidateTrial
from ralph_git.gate.detect.uncovered import parts_without_checks
from ralph_git.gate.new_checks import appeared
from ralph_git.gate.rerun import BROKEN, Rerun
from ralph_git.model.found import FoundChecks
from ralph_git.model.verdict import Baseline
from ralph_git.text import join_names, one_line
from ralph_git.workspace.check_tree import CheckPlace, CheckTree
from ralph_git.workspace.source_files import is_code

_MAX_BROKEN = 2000  # files


class SearchResult(NamedTuple):
    found: FoundChecks
    commands: list[str]  # with those that have appeared in an earlier run
    outputs: list[CheckOutput]  # of those; empty if they have to run again


def search(
    runner: CheckRunner,
    place: CheckPlace,
    tree: str,
    earlier: Baseline | None,
    named: Sequence[str],
) -> SearchResult:
    """Try the project's candidates on a tree, and then those that a session has `named`.

    They are read from an earlier run's baseline, if there is one. What that run chose stays.
    """
    spec = runner.spec
    chosen = earlier.found.commands if earlier and earlier.found else ()
    source = earlier.tree if earlier else tree
    if not (chosen or named or find.may_have_checks(files_at_home(place, source))):
        return _with_appeared(runner, place, tree, source, FoundChecks(), [])
    runner.events.info("trying the checks that the project has...")
    if failure := runner.prepare(place, tree):
        raise start.setup_error(failure.result.result, failure.result.report)

    def run(command: str) -> CheckOutput:
        place.undo_edits()
        output = runner.run_once(place, Step(verify, command))
        return start.without_probes(runner, place, output) or output

    def start_again() -> None:
        runner._replace(sets_up=False).prepare(place, tree)

    scope = Scope(files_in(place, source), spec.directory)
    candidates = find.find_candidates(scope)
    parts = {each.part for each in candidates if each.kind == "tests"}
    trial = CandidateTrial(scope.files, spec.goal, parts, run, start_again)
    for command in chosen:
        trial.keep(scope.as_given(command))
    for candidate in candidates:
        trial.consider(candidate)
    for command in named:
        _consider_named(trial, scope.as_given(command), runner, place, tree)
    found, outputs = trial.finish()
    without_checks = parts_without_checks(scope, found, found.commands)
    found = structs.replace(found, without_checks=tuple(without_checks))
    return _with_appeared(runner, place, tree, source, found, outputs)


def _with_appeared(
    runner: CheckRunner,
    place: CheckPlace,
    tree: str,
    source: str,
    found: FoundChecks,
    outputs: list[CheckOutput],
) -> SearchResult:
    spec = runner.spec._replace(baseline=Baseline(source, found=found))
    own = appeared(spec, place, runner.commands, tree)
    is_complete = place.shown == tree and not (own or spec.settings.metric)
    return SearchResult(found, [*found.commands, *own], outputs if is_complete else [])


def guess(place: CheckPlace, tree: str, directory: str) -> tuple[str, ...]:
    place.show(tree)
    return find.first_guess(Scope(files_in(place, tree), directory))


def describe(found: FoundChecks) -> Iterator[str]:
    """Yield a line for each reason why candidates were left out, and one for unchecked parts."""
    for reason in dict.fromkeys(each.reason for each in found.left_out):
        names = (f"`{one_line(x.name, 70)}`" for x in found.left_out if x.reason == reason)
        yield f"left out, since it {reason}: {join_names(names, 6)}"
    if parts := join_names(part.label for part in found.without_checks):
        yield f"no check covers {parts}"


def _consider_named(
    trial: CandidateTrial,
    candidate: CheckCandidate,
    runner: CheckRunner,
    place: CheckPlace,
    tree: str,
) -> None:
    """A session's word is not taken: its command must notice that the code is broken."""
    command = candidate.name
    if not candidate.refusal and isinstance(place, CheckTree):
        checks = Rerun(runner, place, tree, [trial.output_of(command)]).only(command)
        code = list(filter(is_code, trial.files.paths))[:_MAX_BROKEN]
        if not checks.with_files(dict.fromkeys(code, BROKEN)).notices_broken_source(command):
            candidate = candidate._replace(refusal="gives the same result with the code broken")
        trial.start_again()
    trial.consider(candidate)
