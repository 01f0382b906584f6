"""Telling when a check fails on the baseline only because it lacks the run's new tests.

A coverage threshold does that, and so does a linter that objects to an old test.
"""

import re
from collections.abc import Collection
from enum import IntEnum

from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import CHECKERS, BaselineChange
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.output import count_failures

_LOW_COVERAGE = re.compile(
    r"(?i)\bcoverage (failure|.{0,80}(threshold|not (been )?(meet|met|reached)|below|less than))"
)
_RUNS_TESTS = re.compile(r"test|spec|jest|mocha|\.sh\b|[;&|]")
_TEST_PATH = re.compile(r"\s(\./)?(tests?|specs?)(/\S*)?(?=\s|$)(?<!npm test)(?<!make test)")


class AllowedTests(IntEnum):
    """The tests that a check may have as they are now."""

    NONE = 0
    PASSED = 1  # the added ones, and the files whose baseline version has run with no failure
    ALL = 2


def allowed_tests(output: CheckOutput, has_results: bool, ran_all: bool) -> AllowedTests:
    """Judge a check that failed on the baseline with no failing test."""
    result = output.result
    if result.kind == "metric":
        return AllowedTests.PASSED
    if output.tests.problem or count_failures(result.report):
        return AllowedTests.NONE
    if _is_checker(result.name) or _LOW_COVERAGE.search(result.report):
        return AllowedTests.ALL if ran_all else AllowedTests.PASSED
    return AllowedTests.PASSED if has_results and ran_all else AllowedTests.NONE


def select_tests(
    changes: list[BaselineChange], allowed: AllowedTests, passed_files: Collection[str]
) -> list[BaselineChange]:
    """Select the changes to keep in the next trial. Those that are known to be safe go first."""
    tests = [change for change in changes if change.is_test and allowed]
    safe = [change for change in tests if change.is_added or change.path in passed_files]
    return safe or (tests if allowed is AllowedTests.ALL else [])


def moved_tests(changes: list[BaselineChange]) -> list[BaselineChange]:
    """Select the tests that moved unchanged, which may not load where they were, as in Go."""
    code = [each for each in changes if each.is_test and syntax.is_source(each.path)]
    deleted = {each.change.old for each in code if not each.change.new}
    moved = deleted & {each.change.new for each in code if each.is_added}
    return [each for each in code if {each.change.old, each.change.new} - moved == {None}]


def _is_checker(command: str) -> bool:
    """Ignore the paths that a command is given, which may well be called tests."""
    return bool(CHECKERS.search(command)) and not _RUNS_TESTS.search(_TEST_PATH.sub("", command))
