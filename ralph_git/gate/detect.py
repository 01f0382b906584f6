"""Finding a project's test command."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from ralph_git.config.settings import Settings
from ralph_git.gate import node_packages
from ralph_git.workspace import dependencies
from ralph_git.workspace.install import VIRTUAL_ENVIRONMENTS

_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "mvnw": "./mvnw -q test",
    "pom.xml": "mvn -q test",
    "gradlew": "./gradlew test",
    "build.gradle": "gradle test",
    "build.gradle.kts": "gradle test",
    ".rspec": "bundle exec rspec",
}
_NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run"}
_PYTHON_TESTS = ("test_*.py", "*_test.py", "test*/**/test*.py", "test*/**/*_test.py")


def detect_test_command(directory: Path, top: Path, installed: Path | None = None) -> str:
    """Return the test command of the nearest directory that has one, up to the top.

    `installed` is a checkout that has the virtual environment which this one is about to get.
    """
    for folder in (directory, *directory.parents):
        if not folder.is_relative_to(top):
            break
        own = (installed or top) / folder.relative_to(top)
        command = _node(folder, own) or _by_file(folder) or _python(folder, own)
        if command := command or _make_or_rake(folder):
            up = os.path.relpath(folder, directory)
            return command if folder == directory else f"cd {up} && {command}"
    return ""


def _node(folder: Path, installed: Path) -> str:
    script = dependencies.script(dependencies.read_manifest(folder), "test")
    if not script or "no test specified" in script:
        return ""
    runner = next((r for lock, r in _NODE_RUNNERS.items() if (folder / lock).exists()), "npm")
    build = node_packages.build_before_tests(folder, installed, runner)
    return f"{build} && {runner} test" if build else f"{runner} test"


def _by_file(folder: Path) -> str:
    return next((command for name, command in _BY_FILE.items() if (folder / name).exists()), "")


def _python(folder: Path, installed: Path) -> str:
    patterns = (*_PYTHON_TESTS, "*/tests/test*.py", "src/*/tests/test*.py")
    test_file = next((path for pattern in patterns for path in folder.glob(pattern)), None)
    if not test_file:
        return ""
    for environment in VIRTUAL_ENVIRONMENTS:
        if (installed / environment / "bin/pytest").exists():
            return f"{environment}/bin/python -m pytest -q"
    for lock, tool in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if (folder / lock).exists() and shutil.which(tool):
            return f"{tool} run pytest -q"
    if pytest := shutil.which("pytest"):
        # `python -m` also finds the project's own modules, but must be pytest's own Python.
        is_same_environment = Path(shutil.which("python3") or "").parent == Path(pytest).parent
        return "python3 -m pytest -q" if is_same_environment else "pytest -q"
    own = (f"{name}/bin/python" for name in VIRTUAL_ENVIRONMENTS)
    python = next((path for path in own if (installed / path).exists()), "python3")
    if b"TestCase" not in test_file.read_bytes():
        return f"{python} -m pytest -q"  # unittest would find nothing here, and pass
    package = test_file.relative_to(folder).parent
    packages = (package, *package.parents)[:-1]
    is_discoverable = all((folder / each / "__init__.py").exists() for each in packages)
    return f"{python} -m unittest" + ("" if is_discoverable else f" discover -s {package}")


def _make_or_rake(folder: Path) -> str:
    makefile = folder / "Makefile"
    if makefile.is_file() and re.search(rb"(?m)^test\s*:", makefile.read_bytes()):
        return "make test"
    has_rake_tests = (folder / "Rakefile").exists() and (folder / "test").is_dir()
    return "bundle exec rake test" if has_rake_tests else ""


def with_detected_check(
    settings: Settings, directory: Path, top: Path, home: Path | None = None
) -> Settings:
    """Fill in the detected check, unless the settings have a check or say --no-verify."""
    if settings.verify or settings.no_verify:
        return settings
    command = detect_test_command(directory, top, home)
    return replace(settings, verify=(command,) if command else ())
