"""Which changes may need a waiver when a check goes wrong on the baseline.

A coverage threshold needs the new tests, and a linter may object to the old ones. Neither is a
reason to ask a person.
"""

import re
from collections.abc import Collection
from enum import Flag, auto

from ralph_git.gate import syntax
from ralph_git.gate.baseline.files import CHECKERS, SET_UP_CODE, BaselineChange
from ralph_git.gate.checks import CheckOutput
from ralph_git.gate.output import count_failures

_LOW_COVERAGE = re.compile(
    r"(?i)\bcoverage (failure|.{0,80}(threshold|not (been )?(meet|met|reached)|below|less than))"
)
_RUNS_TESTS = re.compile(r"test|spec|jest|mocha|\.sh\b|[;&|]")
_TEST_PATH = re.compile(r"\s(\./)?(tests?|specs?)(/\S*)?(?=\s|$)(?<!npm test)(?<!make test)")


class Suspect(Flag):
    SETTING = auto()  # or a script
    SUPPORT = auto()  # a fixture, a helper, or tests whose baseline version has not run
    TESTS = auto()  # whose baseline version has run
    MOVED = auto()  # tests that are the same at another path
    NEW_SET_UP = auto()  # such as a conftest.py
    NEW_CODE = auto()
    NEW_DATA = auto()

    EDITED = SETTING | SUPPORT | TESTS | MOVED
    ADDED = NEW_SET_UP | NEW_CODE | NEW_DATA


def kind_of(change: BaselineChange, files_that_ran: Collection[str]) -> Suspect:
    is_code = syntax.is_source(change.path)
    if not change.is_test:
        return Suspect.SETTING
    if change.is_added and SET_UP_CODE.search(change.path):
        return Suspect.NEW_SET_UP
    if change.is_added:
        return Suspect.NEW_CODE if is_code else Suspect.NEW_DATA
    if is_code and change.moved_to and change.moved_to.new == change.change.old:
        return Suspect.MOVED
    return Suspect.TESTS if change.path in files_that_ran else Suspect.SUPPORT


def for_test(status: str, was_fine: bool) -> Suspect:
    """An added file is suspect where it may stand in for a fix. `was_fine` is about the start."""
    suspects = Suspect.EDITED | Suspect.NEW_SET_UP
    if status == "unloaded":
        suspects &= ~Suspect.MOVED  # as in Go, they may load only beside their code
    if status == "failed":
        suspects |= Suspect.NEW_CODE
    if status and not was_fine:
        suspects |= Suspect.ADDED
    return suspects


def for_command(output: CheckOutput, ran_all: bool, was_fine: bool) -> Suspect:
    """For a check that fails although it names no test that does."""
    result, unread = output.result, Suspect.SETTING | Suspect.SUPPORT
    if result.kind == "metric":
        return unread
    if not (output.tests.problem or count_failures(result.report)):
        if _is_checker(result.name) or _LOW_COVERAGE.search(result.report):
            return Suspect.SETTING if ran_all else unread
        if output.tests.outcomes and ran_all:
            return unread
    return Suspect.EDITED if was_fine else Suspect.EDITED | Suspect.ADDED


def _is_checker(command: str) -> bool:
    """Ignore the paths that a command is given, which may well be called tests."""
    last = re.sub(r"^(cd \S+ && )", "", command)
    return bool(CHECKERS.search(last)) and not _RUNS_TESTS.search(_TEST_PATH.sub("", last))
