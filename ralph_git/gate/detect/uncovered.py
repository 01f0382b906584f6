"""Finding the parts of a project that have no check at all, beside others that have."""

from collections.abc import Iterable

from ralph_git.gate.detect import python_tests
from ralph_git.gate.detect.candidates import Scope
from ralph_git.gate.detect.files import is_aside, is_within
from ralph_git.model.found import FoundChecks, Part, part_of

# Of the languages that have no usual command unless there are tests.
_MANIFESTS = {
    "node": ("package.json",),
    "python": python_tests.MANIFESTS,
    "ruby": ("Gemfile",),
    "php": ("composer.json",),
}


def parts_without_checks(scope: Scope, found: FoundChecks, commands: Iterable[str]) -> list[Part]:
    """Leave out a language that is checked elsewhere, since that may reach this part's code.

    A manifest beside that of a checked part is most often for its tools.
    """
    checked = {*found.parts, *found.untested}
    for command in commands:
        checked |= _checked_by(scope, command)
    languages = {part.language for part in checked}
    if not checked or "" in languages:  # an unknown script may check anything
        return []
    files, root = scope.files, scope.directory
    folders = {f for f in files.names if is_within(f, root) and not is_aside(f, root)}
    parts = {
        Part(folder, language)
        for folder in folders - {part.folder for part in checked}
        for language, names in _MANIFESTS.items()
        if language not in languages and files.find(folder, *names)
    }
    parts.update(part for part in found.without_checks if part.language not in languages)
    code = (path for path in files.paths if any(part.has(path) for part in parts))
    return sorted(filter(None, {part_of(path, parts) for path in code}))


def _checked_by(scope: Scope, command: str) -> set[Part]:
    whole = scope.candidate(command, scope.directory) or scope.as_given(command)
    checks = (whole, *whole.pieces)
    parts = {each.part for each in checks if each.part.language or each.kind != "lint"}
    return parts | whole.covers
