"""Each test's outcome, in the form that all runners' readers give it."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ralph_git.text import one_line

# "unloaded": a file, package or suite that failed before its tests. "empty": it has no tests.
Status = Literal["empty", "skipped", "passed", "failed", "unloaded"]
FAILED = ("failed", "unloaded")
MAX_REPORT_BYTES = 100_000_000


class ReportedTest(NamedTuple):
    id: str
    status: Status
    file: str = ""  # from the top of the work tree, where the runner tells it
    message: str = ""


class TestOutcome(NamedTuple):
    status: Status
    file: str


Outcomes = dict[str, TestOutcome]  # by test id


class Report(NamedTuple):
    """What one run of one test runner reported."""

    tests: list[ReportedTest]
    problem: str = ""  # why that may not be all


class TestResults(NamedTuple):
    """What all test runners of one check reported."""

    outcomes: Outcomes = {}
    messages: dict[str, str] = {}  # of the failures
    problem: str = ""


def combine(reports: Iterable[Report], succeeded: bool) -> TestResults:
    """Merge a check's reports. If it succeeded, it may have run a failed test again itself."""
    outcomes: Outcomes = {}
    messages, problem = {}, ""
    for report in reports:
        problem = problem or report.problem
        for id, test in _with_unique_ids(report.tests):
            earlier = outcomes.get(id)
            is_still_failed = earlier and earlier.status in FAILED and not succeeded
            if not (is_still_failed or (earlier and test.status == "skipped")):
                outcomes[id] = TestOutcome(test.status, test.file)
            if test.status in FAILED:
                messages[id] = test.message
    return TestResults(outcomes, messages, problem)


def with_status(outcomes: Outcomes, *statuses: Status) -> list[str]:
    return [id for id, outcome in outcomes.items() if outcome.status in statuses]


def failed(outcomes: Outcomes) -> list[str]:
    return with_status(outcomes, "failed", "unloaded")


def file_of(id: str, outcomes: Outcomes) -> str:
    return outcomes[id].file if id in outcomes else id.partition("::")[0]


def _with_unique_ids(tests: list[ReportedTest]) -> Iterable[tuple[str, ReportedTest]]:
    seen = Counter[str]()
    for test in tests:
        seen[id := one_line(test.id, 500)] += 1
        yield (f"{id}[#{seen[id]}]" if seen[id] > 1 else id), test
