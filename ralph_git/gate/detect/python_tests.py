"""Python's tests, for which no manifest names a command."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping

from ralph_git.gate.detect import environment
from ralph_git.gate.detect.candidates import CheckCandidate, Scope
from ralph_git.gate.detect.files import ProjectFiles, is_aside, is_within, upwards
from ralph_git.gate.shell import joined
from ralph_git.text import relative_to

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt")
_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test|tests?)\.py$")
_TEST_FOLDER = re.compile(r"(^|/)(tests?|testing)(/.*|$)")
_HAS_TESTS = re.compile(r"(?m)^\s*(async )?def test|TestCase\)")
_MAX_READ = 20  # files, to see how the tests are written


def by_folder(files: ProjectFiles, root: str) -> dict[str, list[str]]:
    """Return the test files of each project that has some."""
    found = defaultdict(list)
    for path in files.paths:
        if not (path.endswith(".py") and _TEST.search(path) and is_within(path, root)):
            continue
        beside = _TEST_FOLDER.sub("", posixpath.dirname(path))
        if not is_aside(beside, root):
            above = (each for each in upwards(beside) if is_within(each, root))
            owners = (each for each in above if files.find(each, "manage.py", *MANIFESTS))
            found[next(owners, root)].append(path)
    return dict(found)


def candidates(
    scope: Scope, folder: str, tests: Mapping[str, list[str]]
) -> Iterator[CheckCandidate]:
    files, own = scope.files, tests.get(folder, [])
    texts = [files.text(path) for path in own[:_MAX_READ]]
    if not any(map(_HAS_TESTS.search, texts)) and len(own) <= _MAX_READ:
        return
    paths = [relative_to(path, folder) for path in own]
    inner = (
        relative_to(each, folder) for each in tests if each != folder and is_within(each, folder)
    )
    commands = [_pytest(paths, sorted(inner))]
    if files.find(folder, "manage.py"):
        settings = "".join(files.text(joined(folder, name)) for name in MANIFESTS)
        uses_pytest = re.search(r"DJANGO_SETTINGS_MODULE|pytest.django|--ds=", settings)
        commands.insert(1 if uses_pytest else 0, "python3 manage.py test")
    elif any("TestCase" in text for text in texts):
        position = 1 if environment.has_pytest(files, folder) else 0
        commands.insert(position, _unittest(files, folder, paths[0]))
    if files.has(joined(folder, "src")):  # which nothing may have installed
        commands += [f"PYTHONPATH=src {command}" for command in commands]
    found = list(filter(None, (scope.candidate(command, folder) for command in commands)))
    yield found[0]._replace(ways=tuple(way for each in found for way in each.ways))


def _pytest(paths: list[str], other_projects: list[str]) -> str:
    """It finds no tests.py by itself."""
    names = [posixpath.basename(path) for path in paths]
    named = paths if set(names) <= {"tests.py", "test.py"} else []
    return shlex.join(["pytest", "-q", *named, *(f"--ignore={each}" for each in other_projects)])


def _unittest(files: ProjectFiles, folder: str, path: str) -> str:
    package = posixpath.dirname(path)
    if all(files.find(joined(folder, each), "__init__.py") for each in upwards(package)[:-1]):
        return "python3 -m unittest"
    return f"python3 -m unittest discover -s {shlex.quote(package)}"
