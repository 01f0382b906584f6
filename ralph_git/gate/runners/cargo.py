"""Reading what `cargo test` prints. With -q it names no test that passes, and gives no results."""

import re
from typing import ClassVar

from ralph_git.gate.runners.results import Report, ReportedTest

_BINARY = re.compile(r" +(?:Running (?:unittests )?\S+ \(.*/([^/]+)-\w+\)|Doc-tests (\S+))$")
_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. ?(.*)")
_OUTPUT = re.compile(r"---- (.+) stdout ----$")
_LINE_NUMBER = re.compile(r" ?\(line \d+\)")  # a doc test's, which any edit above it changes


class CargoReader:
    SIGN: ClassVar = re.compile(rb"Running\S* (unittests )?\S+\.rs |Doc-tests")

    def __init__(self) -> None:
        self._tests: list[ReportedTest] = []
        self._running: dict[str, ReportedTest] = {}
        self._binary, self._current, self._problem = "", "", ""
        self._is_in_binary = self._is_in_failures = False

    def read(self, line: str) -> None:
        if match := _BINARY.match(line):
            self._end_binary()
            self._binary = match[1] or f"{match[2]} (doc)"
        elif re.fullmatch(r"running \d+ tests?", line) and self._binary:
            self._is_in_binary = True
        elif line.startswith("test result: "):
            self._is_in_binary = False
            self._end_binary()
        elif self._is_in_binary:
            self._read_in_binary(line)

    def report(self) -> Report:
        self._end_binary()
        return Report(self._tests, self._problem)

    def _read_in_binary(self, line: str) -> None:
        if line == "failures:":
            self._is_in_failures = True
        elif not self._is_in_failures and (match := _TEST.match(line)):
            # With --nocapture the outcome may come later. The list of failures is what counts.
            id = f"{self._binary}::{_LINE_NUMBER.sub('', match[1])}"
            is_ignored = match[2].startswith("ignored")
            self._running[match[1]] = ReportedTest(
                id, "skipped" if is_ignored else "passed", self._binary
            )
        elif match := _OUTPUT.match(line):
            self._current = match[1]
        elif self._is_in_failures and line.startswith("    ") and line[4:] in self._running:
            self._running[line[4:]] = self._running[line[4:]]._replace(status="failed")
        elif (test := self._running.get(self._current)) and len(test.message) < 300:
            self._running[self._current] = test._replace(message=f"{test.message} {line}")

    def _end_binary(self) -> None:
        if self._is_in_binary:
            self._problem = f"the tests of {self._binary} ended before their summary"
        else:
            self._tests += self._running.values()
        self._running, self._is_in_binary, self._is_in_failures = {}, False, False
