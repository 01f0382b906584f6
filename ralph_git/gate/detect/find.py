"""All candidates of a project: what its CI runs for a change, and what that leaves unchecked."""

import os
import posixpath
from collections.abc import Iterable
from itertools import chain

from ralph_git.gate.detect import conventions, github, other_ci
from ralph_git.gate.detect.candidates import CheckCandidate, Scope
from ralph_git.gate.detect.files import ProjectFiles, is_within, upwards
from ralph_git.gate.detect.steps import checks_in, left_out
from ralph_git.gate.detect.tools import KINDS, Kind
from ralph_git.git.repo import Repo
from ralph_git.workspace.source_files import has_code

_CI_READERS = (github.steps, other_ci.gitlab_steps, other_ci.circle_steps)


def may_have_checks(files: ProjectFiles) -> bool:
    """This needs none of the project's dependencies."""
    return has_code(files.paths) or github.FOLDER in files.names or has_manifest(files.paths)


def has_manifest(paths: Iterable[str]) -> bool:
    return any(conventions.MANIFEST.fullmatch(posixpath.basename(path)) for path in paths)


def find_candidates(scope: Scope) -> list[CheckCandidate]:
    """Take the nearest folder that has tests, from the run's own upwards."""
    steps = chain.from_iterable(read(scope.files) for read in _CI_READERS)
    of_ci = checks_in(scope, steps)
    found = []
    for root in upwards(scope.directory):
        found = _from(scope, root, [each for each in of_ci if _runs_within(each, root)])
        if any(each.kind == "tests" for each in found):
            break
    found += (left_out(path, "cannot be parsed") for path in scope.files.unreadable)
    manifests = (path for path in scope.files.misnamed if has_manifest([path]))
    return [*found, *(left_out(path, "has a path that is no valid text") for path in manifests)]


def guess_for_checkout(repo: Repo, directory: str, *kinds: Kind) -> tuple[str, ...]:
    files = ProjectFiles(repo, repo.tree_of(repo.head), repo.home, os.environ)
    every = find_candidates(Scope(files, directory))
    return without_trial(each for each in every if each.kind in (kinds or KINDS))


def first_guess(scope: Scope) -> tuple[str, ...]:
    """Return the likeliest checks, for where none can be tried."""
    return without_trial(find_candidates(scope))


def without_trial(candidates: Iterable[CheckCandidate]) -> tuple[str, ...]:
    taken: list[CheckCandidate] = []
    for candidate in candidates:
        for each in candidate.pieces if candidate.refusal else [candidate]:
            is_tested = any(each.part in other.covers for other in taken)
            if not (each.repeats(taken) or (each.is_spare and is_tested)):
                taken.append(each)
    return tuple(dict.fromkeys(each.ways[0] for each in taken))


def _runs_within(candidate: CheckCandidate, root: str) -> bool:
    return all(is_within(part.folder, root) for part in (candidate.part, *candidate.covers))


def _from(scope: Scope, root: str, of_ci: list[CheckCandidate]) -> list[CheckCandidate]:
    """For a language that CI checks, it alone says whether lint, types and a build count."""
    known = [each for each in of_ci if each.ways]
    if any(each.refusal == github.ELSEWHERE for each in of_ci):
        known = []

    def is_up_to_ci(candidate: CheckCandidate) -> bool:
        language = candidate.part.language
        return any(language in ("", each.part.language) for each in known)

    customary = conventions.candidates(scope, root)
    others = [each for each in customary if each.is_spare or not is_up_to_ci(each)]
    has_build = any(each.kind == "build" for each in (*of_ci, *others))
    build = None if has_build else conventions.workspace_build(scope, root)
    return [*filter(None, [build]), *of_ci, *others]
