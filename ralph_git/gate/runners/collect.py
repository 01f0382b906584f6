"""Collecting a check's test results from the probes, its output and its report files."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Protocol

from ralph_git.gate.pipes import keeping_status
from ralph_git.gate.runners import caches, go, junit, probes, report_files
from ralph_git.gate.runners.bun import BunReader
from ralph_git.gate.runners.cargo import CargoReader
from ralph_git.gate.runners.ctest import CTestReader
from ralph_git.gate.runners.go import GoReader
from ralph_git.gate.runners.nextest import NextestReader
from ralph_git.gate.runners.results import Report, TestResults, combine
from ralph_git.git.secrets import replace_secrets
from ralph_git.sandbox.reaper import scratch_directory
from ralph_git.text import sanitize
from ralph_git.workspace.check_tree import CheckPlace


class OutputReader(Protocol):
    """Reads a runner's results from the lines that it prints."""

    SIGN: ClassVar[re.Pattern[bytes]]  # it gets no output before this appears

    def read(self, line: str) -> None: ...
    def report(self) -> Report: ...


_READERS: tuple[type[OutputReader], ...] = (
    GoReader,
    CargoReader,
    NextestReader,
    BunReader,
    CTestReader,
)


class Collector:
    """Watches one command. A report that the command did not write is never read."""

    def __init__(self, place: CheckPlace, junit: str, scratch: Path, use_probes: bool) -> None:
        shell, self.scratch, self._junit = place.shell, scratch, junit
        self._directory = place.directory
        self._top = place.top.resolve()  # as the real paths of its files have it
        self._top_inside = shell.sandbox.top  # as the probes see it
        self._secrets = place.secrets
        self._readers: dict[type[OutputReader], OutputReader] = {}
        self._pytest_reports: list[Path] = []
        self._old = self._named_reports() | report_files.build_reports(self._directory)
        self._use_probes = use_probes
        self.variables = caches.variables(shell.environment)
        if use_probes:
            environment = {**shell.environment, **self.variables}
            self.variables |= probes.variables(environment, scratch, self._directory)

    def adapt(self, command: str) -> str:
        command = keeping_status(command)
        return probes.keeping_probes(command) if self._use_probes else command

    def read_output(self, lines: bytes) -> None:
        self._keep_pytest_report()
        for kind in _READERS:
            if kind not in self._readers and kind.SIGN.search(lines):
                self._readers[kind] = kind()
        for reader in self._readers.values():
            for line in sanitize(lines.decode(errors="replace")).splitlines():
                reader.read(line[:2000])

    def results(self, succeeded: bool) -> TestResults:
        """Return the results. The report that --junit names stands for all others."""
        named = self._read_new(self._named_reports())
        return combine(map(self._with_safe_ids, named or self._other_reports()), succeeded)

    def may_have_interfered(self, output: str) -> bool:
        """Return whether a runner may have noticed the probes' variables."""
        is_named = str(probes.PROBES) in output or str(self.scratch) in output
        is_go = GoReader in self._readers or (self._directory / "go.mod").exists()
        return is_named or is_go or any(self.scratch.iterdir())

    def _with_safe_ids(self, report: Report) -> Report:
        """A parametrized test has its values in its id. All ids are searched at once, for speed."""
        ids = "\n".join(test.id for test in report.tests)
        if not (found := self._secrets.find("", ids.encode(errors="replace"))):
            return report
        tests = [test._replace(id=replace_secrets(test.id, found)) for test in report.tests]
        return report._replace(tests=tests)

    def _other_reports(self) -> Iterator[Report]:
        self._keep_pytest_report()
        yield from probes.read_reports(self.scratch, self._top_inside)
        yield from (junit.read_report(f, self._directory, self._top) for f in self._pytest_reports)
        yield go.read_events(self.scratch / probes.GO_EVENTS)
        yield from (reader.report() for reader in self._readers.values())
        yield from self._read_new(report_files.build_reports(self._directory))

    def _named_reports(self) -> set[report_files.ReportFile]:
        return report_files.named_reports(self._directory, self._junit)

    def _read_new(self, files: set[report_files.ReportFile]) -> list[Report]:
        new = sorted(files - self._old)
        return [junit.read_report(file.path, file.directory, self._top) for file in new]

    def _keep_pytest_report(self) -> None:
        """Rename pytest's report, which the command's next pytest would overwrite."""
        kept = self.scratch / f"pytest-{len(self._pytest_reports)}.xml"
        with suppress(OSError):
            self._pytest_reports.append((self.scratch / probes.PYTEST_REPORT).rename(kept))


@contextmanager
def collecting(place: CheckPlace, junit: str, use_probes: bool) -> Iterator[Collector]:
    with scratch_directory(place.shell.env_marker) as scratch:
        yield Collector(place, junit, scratch, use_probes)
