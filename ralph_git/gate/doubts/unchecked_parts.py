"""Doubts about changed code that no check has seen, while other checks make the run look green."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ralph_git.gate.detect.candidates import Scope
from ralph_git.gate.detect.files import files_at_home
from ralph_git.gate.doubts.evidence import Evidence, Observation
from ralph_git.gate.runners.results import with_status
from ralph_git.model.found import Part, part_of
from ralph_git.text import join_names
from ralph_git.workspace.source_files import is_code

_DATA = re.compile(r"(?!\.)(?!.*/\.).*\.(json|ya?ml|toml|xml|ini|cfg|csv)")  # and no dot file


def changed(evidence: Evidence) -> Iterator[Observation]:
    found = evidence.spec.baseline.found
    if not (found and evidence.trial.current) or evidence.spec.settings.is_reviewed:
        return
    unchecked = {*found.untested, *found.without_checks}
    if not unchecked:
        return
    parts = unchecked.union(found.parts)
    unchecked -= _with_running_tests(evidence, parts).difference(found.parts)
    by_part = defaultdict(list)
    for change in evidence.changes:
        part = part_of(change.path, parts)
        if not (part and part in unchecked):
            continue
        is_input = is_code(change.path) or _DATA.fullmatch(change.path)
        counts = is_input if part in found.untested else part.has(change.path)
        if counts and not evidence.is_prose(change):
            by_part[part].append(change.path)
    for part, paths in by_part.items():
        lack = "no test could run here for" if part in found.untested else "no check covers"
        yield Observation(
            paths[0], 0, f"{lack} {part.label}, which changed: {join_names(paths, 3)}"
        )


def _with_running_tests(evidence: Evidence, parts: set[Part]) -> set[Part | None]:
    """The run may have given a part its first tests. Not all runners name their files."""
    scope = Scope(files_at_home(evidence.trial.place, evidence.tree), evidence.spec.directory)
    found = set[Part | None]()
    for command, output in evidence.trial.current.items():
        outcomes = output.tests.outcomes
        files = {outcomes[id].file for id in with_status(outcomes, "passed")}
        found.update(part_of(file, parts) for file in files if any(p.has(file) for p in parts))
        found.update(scope.as_given(command).covers)
    return found
