"""Making sure at a run's start that the checks test the check tree, and can work there."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from pathlib import PurePosixPath

from ralph_git.errors import RalphError
from ralph_git.events import CheckEnded
from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import CHECKERS, BaselineFiles
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.runners.results import with_status
from ralph_git.git import trees
from ralph_git.model.cancel import Cancelled
from ralph_git.model.verdict import Baseline
from ralph_git.text import join_names
from ralph_git.workspace import old_builds
from ralph_git.workspace.check_tree import CheckPlace, CheckTree
from ralph_git.workspace.commands import CommandRunner

_MARK = "ralph_broke_this_on_purpose"
_BROKEN = f"{_MARK}(((\n".encode()  # a syntax error in any language
_FIRST_TRY = 30  # files to break; all are broken before a run is refused
_MAX_READ = 50  # files of a check, for their imports
_IMPORT = re.compile(r"(?m)^(?!\s)(?:.*?\W)??(?:import|from|require|use|include)(\b.*)")
_OUTSIDE = re.compile(r"(?<![\w./-])(?:\.\./)+[\w@.+-][\w@./+-]*")
_CAN_NAME_CODE = ("go.mod", "go.work", "Cargo.toml", "Gemfile", "package.json")
_NO_MODULE = re.compile(
    r"(?i)cannot find (module|package)|no module named|failed to (load url|resolve)"
)
_OWN_PACKAGE = re.compile(r"(?:src/)?(?!tests?/)(\w+)/__init__\.py")
_INSTALLED_PACKAGE = re.compile(r"-packages/(\w+)/")
_REINSTALLS = re.compile(r"\b(install|tox|nox|hatch|uv)\b")
_LINK_IT = "If your Python environment has a copy of the project, link it: pip install -e ."
_WAYS_OUT = (
    "Use the bubblewrap sandbox, which shows the tree at your checkout's path, or --in-checkout."
)


def refuse_if_misplaced(
    runner: CheckRunner, place: CheckPlace, tree: str, outputs: list[CheckOutput]
) -> None:
    if not (place.shows_any_tree and outputs):
        return
    files = BaselineFiles(place.repo, runner.spec._replace(baseline=Baseline(tree)))
    if not place.site.is_mounted:
        _refuse_missing_neighbours(place, outputs)
        _refuse_paths_to_checkout(place, files, tree)
    refuse_old_builds(runner, place, tree, outputs)
    _refuse_installed_copies(files, outputs)
    # A mount does not help if Python loads a copy from an environment outside of the checkout.
    tests = (test for output in outputs for test in output.tests.outcomes.values())
    may_be_blind = place.prebuilt or any(test.file.endswith(".py") for test in tests)
    if may_be_blind or runner.spec.settings.setup or not place.site.is_mounted:
        _refuse_blind_checks(runner, place, files, tree, outputs)


def refuse_old_builds(
    runner: CheckRunner, place: CheckPlace, tree: str, outputs: list[CheckOutput]
) -> None:
    """Refuse a check whose result changes with a build of the person's that no check makes."""
    may_lack = any(o.has_failed or with_status(o.tests.outcomes, "skipped") for o in outputs)
    if not (may_lack and isinstance(place, CheckTree)):
        return
    if not (builds := old_builds.missing_builds(place.work_tree)):
        return
    with old_builds.lending_missing_builds(place.work_tree):
        user = _first_to_differ(runner, place, tree, outputs)
    if user:
        fix = f"Build that in the check: --verify 'BUILD && {user}'"
        raise _untested(user, f"it runs your own {join_names(builds)}", fix)


def _refuse_missing_neighbours(place: CheckPlace, outputs: list[CheckOutput]) -> None:
    own = place.site.checkout.top / place.site.directory
    for result in (output.result for output in outputs if output.has_failed):
        for path in _OUTSIDE.findall(f"{result.name}\n{result.report}"):
            if os.path.exists(own / path) and not os.path.exists(place.directory / path):  # noqa: PTH110
                raise RalphError(
                    f"`{result.name}` needs {path}, which is not there from a private work tree.",
                    f"Name it by its full path. Or: {_WAYS_OUT}",
                )


def _refuse_paths_to_checkout(place: CheckPlace, files: BaselineFiles, tree: str) -> None:
    for path in (path for path in files.paths if posixpath.basename(path) in _CAN_NAME_CODE):
        text = trees.read_text(place.repo, tree, path)
        if place.shell.relocated(text) != text:
            raise RalphError(
                f"{path} names your checkout by its full path, so the checks would test the code "
                "there, and not the agent's.",
                f"Make that path relative. Or: {_WAYS_OUT}",
            )


