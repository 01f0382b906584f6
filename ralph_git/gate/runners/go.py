"""Reading what `go test -v` or `go test -json` prints."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

import msgspec

from ralph_git.gate.runners.results import Report, ReportedTest, Status

_STATUS: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_RUNNING = re.compile(r"=== (RUN|CONT|NAME) +(\S+)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")  # may follow a test's own output
_PACKAGE = re.compile(r"(ok  |FAIL|\?   )\t(\S+)\s(.*)")


class _GoEvent(msgspec.Struct, rename="pascal"):
    action: Literal["run", "pass", "fail", "skip"]
    package: str
    test: str = ""
    failed_build: str = ""


class GoReader:
    SIGN: ClassVar = re.compile(rb'=== RUN|^(ok  |FAIL|\?   )\t|^\{"(Time|Action)":', re.MULTILINE)

    def __init__(self) -> None:
        self._tests: list[ReportedTest] = []
        self._running: dict[str, ReportedTest] = {}  # their package is named only after them
        self._started: set[tuple[str, str]] = set()  # by package, with no result in the JSON yet
        self._current = ""
        self._is_verbose = self._has_silent_pass = False

    def read(self, line: str) -> None:
        if line.startswith(('{"Time":', '{"Action":')):
            with suppress(msgspec.DecodeError):  # as for an event that is no result
                self._read_event(msgspec.json.decode(line, type=_GoEvent))
        elif match := _RUNNING.search(line):
            self._current = match[2]
            # One with no result has crashed or timed out.
            self._running.setdefault(match[2], ReportedTest(match[2], "failed"))
        elif (match := _RESULT.search(line)) and (test := self._running.get(match[2])):
            self._running[test.id] = test._replace(status=_STATUS[match[1].lower()])
        elif match := _PACKAGE.match(line):
            self._has_silent_pass |= match[1] == "ok  " and not self._running
            self._end_package(match[2], match[1] == "FAIL", "failed]" in match[3])
        elif (test := self._running.get(self._current)) and len(test.message) < 300:
            self._running[test.id] = test._replace(message=f"{test.message} {line}")

    def report(self) -> Report:
        """Return nothing if the command turned -v off, since only failures are named then."""
        # A pattern such as ./... fails in place of its packages if there is no module.
        tests = [test for test in self._tests if "..." not in test.file]
        has_failure = any(test.status != "empty" for test in tests)
        is_known = self._is_verbose or (has_failure and not self._has_silent_pass)
        unended = sorted(self._started)  # they have crashed or timed out
        hung = [ReportedTest(f"{package}::{name}", "failed", package) for package, name in unended]
        return Report([*tests, *hung] if is_known else [])

    def _end_package(self, package: str, has_failed: bool, is_unbuilt: bool) -> None:
        tests, self._running = list(self._running.values()), {}
        self._is_verbose |= bool(tests)
        self._tests += [t._replace(id=f"{package}::{t.id}", file=package) for t in tests]
        if is_unbuilt or (has_failed and tests and all(t.status != "failed" for t in tests)):
            self._tests.append(ReportedTest(package, "unloaded", package))
        elif not tests:
            self._tests.append(
                ReportedTest(package, "unloaded" if has_failed else "empty", package)
            )

    def _read_event(self, event: _GoEvent) -> None:
        self._is_verbose = True
        if event.action == "run":
            if not event.test.startswith("Benchmark"):  # which gets no result if it passes
                self._started.add((event.package, event.test))
            return
        package, status = event.package, _STATUS[event.action]
        self._started.discard((package, event.test))
        if event.test:
            self._tests.append(ReportedTest(f"{package}::{event.test}", status, package))
        elif status != "failed":
            self._tests.append(ReportedTest(package, "empty", package))
        elif event.failed_build:
            self._tests.append(ReportedTest(package, "unloaded", package))


def read_events(file: Path) -> Report:
    """Read the file into which gotestsum copies what `go test -json` prints."""
    reader = GoReader()
    with suppress(OSError), file.open(encoding="utf-8", errors="replace") as lines:
        for line in lines:
            reader.read(line)
    return reader.report()


def configured_flags(environment: Mapping[str, str]) -> str:
    """Return what `go env -w GOFLAGS` has stored, which the variable would replace."""
    home = Path(environment.get("HOME", "/"))
    folders = (
        environment.get("XDG_CONFIG_HOME"),
        home / ".config",
        home / "Library/Application Support",
    )
    for file in (environment.get("GOENV"), *(Path(f, "go/env") for f in folders if f)):
        with suppress(OSError):
            if file and (match := re.search(r"(?m)^GOFLAGS=(.*)", Path(file).read_text("utf-8"))):
                return match[1]
    return ""
