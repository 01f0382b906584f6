"""Choosing the changes to the baseline that most likely explain a failure on it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import BaselineChange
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
    needs_new_tests: str = ""  # "all", or those "known" from results: for coverage, for example

    def blame(self, changes: Iterable[BaselineChange]) -> "Causes":
        ids = list(self.tests)
        return dict.fromkeys(changes, ids)

    def describe(self, count: int) -> str:
        if not count:
            return f"without this change, `{self.result.name}` fails ({self.result.result})"
        if all(id in self.outcomes and self.outcomes[id].status == "unloaded" for id in self.tests):
            return "without this change, baseline tests fail to load"
        verb = "does not pass" if count == 1 else "do not pass"
        return f"without this change, {plural(count, 'baseline test')} {verb}"


Causes = dict[BaselineChange, list[str]]  # each with the failing tests that it explains
Rule = Callable[[Repo, list[BaselineChange], BaselineFailure], Causes]


def likeliest_causes(repo: Repo) -> Callable[[list[BaselineChange], BaselineFailure], Causes]:
    """Return a function that tries the next rule on each call. The last rule takes every change."""
    rules = iter(_RULES)
    return lambda changes, failure: next(filter(None, (r(repo, changes, failure) for r in rules)))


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
    for change in (change for change in changes if change.is_test and not change.is_added):
        text = trees.content(repo, change.change.old).decode(errors="replace")
        if ids := [id for id, name in names.items() if f" {name}(" in text]:
            causes[change] = ids
        elif (
            not _has_file(failure, change)
            and f"{posixpath.basename(change.path)}:" in failure.result.report
        ):
            causes[change] = list(failure.tests)  # it does not compile
    return causes


def support_files(_repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    """Select the settings, and the edited fixtures and helpers."""
    with_tests = {outcome.file for outcome in failure.outcomes.values()}
    found = (c for c in changes if not (c.is_test and c.is_added) and c.path not in with_tests)
    return failure.blame(found)


def any_code(_repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    found = (change for change in changes if not change.is_added or syntax.is_source(change.path))
    return failure.blame(found)


def all_files(_repo: Repo, changes: list[BaselineChange], failure: BaselineFailure) -> Causes:
    return failure.blame(changes)


def _has_file(failure: BaselineFailure, change: BaselineChange) -> bool:
    return any(outcome.file == change.path for outcome in failure.outcomes.values())


# A runner may stop at the first file that fails, so the tests' own files get several turns.
_RULES: tuple[Rule, ...] = (named_fixtures, *[own_files] * 3, support_files, any_code, all_files)
