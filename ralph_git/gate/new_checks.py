"""The checks that appear with a run's work, in a new project or in a new part of one."""

import re
from collections.abc import Iterator

from ralph_git.gate.detect import conventions, find
from ralph_git.gate.detect.candidates import CheckCandidate, Scope
from ralph_git.gate.detect.files import files_at_home, files_in, is_within
from ralph_git.git import trees
from ralph_git.model.found import FoundChecks
from ralph_git.model.verdict import GateSpec
from ralph_git.workspace.check_tree import CheckPlace
from ralph_git.workspace.commands import CommandRunner
from ralph_git.workspace.source_files import has_code

_TEST_LIKE = re.compile(r"(?i)test|spec|check")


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
    if not any(
        _of_new_parts(Scope(files_at_home(place, tree), spec.directory), spec, found, changed)
    ):
        return before
    place.show(tree)
    place.set_up(commands)
    scope = Scope(files_in(place, tree), spec.directory)
    now = find.without_trial(_of_new_parts(scope, spec, found, changed))
    return [command for command in now if command not in found.commands] or before


def _of_new_parts(
    scope: Scope, spec: GateSpec, found: FoundChecks, changed: list[str]
) -> Iterator[CheckCandidate]:
    old_paths = trees.paths(scope.files.repo, spec.baseline.tree)
    # A workspace's own script may well run the tests of a new member.
    settled = set(found.parts).union(*(scope.as_given(each).covers for each in found.commands))
    for candidate in conventions.candidates(scope, spec.directory):
        is_in_use = not set(candidate.ways).isdisjoint(spec.settings.verify)
        is_due = is_in_use or _comes_with(changed, candidate, found, old_paths)
        if is_due and candidate.part not in settled:
            yield candidate


def _comes_with(
    changed: list[str], candidate: CheckCandidate, found: FoundChecks, old_paths: list[str]
) -> bool:
    folder = candidate.part.folder
    if not (own := [path for path in changed if is_within(path, folder)]):
        return False
    if candidate.kind != "tests":  # which might object to older code
        return not has_code(path for path in old_paths if is_within(path, folder))
    had_none = any(each.name == candidate.name for each in found.left_out)
    passes_with_none = any("--test" in does for does in candidate.does)  # as Node's runner does
    return any(map(_TEST_LIKE.search, own)) or not (had_none or passes_with_none)
