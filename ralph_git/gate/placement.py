"""Making sure at a run's start that the checks test the check tree, and can work there."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable

from ralph_git.errors import RalphError
from ralph_git.gate.baseline.files import BaselineFiles
from ralph_git.gate.blind_checks import LINK_IT, WAYS_OUT, refuse_blind_checks
from ralph_git.gate.checks import CheckOutput, CheckRunner
from ralph_git.gate.rerun import Rerun, untested
from ralph_git.gate.runners.results import with_status
from ralph_git.git import trees
from ralph_git.model.verdict import Baseline
from ralph_git.text import join_names
from ralph_git.workspace import builds
from ralph_git.workspace.check_tree import CheckPlace, CheckTree

_OUTSIDE = re.compile(r"(?<![\w./-])(?:\.\./)+[\w@.+-][\w@./+-]*")
_CAN_NAME_CODE = ("go.mod", "go.work", "Cargo.toml", "Gemfile", "package.json")
_OWN_PACKAGE = re.compile(r"(?:src/)?(?!tests?/)(\w+)/__init__\.py")
_INSTALLED_PACKAGE = re.compile(r"-packages/(\w+)/")
REINSTALLS = re.compile(r"\b(install|tox|nox|hatch|uv)\b")


def refuse_if_misplaced(
    runner: CheckRunner, place: CheckPlace, tree: str, outputs: list[CheckOutput]
) -> None:
    refuse_persons_servers(outputs)
    _apply(_RULES, runner, place, tree, outputs)


def refuse_persons_servers(outputs: list[CheckOutput]) -> None:
    for output in outputs:
        if server := output.persons_server:
            fix = "Stop that. Unless the check starts a server itself, use: --service COMMAND"
            raise untested(output.result.name, f"it connects to your own {server}", fix)


def refuse_if_not_built(
    runner: CheckRunner, place: CheckPlace, tree: str, outputs: list[CheckOutput]
) -> None:
    """For a check whose program is missing, which may be one that was withheld."""
    _apply([_refuse_persons_builds], runner, place, tree, outputs)


def _apply(
    rules: Iterable[Callable[[Rerun, BaselineFiles], None]],
    runner: CheckRunner,
    place: CheckPlace,
    tree: str,
    outputs: list[CheckOutput],
) -> None:
    if not (isinstance(place, CheckTree) and outputs):
        return
    files = BaselineFiles(place.repo, runner.spec._replace(baseline=Baseline(tree)))
    for refuse in rules:
        refuse(Rerun(runner, place, tree, outputs), files)


def _refuse_missing_neighbours(start: Rerun, _files: BaselineFiles) -> None:
    place = start.place
    if place.site.is_mounted:
        return
    own = place.site.checkout.top / place.site.directory
    for result in (output.result for output in start.outputs if output.has_failed):
        for path in _OUTSIDE.findall(f"{result.name}\n{result.report}"):
            if os.path.exists(own / path) and not os.path.exists(place.directory / path):  # noqa: PTH110
                raise RalphError(
                    f"`{result.name}` needs {path}, which is not there from a private work tree.",
                    f"Name it by its full path. Or: {WAYS_OUT}",
                )


def _refuse_paths_to_checkout(start: Rerun, files: BaselineFiles) -> None:
    if start.place.site.is_mounted:
        return
    for path in (path for path in files.paths if posixpath.basename(path) in _CAN_NAME_CODE):
        text = trees.read_text(start.place.repo, start.tree, path)
        if start.place.shell.relocated(text) != text:
            raise RalphError(
                f"{path} names your checkout by its full path, so the checks would test the code "
                "there, and not the agent's.",
                f"Make that path relative. Or: {WAYS_OUT}",
            )


def _refuse_persons_builds(start: Rerun, _files: BaselineFiles) -> None:
    """Refuse a check whose result changes with a build of the person's that no check makes."""
    if not any(o.has_failed or with_status(o.tests.outcomes, "skipped") for o in start.outputs):
        return
    if not (missing := builds.missing(start.place.work_tree)):
        return
    with builds.lending_missing(start.place.work_tree):
        command = start.first_to_differ(lambda text: builds.named_in(text, missing))
    if command:
        fix = f"Build that in the check: --verify 'BUILD && {command}'"
        raise untested(command, f"it runs your own {join_names(missing)}", fix)


def _refuse_installed_copies(start: Rerun, files: BaselineFiles) -> None:
    """A test that cannot even be loaded shows nothing in a trial, but its error names the copy."""
    if any(REINSTALLS.search(files.text_behind(output.result.name)) for output in start.outputs):
        return
    own = {found[1] for path in files.paths if (found := _OWN_PACKAGE.fullmatch(path))}
    for output in (output for output in start.outputs if output.has_failed):
        if names := join_names(sorted(own.intersection(_INSTALLED_PACKAGE.findall(output.text)))):
            raise untested(output.result.name, f"it loads a copy of {names}", LINK_IT)


# Those that run no check come first.
_RULES = (
    _refuse_missing_neighbours,
    _refuse_paths_to_checkout,
    _refuse_installed_copies,
    _refuse_persons_builds,
    refuse_blind_checks,
)
