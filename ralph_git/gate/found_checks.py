"""The checks of a run that names none: those of the start, and those that appear with its work."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ralph_git.gate import start
from ralph_git.gate.checks import CheckOutput, CheckRunner, Step, verify
from ralph_git.gate.detect import conventions, find
from ralph_git.gate.detect.candidates import CheckCandidate, Scope
from ralph_git.gate.detect.files import ProjectFiles, is_within
from ralph_git.gate.detect.trial import CandidateTrial
from ralph_git.gate.rerun import BROKEN, Rerun
from ralph_git.git import trees
from ralph_git.model.found import FoundChecks, Part
from ralph_git.model.verdict import Baseline, GateSpec
from ralph_git.text import join_names, one_line
from ralph_git.workspace.check_tree import CheckPlace, CheckTree
from ralph_git.workspace.commands import CommandRunner
from ralph_git.workspace.source_files import has_code, is_code

_TEST_LIKE = re.compile(r"(?i)test|spec|check")
_MAX_BROKEN = 2000  # files


class SearchResult(NamedTuple):
    found: FoundChecks
    commands: list[str]  # with those that have appeared in an earlier run
    outputs: list[tuple[CheckOutput, bool]]  # as `first_outputs` gives them; empty if they must run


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
    spec, plain = runner.spec, set[str]()
    chosen = earlier.found.commands if earlier and earlier.found else ()
    source = earlier.tree if earlier else tree
    if not (chosen or named or find.may_have_checks(_files(place, source))):
        return _with_appeared(runner, place, tree, source, SearchResult(FoundChecks(), [], []))
    runner.events.info("trying the checks that the project has...")
    if failure := runner.prepare(place, tree):
        raise start.setup_error(failure.result.result, failure.result.report)

    def run(command: str) -> CheckOutput:
        place.undo_edits()
        output = runner.run_once(place, Step(verify, command))
        if other := start.without_probes(runner, place, output):
            plain.add(command)
        return other or output

    def start_again() -> None:
        runner._replace(sets_up=False).prepare(place, tree)

    scope = Scope(_files(place, source, is_installed=True), spec.directory)
    candidates = find.find_candidates(scope)
    parts = {each.part for each in candidates if each.kind == "tests"}
    trial = CandidateTrial(scope.files, spec.goal, parts, run, start_again)
    for command in chosen:
        trial.keep(_as_given(scope, command))
    for candidate in candidates:
        trial.consider(candidate)
    for command in named:
        _consider_named(trial, _as_given(scope, command), runner, place, tree)
    found, outputs = trial.finish()
    firsts = [
        (output, output.result.name in plain) for output in outputs if not spec.settings.metric
    ]
    return _with_appeared(
        runner, place, tree, source, SearchResult(found, [*found.commands], firsts)
    )


def _with_appeared(
    runner: CheckRunner, place: CheckPlace, tree: str, source: str, result: SearchResult
) -> SearchResult:
    spec = runner.spec._replace(baseline=Baseline(source, found=result.found))
    own = appeared(spec, place, runner.commands, tree)
    is_shown = place.shown == tree and not own
    return SearchResult(result.found, [*result.commands, *own], result.outputs if is_shown else [])


def appeared(spec: GateSpec, place: CheckPlace, commands: CommandRunner, tree: str) -> list[str]:
    """List the checks of the parts that had no tests at the start. They follow the run's files."""
    found = spec.baseline.found
    if not found:
        return []
    before = [command for command in spec.settings.verify if command not in found.commands]
    changed = trees.changed_paths(place.repo, spec.baseline.tree, tree)
    stray = (path for path in changed if not any(part.has(path) for part in found.parts))
    if not (find.has_manifest(changed) or has_code(filter(_TEST_LIKE.search, stray))):
        return before
    if not any(_of_new_parts(Scope(_files(place, tree), spec.directory), spec, changed)):
        return before
    place.show(tree)
    place.set_up(commands)
    scope = Scope(_files(place, tree, is_installed=True), spec.directory)
    now = find.without_trial(_of_new_parts(scope, spec, changed))
    return [command for command in now if command not in found.commands] or before


def guess(place: CheckPlace, tree: str, directory: str) -> tuple[str, ...]:
    place.show(tree)
    return find.first_guess(Scope(_files(place, tree, is_installed=True), directory))


def describe(found: FoundChecks) -> Iterator[str]:
    """Yield a line for each reason why candidates were left out."""
    for reason in dict.fromkeys(each.reason for each in found.left_out):
        names = (f"`{one_line(x.name, 70)}`" for x in found.left_out if x.reason == reason)
        yield f"left out, since it {reason}: {join_names(names, 6)}"


def _of_new_parts(scope: Scope, spec: GateSpec, changed: list[str]) -> Iterator[CheckCandidate]:
    """A linter joins only where all code is the run's own, since it may object to older code."""
    found, repo = spec.baseline.found, scope.files.repo
    assert found
    old_paths = trees.paths(repo, spec.baseline.tree)
    # A workspace's own script may well run the tests of a new member.
    settled = set(found.parts).union(*(_as_given(scope, each).covers for each in found.commands))
    for candidate in conventions.candidates(scope, spec.directory):
        folder = candidate.part.folder
        own = [path for path in changed if is_within(path, folder)]
        if candidate.part in settled:
            continue
        if set(candidate.ways) & set(spec.settings.verify):
            yield candidate
        elif not own:
            continue
        elif candidate.kind == "tests":
            had_none = any(each.name == candidate.name for each in found.left_out)
            passes_with_none = any("--test" in each for each in candidate.does)
            if any(map(_TEST_LIKE.search, own)) or not (had_none or passes_with_none):
                yield candidate
        elif not has_code(path for path in old_paths if is_within(path, folder)):
            yield candidate


def _as_given(scope: Scope, command: str) -> CheckCandidate:
    other = CheckCandidate(command, (), "tests", Part(scope.directory, ""))
    found = scope.candidate(command, scope.directory, "tests") or other
    return found._replace(name=command, ways=(command,), pieces=())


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


def _files(place: CheckPlace, tree: str, is_installed: bool = False) -> ProjectFiles:
    """Until its dependencies are needed, the check tree is not even made."""
    if is_installed:
        return ProjectFiles(place.repo, tree, place.top, place.shell.environment)
    return ProjectFiles(place.repo, tree, place.site.checkout.top, place.site.shell.environment)
