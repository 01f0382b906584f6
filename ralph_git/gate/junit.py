"""Which tests ran and which failed, from JUnit XML."""

import re
from pathlib import Path
from typing import NamedTuple

from ralph_git.text import one_line


class TestResults(NamedTuple):
    test_ids: frozenset[str] = frozenset()  # the tests that ran
    failures: tuple[str, ...] = ()  # each with its message
    is_complete: bool = False  # there is a report, and every test file could be loaded


def read_results(path: Path) -> TestResults:
    """Read one report, or every report in a directory, as Maven and Gradle write them."""
    import junitparser

    test_ids, failures, is_complete = set(), [], bool(files := report_files(path))
    for file in files:
        try:
            cases = [
                case for suite in junitparser.JUnitXml.fromstring(_xml(file)) for case in suite
            ]
        except (SyntaxError, ValueError, LookupError, RecursionError, junitparser.JUnitXmlError):
            return TestResults()
        for case in cases:
            name = one_line("::".join(filter(None, (case.classname, case.name))), 500)
            problems = [each for each in case.result if not isinstance(each, junitparser.Skipped)]
            failures += [
                f"{name}: {one_line(p.message or p.text or '', 300)}" for p in problems[:1]
            ]
            # A file that cannot be loaded is reported as a test, which vanishes once it loads.
            if any(_is_load_error(case.classname, name, p.message) for p in problems):
                is_complete = False
            elif problems or not case.is_skipped:
                test_ids.add(name)
    return TestResults(frozenset(test_ids), tuple(failures), is_complete)


def report_files(path: Path) -> list[Path]:
    return sorted(path.glob("TEST-*.xml")) if path.is_dir() else [path] if path.exists() else []


def _xml(file: Path) -> bytes:
    """Read a report. One that declares its encoding is recoded, as expat reads few of them."""
    data = file.read_bytes()
    if declaration := re.match(rb"""<\?xml[^>]*encoding=["']([\w.-]+)[^>]*>""", data):
        return data[declaration.end() :].decode(declaration[1].decode(), "replace").encode()
    return data


def _is_load_error(classname: str | None, name: str, message: str | None) -> bool:
    is_script = name.endswith((".js", ".mjs", ".cjs", ".ts", ".jsx", ".tsx"))
    return is_script or message == "collection failure" or "_FailedTest" in (classname or "")
