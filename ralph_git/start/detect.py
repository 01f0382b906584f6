"""Finding a project's test command."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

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
_JUNIT = ".pytest_cache/junit.xml"
_PYTHON_TESTS = ("test_*.py", "*_test.py", "test*/**/test*.py", "test*/**/*_test.py")


class Found(NamedTuple):
    verify: tuple[str, ...] = ()
    junit: str = ""


def checks(directory: Path, top: Path) -> Found:
    """pytest can say which tests ran, so that none is deselected unseen."""
    command = test_command(directory, top)
    if command.endswith("pytest -q") and not command.startswith("cd "):
        return Found((f"{command} --junitxml={_JUNIT}",), _JUNIT)
    return Found((command,) if command else ())


def test_command(directory: Path, top: Path) -> str:
    """From the nearest directory that has one, up to the repository's top."""
    for place in (directory, *directory.parents):
        if not place.is_relative_to(top):
            break
        if command := _node(place) or _by_file(place) or _python(place) or _by_target(place):
            up = os.path.relpath(place, directory)
            return command if place == directory else f"cd {up} && {command}"
    return ""


def _node(place: Path) -> str:
    try:
        script = json.loads((place / "package.json").read_bytes())["scripts"]["test"]
    except (OSError, ValueError, KeyError, TypeError):
        return ""
    runner = next((r for lock, r in _NODE_RUNNERS.items() if (place / lock).exists()), "npm")
    return "" if "no test specified" in str(script) else f"{runner} test"


def _by_file(place: Path) -> str:
    return next((command for name, command in _BY_FILE.items() if (place / name).exists()), "")


def _python(place: Path) -> str:
    patterns = (*_PYTHON_TESTS, "*/tests/test*.py", "src/*/tests/test*.py")
    if not (first := next((path for pattern in patterns for path in place.glob(pattern)), None)):
        return ""
    for environment in (".venv", "venv"):
        if (place / environment / "bin/pytest").exists():
            return f"{environment}/bin/python -m pytest -q"
    for lock, tool in (("uv.lock", "uv"), ("poetry.lock", "poetry")):
        if (place / lock).exists() and shutil.which(tool):
            return f"{tool} run pytest -q"
    if pytest := shutil.which("pytest"):
        # `python -m` also finds the project's own modules, but must be pytest's own Python.
        same = Path(shutil.which("python3") or "").parent == Path(pytest).parent
        return "python3 -m pytest -q" if same else "pytest -q"
    if b"TestCase" not in first.read_bytes():
        return "python3 -m pytest -q"  # unittest would find nothing here, and pass
    folder = first.relative_to(place).parent
    is_found = all((place / p / "__init__.py").exists() for p in (folder, *folder.parents)[:-1])
    return "python3 -m unittest" + ("" if is_found else f" discover -s {folder}")


def _by_target(place: Path) -> str:
    makefile = place / "Makefile"
    if makefile.is_file() and re.search(rb"(?m)^test\s*:", makefile.read_bytes()):
        return "make test"
    return (
        "bundle exec rake test"
        if (place / "Rakefile").exists() and (place / "test").is_dir()
        else ""
    )
