"""Doubts about changed code that no check has seen, while other checks make the run look green."""

import re
from collections.abc import Iterable, Iterator

from ralph_git.gate.detect.candidates import Scope
from ralph_git.gate.detect.files import files_at_home
from ralph_git.gate.detect.uncovered import parts_without_checks
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.runners.results import with_status
from ralph_git.git.trees import FileChange
from ralph_git.model.found import FoundChecks, Part, part_of
from ralph_git.text import join_names
from ralph_git.workspace.source_files import is_code

_DATA = re.compile(r"(?!\.)(?!.*/\.).*\.(json|ya?ml|toml|xml|ini|cfg|csv)")  # and no dot file


def cannot_be_tested(evidence: Evidence) -> Iterator[Observation]:
    if not (found := _found_checks(evidence)) or not found.untested:
        return
    parts = {*found.parts, *found.untested}
    with_first_tests = _with_running_tests(evidence, parts).difference(found.parts)
    inputs = [c for c in evidence.changes if is_code(c.path) or _DATA.fullmatch(c.path)]
    for part in found.untested:
        if part not in with_first_tests:
            own = (change for change in inputs if part_of(change.path, parts) == part)
            yield from _if_changed(evidence, own, f"no test could run here for {part.label}")


def have_no_check(evidence: Evidence) -> Iterator[Observation]:
    """Go by the last files, since the run may have added a part. A review can try such code."""
    if not (found := _found_checks(evidence)) or evidence.spec.settings.is_reviewed:
        return
    parts = parts_without_checks(_scope(evidence), found, evidence.trial.current)
    for part in parts:
        changes = (change for change in evidence.changes if part.has(change.path))
        own = (change for change in changes if part_of(change.path, parts) == part)
        yield from _if_changed(evidence, own, f"no test and no other check covers {part.label}")


def _found_checks(evidence: Evidence) -> FoundChecks | None:
    """Checks that the user has named define what counts."""
    if not evidence.trial.current:
        return None
    return evidence.spec.baseline.found


def _if_changed(
    evidence: Evidence, changes: Iterable[FileChange], lack: str
) -> Iterator[Observation]:
    if paths := [change.path for change in changes if not evidence.is_prose(change)]:
        yield Observation(paths[0], 0, f"{lack}, which changed: {join_names(paths, 3)}")


def _scope(evidence: Evidence) -> Scope:
    return Scope(files_at_home(evidence.trial.place, evidence.tree), evidence.spec.directory)


def _with_running_tests(evidence: Evidence, parts: set[Part]) -> set[Part | None]:
    """The run may have given a part its first tests. Not all runners name their files."""
    scope, found = _scope(evidence), set[Part | None]()
    for command, output in evidence.trial.current.items():
        outcomes = output.tests.outcomes
        files = {outcomes[id].file for id in with_status(outcomes, "passed")}
        found.update(part_of(file, parts) for file in files if any(p.has(file) for p in parts))
        found.update(scope.as_given(command).covers)
    return found
