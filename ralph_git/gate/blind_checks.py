"""Breaking the source once, to find a check that seems to load it and yet notices nothing."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from ralph_git.errors import RalphError
from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import CHECKERS, BaselineFiles
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.rerun import BROKEN, Rerun, untested
from ralph_git.gate.runners.results import with_status
from ralph_git.git import trees
from ralph_git.text import join_names
from ralph_git.workspace.check_tree import CheckTree

LINK_IT = "If your Python environment has a copy of the project, link it: pip install -e ."
WAYS_OUT = (
    "Use the bubblewrap sandbox, which shows the tree at your checkout's path, or --in-checkout."
)

_FIRST_TRY = 30  # files to break; all are broken before a run is refused
_MAX_READ = 50  # files of a check, for their imports
_IMPORT = re.compile(r"(?m)^(?!\s)(?:.*?\W)??(?:import|from|require|use|include)(\b.*)")
_NO_MODULE = re.compile(
    r"(?i)cannot find (module|package)|no module named|failed to (load url|resolve)"
)


def refuse_blind_checks(start: Rerun, files: BaselineFiles) -> None:
    if not _may_be_blind(start):
        return
    for output in _meant_to_run_code(start.outputs):
        if loaded := _unnoticed_sources(start, files, output):
            raise _blind_error(start.place, output.result.name, loaded)


def _may_be_blind(start: Rerun) -> bool:
    site = start.place.site
    if start.place.prebuilt or site.settings.setup or not site.is_mounted:
        return True
    # A mount does not help if Python loads a copy from an environment outside of the checkout.
    tests = (test for output in start.outputs for test in output.tests.outcomes.values())
    return any(test.file.endswith(".py") for test in tests)


def _unnoticed_sources(start: Rerun, files: BaselineFiles, output: CheckOutput) -> list[str]:
    """Return the sources that a check seems to load, if it ends as before with them broken."""
    name, sources = output.result.name, list(filter(syntax.is_source, files.paths))
    own, may_load_any = _files_of(files, output, sources), _may_load_any(start.place, files, output)
    imported = _imported_by(start, files.text_behind(name), own, sources)
    others = [p for p in sources if not files.is_test(p) and (p in imported or p not in own)]
    loaded = [path for path in others if path in imported]
    if may_load_any and not loaded:
        loaded = others
    if not loaded:
        return []

    def notices(paths: list[str]) -> bool:
        return start.with_files(dict.fromkeys(paths, BROKEN)).notices_broken_source(name)

    if notices(first := loaded[:_FIRST_TRY]) or (others != first and notices(others)):
        return []
    if own and not (output.tests.outcomes or may_load_any):
        # A command such as grep names a file without running it, and loads none of its imports.
        edited = {path: BROKEN + trees.read(start.place.repo, start.tree, path) for path in own}
        if not start.with_files(edited).notices_broken_source(name):
            return []
    return loaded


def _meant_to_run_code(outputs: list[CheckOutput]) -> list[CheckOutput]:
    """List the checks that ran tests, or else the last one: those before it may only build."""
    if with_tests := list(filter(_tests_that_ran, outputs)):
        return with_tests
    passed = [o for o in outputs if o.result.kind == "verify" and o.result.passed]
    return [output for output in passed if not CHECKERS.search(output.result.name)][-1:]


def _tests_that_ran(output: CheckOutput) -> list[str]:
    """Leave out a test of a module that is not written yet: it fails whatever else is broken."""
    outcomes, messages = output.tests.outcomes, output.tests.messages
    ran = with_status(outcomes, "passed", "failed")
    return [id for id in ran if not _NO_MODULE.search(messages.get(id, ""))]


def _files_of(files: BaselineFiles, output: CheckOutput, sources: list[str]) -> list[str]:
    """List the test files that a check has run, and the programs that its command names."""
    tests = (output.tests.outcomes[id].file for id in _tests_that_ran(output))
    words = set(re.findall(r"[\w.-]+", files.text_behind(output.result.name)))
    programs = (path for path in sources if posixpath.basename(path) in words)
    return list(dict.fromkeys(filter(None, (*programs, *tests))))


def _imported_by(start: Rerun, commands: str, own: list[str], sources: list[str]) -> set[str]:
    """Return the sources that a check's commands or its own files seem to import."""
    texts = (trees.read_text(start.place.repo, start.tree, path) for path in own[:_MAX_READ])
    imports = _IMPORT.findall("\n".join([commands, *texts]))
    words = set(re.findall(r"[\w-]+", " ".join(imports)))
    return {path for path in sources if not words.isdisjoint(_module_names(path))}


def _may_load_any(place: CheckTree, files: BaselineFiles, output: CheckOutput) -> bool:
    """Return whether a check may reach the person's code with no import that names it."""
    text = files.text_behind(output.result.name)
    scripts = text.replace(output.result.name, "")  # the command itself is given the tree's path
    if place.shell.relocated(scripts) != scripts:
        return True
    return any(output.tests.outcomes or path in text for path in place.prebuilt)


def _module_names(path: str) -> Iterator[str]:
    file = PurePosixPath(path)
    yield file.stem
    if file.stem in ("__init__", "index", "mod"):
        yield file.parent.name


def _blind_error(place: CheckTree, command: str, loaded: list[str]) -> RalphError:
    if any("/site-packages/" in path for path in place.prebuilt):
        fix = LINK_IT
    elif place.prebuilt or place.site.settings.setup:
        built = join_names(place.prebuilt, 3) or "what --setup built"
        fix = f"If it runs {built}, build that in the check: --verify 'BUILD && {command}'"
    elif place.site.is_mounted:
        fix = LINK_IT
    elif not any(path.endswith(".py") for path in loaded):
        fix = f"It may load your checkout, or an installed copy of the project. {WAYS_OUT}"
    else:
        fix = (
            "It may import your checkout, or an installed copy of the project. Give the tree an "
            "environment of its own: --setup 'python3 -m venv .venv && .venv/bin/pip install -e . "
            f"pytest' --verify .venv/bin/pytest. Or: {WAYS_OUT}"
        )
    cause = f"in a private work tree it gives the same result with {join_names(loaded, 3)} broken"
    return untested(command, cause, fix)
