"""Choosing the changes to the baseline that most likely explain a failure on it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import BaselineChange
from ralph_git.gate.baseline.new_tests import AllowedTests
from ralph_git.gate.missing_tests import short_name
from ralph_git.gate.runners.results import Outcomes
from ralph_git.git import trees
from ralph_git.git.repo import Repo
from ralph_git.model.verdict import CheckResult
from ralph_git.text import plural

_SEARCHED_TESTS = 200  # whose names are looked for in the changed files
_MIN_NAME_LENGTH = 4


class BaselineFailure(NamedTuple):
    result: CheckResult
    tests: dict[str, str]  # the baseline tests that do not pass, with their messages
    outcomes: Outcomes
    allowed_tests: AllowedTests = AllowedTests.NONE

    def blame(self, changes: Iterable[BaselineChange]) -> "Causes":
        ids = list(self.tests)
        return dict.fromkeys(changes, ids)

    def test_files(self) -> set[str]:
        return {outcome.file for outcome in self.outcomes.values()}

    @property
    def is_load_error(self) -> bool:
        statuses = {id in self.outcomes and self.outcomes[id].status for id in self.tests}
        return statuses == {"unloaded"}

    def describe(self, count: int) -> str:
        if not count:
            return f"without this change, `{self.result.name}` fails ({self.result.result})"
        if self.is_load_error:
            return "without this change, baseline tests fail to load"
        verb = "does not pass" if count == 1 else "do not pass"
        return f"without this change, {plural(count, 'baseline test')} {verb}"


Causes = dict[BaselineChange, list[str]]  # each with the failing tests that it explains
Rule = Callable[[Repo, list[BaselineChange], BaselineFailure], Causes]


def named_fixtures(_repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    lines = {id: f"{id} {failure.tests[id]}" for id in list(failure.tests)[:_SEARCHED_TESTS]}
    causes = {}
    for change in changes:
        name = posixpath.basename(change.path).partition(".")[0]
        is_fixture = change.is_test and not (change.is_added or syntax.is_source(change.path))
        if is_fixture and len(name) >= _MIN_NAME_LENGTH:
            is_named = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])").search
            causes[change] = [id for id, line in lines.items() if name in line and is_named(line)]
    return {change: ids for change, ids in causes.items() if ids}


def own_files(repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    """Select the failing tests' files. Go and cargo name none, so the tests are looked for."""
    by_file = defaultdict(list)
    for id in failure.tests:
        by_file[failure.outcomes[id].file if id in failure.outcomes else ""].append(id)
    if causes := {change: by_file[change.path] for change in changes if change.path in by_file}:
        return causes
    names = {id: short_name(id) for id in list(failure.tests)[:_SEARCHED_TESTS]}
    with_tests, report = failure.test_files(), failure.result.report
    for change in (change for change in changes if change.is_test and not change.is_added):
        text = trees.text(repo, change.change.old)
        if ids := [id for id, name in names.items() if f" {name}(" in text]:
            causes[change] = ids
        elif change.path not in with_tests and f"{posixpath.basename(change.path)}:" in report:
            causes[change] = list(failure.tests)  # it does not compile
    return causes


def support_files(_repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    """Select the settings, and the edited fixtures and helpers."""
    with_tests = failure.test_files()
    found = (c for c in changes if not (c.is_test and c.is_added) and c.path not in with_tests)
    return failure.blame(found)


def any_code(_repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    found = (change for change in changes if not change.is_added or syntax.is_source(change.path))
    return failure.blame(found)


def all_files(_repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    return failure.blame(changes)


# Likeliest first. The tests' own files get several turns, as a runner may stop at one failure.
RULES: tuple[Rule, ...] = (named_fixtures, *[own_files] * 3, support_files, any_code, all_files)
