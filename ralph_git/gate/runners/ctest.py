"""Reading what CMake's `ctest` prints."""

import re
from typing import ClassVar

from ralph_git.gate.runners.results import Report, ReportedTest, Status

_RESULT = re.compile(r"\bTest +#\d+: (.+?) \.{3,}(?:\*\*\*|   )(.*)")
_SKIPS = ("Skipped", "Not Run (Disabled)")


class CTestReader:
    SIGN: ClassVar = re.compile(rb"(?m)^Test project ")

    def __init__(self) -> None:
        # By build directory and name, so that a repeat replaces the try before it.
        self._tests: dict[tuple[str, str], ReportedTest] = {}
        self._project = ""
        self._has_ended = False

    def read(self, line: str) -> None:
        if line.startswith("Test project "):
            self._project, self._has_ended = line, False
        self._has_ended |= line.startswith(("Total Test time", "No tests were found"))
        if not (match := _RESULT.search(line)):
            return
        name, word = match.groups()
        status: Status = "failed"
        if word.startswith("Passed"):
            status = "passed"
        elif word.startswith(_SKIPS):
            status = "skipped"
        self._tests[self._project, name] = ReportedTest(name, status)

    def report(self) -> Report:
        is_cut_short = self._tests and not self._has_ended
        problem = "ctest ended before its summary" if is_cut_short else ""
        return Report(list(self._tests.values()), problem)
