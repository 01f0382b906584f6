"""Reading JUnit XML, in which each runner reports a file that does not load in its own way."""

import io
import os
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from ralph_git.gate.runners.probes import path_from_top
from ralph_git.gate.runners.results import MAX_REPORT_BYTES, Report, ReportedTest, Status

_SCRIPT = re.compile(r"\S+\.[cm]?[jt]sx?")
_SOURCE_PATTERNS = ("{}.py", "src/test/java/{}.java", "src/test/kotlin/{}.kt")


def read_report(file: Path, directory: Path, top: Path) -> Report:
    """Read one report. `directory` is where the names of its tests' files start."""
    if file.stat().st_size > MAX_REPORT_BYTES:
        return Report([], f"{file.name} is over 100 MB")
    find_file = cache(partial(_find_file, directory, top))
    try:
        tests = [test for case in _cases(file) if (test := _as_test(case, find_file))]
    except (SyntaxError, ValueError, LookupError, OSError):
        return Report([], f"{file.name} is empty, cut short or not XML")
    return Report(tests)


def _cases(file: Path) -> Iterator[Element]:
    """Yield the test cases at any depth. A declared encoding is recoded, as expat reads few."""
    data = file.read_bytes()
    if declaration := re.match(rb"""<\?xml[^>]*encoding=["']([\w.-]+)[^>]*>""", data):
        data = data[declaration.end() :].decode(declaration[1].decode(), "replace").encode()
    for _, element in iterparse(io.BytesIO(data)):
        if element.tag == "testcase":
            yield element
            element.clear()


def _as_test(case: Element, find_file: Callable[[str], str]) -> ReportedTest | None:
    group, name = case.get("classname", ""), case.get("name", "")
    id = "::".join(filter(None, (group, name)))
    file = find_file(case.get("file", "")) or find_file(group)
    problem = next((child for child in case if child.tag in ("failure", "error")), None)
    is_file = bool(_SCRIPT.fullmatch(name)) and (group in ("", "test") or group.endswith(name))
    if problem is None:
        status: Status = "passed" if case.find("skipped") is None else "skipped"
        return None if is_file else ReportedTest(id, status, file or group)
    message = problem.get("message", "")
    text = f"{message} {problem.text or ''}"[:1000] if len(message) < 12 else message[:1000]
    if is_file or message == "collection failure" or "_FailedTest" in group:
        return ReportedTest(id, "unloaded", find_file(name), text)
    # gotestsum's name for a package that does not compile, and JUnit's for a class that fails.
    is_unloaded = name in ("TestMain", "initializationError", "classMethod", "", group)
    return ReportedTest(id, "unloaded" if is_unloaded else "failed", file or group, text)


def _find_file(directory: Path, top: Path, name: str) -> str:
    """Return the file that a path, or the dotted name of a module or class, stands for."""
    parts = name.partition("$")[0].split(".")
    modules = ("/".join(parts[:length]) for length in range(len(parts), 0, -1))
    candidates = (name, *(pattern.format(m) for m in modules for pattern in _SOURCE_PATTERNS))
    found = (str(directory / each) for each in candidates)
    return path_from_top(top, next(filter(os.path.isfile, found), ""))  # no error for a long name
