"""Reading what `bun test` prints."""

import re
from typing import ClassVar

from ralph_git.gate.runners.results import Report, ReportedTest, Status

_STATUS: dict[str, Status] = {"pass": "passed", "fail": "failed"}
_FILE = re.compile(r"(?:::group::)?(\S+\.[cm]?[jt]sx?):")
_RESULT = re.compile(r"\((pass|fail|skip|todo)\) (.+?)(?: \[[\d.]+m?s\])?")
_RECAP = re.compile(r"\d+ tests? (failed|skipped|todo):")


class BunReader:
    SIGN: ClassVar = re.compile(rb"bun test \S*v\d")

    def __init__(self) -> None:
        self._tests: list[ReportedTest] = []
        self._file = self._error = ""
        self._has_ended = False

    def read(self, line: str) -> None:
        if match := _FILE.fullmatch(line):
            self._file = match[1]
        elif _RECAP.fullmatch(line):
            self._file = ""
        elif re.match(r"Ran \d+ tests? across", line):
            self._file, self._has_ended = "", True
        elif self._file:
            self._read_in_file(line)

    def report(self) -> Report:
        """Return nothing if it names only the failures, as it does when an agent starts it."""
        if not any(test.status == "passed" for test in self._tests):
            return Report([])
        return Report(self._tests, "" if self._has_ended else "bun ended before its summary")

    def _read_in_file(self, line: str) -> None:
        if match := _RESULT.fullmatch(line):
            id, status = f"{self._file}::{match[2]}", _STATUS.get(match[1], "skipped")
            self._tests.append(ReportedTest(id, status, self._file, self._error))
            self._error = ""
        elif line.startswith("error: "):
            self._error = line.removeprefix("error: ")
        elif line == "# Unhandled error between tests":
            self._tests.append(ReportedTest(self._file, "unloaded", self._file))
