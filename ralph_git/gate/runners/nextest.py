"""Reading what `cargo nextest run` prints."""

import re
from typing import ClassVar

from ralph_git.gate.runners.results import Report, ReportedTest

_RESULT = re.compile(r" +(?:TRY \d+ )?([A-Z][A-Z+-]+) \[[^\]>]*\] +(?:\([^)]*\) +)?(\S+) +(\S.*)")
_UNDECIDED = ("SLOW", "START", "RETRY", "DELAY", "TERMINATING", "SETUP")


class NextestReader:
    SIGN: ClassVar = re.compile(rb"Starting\S* \S+ tests? across")

    def __init__(self) -> None:
        self._tests: dict[str, ReportedTest] = {}  # a retry replaces the try before it
        self._has_ended = False

    def read(self, line: str) -> None:
        self._has_ended |= line.lstrip().startswith("Summary [")
        if not (match := _RESULT.fullmatch(line)) or match[1] in _UNDECIDED:
            return
        word, binary, name = match.groups()
        test = ReportedTest(f"{binary}::{name}", "failed", binary)
        if word in ("PASS", "LEAK", "FLAKY"):
            test = test._replace(status="passed")
        elif word == "SKIP":
            test = test._replace(status="skipped")
        self._tests[test.id] = test

    def report(self) -> Report:
        """Return nothing if its settings name only the failures."""
        tests = list(self._tests.values())
        if not any(test.status == "passed" for test in tests):
            return Report([])
        return Report(tests, "" if self._has_ended else "nextest ended before its summary")
