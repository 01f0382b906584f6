"""Which tests ran and which failed, from JUnit XML."""

from pathlib import Path
from typing import NamedTuple

from ralph_git.text import one_line


class Results(NamedTuple):
    ran: frozenset[str] = frozenset()
    failures: tuple[str, ...] = ()  # each with its message
    is_whole: bool = False  # there is a report, and every test file could be loaded


def read(path: Path) -> Results:
    """From a file, or from every report in a directory, as Maven and Gradle write them."""
    import junitparser

    ran, failures, is_whole = set(), [], bool(files := reports(path))
    for file in files:
        try:
            cases = [case for suite in junitparser.JUnitXml.fromfile(str(file)) for case in suite]
        except (SyntaxError, junitparser.JUnitXmlError):
            return Results()
        for case in cases:
            name = one_line("::".join(filter(None, (case.classname, case.name))), 500)
            problems = [each for each in case.result if not isinstance(each, junitparser.Skipped)]
            failures += [
                f"{name}: {one_line(p.message or p.text or '', 300)}" for p in problems[:1]
            ]
            # A file that cannot be loaded is reported as a test, which goes once that is mended.
            if any(_stands_for_a_file(case.classname, name, p.message) for p in problems):
                is_whole = False
            elif problems or not case.is_skipped:
                ran.add(name)
    return Results(frozenset(ran), tuple(failures), is_whole)


def reports(path: Path) -> list[Path]:
    return sorted(path.glob("TEST-*.xml")) if path.is_dir() else [path] if path.exists() else []


def _stands_for_a_file(classname: str | None, name: str, message: str | None) -> bool:
    is_script = name.endswith((".js", ".mjs", ".cjs", ".ts", ".jsx", ".tsx"))
    return is_script or message == "collection failure" or "_FailedTest" in (classname or "")
