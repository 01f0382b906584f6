"""Finding the JUnit reports that a check writes: the one of --junit, Maven's and Gradle's."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_BUILD_FILES = (
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "settings.gradle",
    "settings.gradle.kts",
)
_MAVEN = ("target/surefire-reports/TEST-*.xml", "target/failsafe-reports/TEST-*.xml")
_GRADLE = "build/test-results/**/TEST-*.xml"
_MODULE_DEPTH = 3


class ReportFile(NamedTuple):
    path: Path
    directory: Path  # where the names of its tests' files start
    changed: int  # differs once it has been written again


def named_reports(directory: Path, junit: str) -> set[ReportFile]:
    """Return the file that --junit names, or the reports in the directory that it names."""
    path = directory / junit
    files = path.glob("TEST-*.xml") if path.is_dir() else [path]
    return {_report(file, directory) for file in files if file.is_file()} if junit else set()


def build_reports(directory: Path) -> set[ReportFile]:
    return {
        _report(file, module)
        for module in _modules(directory)
        for pattern in (*_MAVEN, _GRADLE)
        for file in module.glob(pattern)
        if file.is_file()
    }


def remove_old_reports(directory: Path, junit: str) -> None:
    """Remove the reports whose presence could make a build tool skip the tests as up to date."""
    by_gradle = (file for module in _modules(directory) for file in module.glob(_GRADLE))
    for file in (*(report.path for report in named_reports(directory, junit)), *by_gradle):
        file.unlink(missing_ok=True)


def _report(file: Path, directory: Path) -> ReportFile:
    return ReportFile(file, directory, file.stat().st_ctime_ns)


def _modules(directory: Path) -> Iterator[Path]:
    """Yield each directory that may be a module of a build which starts here or one level down."""
    for root in (directory, *_subdirectories(directory)):
        if any(os.path.exists(f"{root}/{name}") for name in _BUILD_FILES):  # noqa: PTH110
            level = [root]
            for _ in range(_MODULE_DEPTH + 1):
                yield from level
                level = [inner for folder in level for inner in _subdirectories(folder)]
            if root == directory:
                return


def _subdirectories(directory: Path) -> list[Path]:
    _, names, _ = next(os.walk(directory), ("", [], []))
    skipped = ("src", "build", "target", "node_modules")
    return [directory / name for name in names if name[0] != "." and name not in skipped]