def _refuse_blind_checks(
    runner: CheckRunner,
    place: CheckPlace,
    files: BaselineFiles,
    tree: str,
    outputs: list[CheckOutput],
) -> None:
    """Break the source, and refuse a check that seems to load it, and yet notices nothing."""
    sources = [p for p in files.paths if syntax.is_source(p)]
    for output in _meant_to_run_code(outputs):
        name, own = output.result.name, _files_of(files, output, sources)
        imported = _imported_by(place, files, tree, name, own, sources)
        others = [p for p in sources if not files.is_test(p) and (p in imported or p not in own)]
        loaded = [path for path in others if path in imported]
        if not (loaded := loaded or (others if _may_load_any(place, files, output) else [])):
            continue
        tries = [loaded[:_FIRST_TRY], *([others] if others != loaded[:_FIRST_TRY] else [])]
        broken = (_with_files(place, tree, dict.fromkeys(paths, _BROKEN)) for paths in tries)
        if any(_first_to_differ(runner, place, each, outputs, name) for each in broken):
            continue
        if own and not (output.tests.outcomes or _may_load_any(place, files, output)):
            # A command such as grep names a file without running it, and loads none of its imports.
            edited = {path: _BROKEN + trees.read(place.repo, tree, path) for path in own}
            if not _first_to_differ(runner, place, _with_files(place, tree, edited), outputs, name):
                continue
        raise _blind_error(place, name, loaded)


def _refuse_installed_copies(files: BaselineFiles, outputs: list[CheckOutput]) -> None:
    """A test that cannot even be loaded shows nothing in a trial, but its error names the copy."""
    if any(_REINSTALLS.search(files.text_behind(output.result.name)) for output in outputs):
        return
    own = {found[1] for path in files.paths if (found := _OWN_PACKAGE.fullmatch(path))}
    for output in (output for output in outputs if output.has_failed):
        text = "\n".join([output.result.report, *output.tests.messages.values()])
        if names := join_names(sorted(own.intersection(_INSTALLED_PACKAGE.findall(text)))):
            raise _untested(output.result.name, f"it loads a copy of {names}", _LINK_IT)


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


def _imported_by(
    place: CheckPlace,
    files: BaselineFiles,
    tree: str,
    command: str,
    own: list[str],
    sources: list[str],
) -> set[str]:
    """Return the sources that a check's command or its own files seem to import."""
    texts = (trees.read_text(place.repo, tree, path) for path in own[:_MAX_READ])
    imports = _IMPORT.findall("\n".join([files.text_behind(command), *texts]))
    words = set(re.findall(r"[\w-]+", " ".join(imports)))
    return {path for path in sources if not words.isdisjoint(_module_names(path))}


def _may_load_any(place: CheckPlace, files: BaselineFiles, output: CheckOutput) -> bool:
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


def _with_files(place: CheckPlace, tree: str, files: dict[str, bytes]) -> str:
    """Return the tree with other content in these files. A script stays executable."""
    repo = place.repo

    def write() -> str:
        old = {path: trees.find(repo, tree, path) for path in files}
        new = {
            path: file._replace(id=trees.new_file(repo, files[path]).id)
            for path, file in old.items()
            if file and stat.S_ISREG(file.mode)
        }
        return trees.edit(repo, tree, new)

    return place.pins.add(write)


def _first_to_differ(
    runner: CheckRunner, place: CheckPlace, tree: str, outputs: list[CheckOutput], last: str = ""
) -> str:
    """Run the checks again, up to `last`. Return the first that ends in another way than before.

    With `last`, the source is broken. Then a new message counts too, and a linter does not.
    """
    earlier = {output.result.name: output for output in outputs}
    commands = CommandRunner(runner.commands.settings, should_stop=runner.commands.should_stop)
    quiet = runner._replace(commands=commands, events=runner.events.without(CheckEnded))
    try:
        for now in quiet._replace(sets_up=False, from_scratch=False).run(place, tree):
            name = now.result.name
            is_linter = last not in ("", name) and CHECKERS.search(name) and "tsc" not in name
            if _differs(earlier[name], now, by_messages=bool(last)) and not is_linter:
                return name
            if name in (last, outputs[-1].result.name):
                break
    except Cancelled as cancelled:
        if cancelled.failure.kind != "service":
            raise
        return runner.spec.settings.service[0]
    return ""


def _differs(old: CheckOutput, now: CheckOutput, by_messages: bool) -> bool:
    if old.result.passed != now.result.passed or old.tests.outcomes != now.tests.outcomes:
        return True
    return by_messages and (_MARK in now.result.report or old.tests.messages != now.tests.messages)


def _blind_error(place: CheckPlace, command: str, loaded: list[str]) -> RalphError:
    if any("/site-packages/" in path for path in place.prebuilt):
        fix = _LINK_IT
    elif place.prebuilt or place.site.settings.setup:
        built = join_names(place.prebuilt, 3) or "what --setup built"
        fix = f"If it runs {built}, build that in the check: --verify 'BUILD && {command}'"
    elif place.site.is_mounted:
        fix = _LINK_IT
    elif not any(path.endswith(".py") for path in loaded):
        fix = f"It may load your checkout, or an installed copy of the project. {_WAYS_OUT}"
    else:
        fix = (
            "It may import your checkout, or an installed copy of the project. Give the tree an "
            "environment of its own: --setup 'python3 -m venv .venv && .venv/bin/pip install -e . "
            f"pytest' --verify .venv/bin/pytest. Or: {_WAYS_OUT}"
        )
    cause = f"in a private work tree it gives the same result with {join_names(loaded, 3)} broken"
    return _untested(command, cause, fix)


def _untested(command: str, cause: str, fix: str) -> RalphError:
    return RalphError(f"`{command}` would not test the agent's code: {cause}.", fix)
