"""The checks that a folder has by its task runner, or by the custom of its language."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ralph_git.gate.detect import cmake, environment, node_packages, python_tests, tasks
from ralph_git.gate.detect.candidates import CheckCandidate, Scope
from ralph_git.gate.detect.files import ProjectFiles, is_aside, is_within, table, upwards
from ralph_git.gate.detect.tools import KINDS, Kind
from ralph_git.gate.shell import joined
from ralph_git.model.found import Part
from ralph_git.text import relative_to


class Custom(NamedTuple):
    manifests: str  # globs, of which one must match in the folder
    command: str | Callable[[str], str]  # or what makes it from the manifest
    sign: str = ""  # globs, of which one must match too
    text: str = ""  # a pattern that the manifest must have
    includes_inner: bool = False  # it also checks the folders below that have such a manifest


_PYTHON = "pyproject.toml setup.py setup.cfg requirements.txt"
_NAMES_FILES = r"(\n(?!\[).*)*?\n(files|packages) *="  # in the same section
_GRADLE = "settings.gradle* build.gradle*"
# Of the commands for a folder's tests, a later one is tried if the earlier ones are of no use.
_CUSTOMS = (
    Custom("Cargo.toml", "cargo build --workspace", includes_inner=True),  # with no cfg(test)
    Custom("Cargo.toml", "cargo clippy --workspace", "*clippy.toml", includes_inner=True),
    Custom("Cargo.toml", "cargo fmt --all --check", "*rustfmt.toml", includes_inner=True),
    Custom("Cargo.toml", "cargo test --workspace --no-fail-fast", text=r"\[workspace"),
    Custom("Cargo.toml", "cargo test --no-fail-fast", includes_inner=True),
    Custom("go.mod", "go vet ./..."),
    Custom("go.mod", "golangci-lint run", ".golangci.*"),
    Custom("go.mod", "go test ./..."),
    Custom("pom.xml", "./mvnw -q test", "mvnw", includes_inner=True),
    Custom("pom.xml", "mvn -q test", includes_inner=True),
    Custom(_GRADLE, "./gradlew test", "gradlew", includes_inner=True),
    Custom(_GRADLE, "gradle test", "settings.gradle* src", includes_inner=True),
    Custom("build.sbt", "sbt test", includes_inner=True),
    Custom("Gemfile", "bundle exec rubocop", ".rubocop.yml"),
    Custom(".rspec", "bundle exec rspec"),
    Custom("Gemfile", "bundle exec rspec", "spec"),
    Custom("Gemfile", "bin/rails test", "bin/rails"),
    Custom("Rakefile", "bundle exec rake test", "test"),
    Custom("composer.json", "phpcs", "*phpcs.xml*"),
    Custom("composer.json", "phpstan", "phpstan*.neon*"),
    Custom("composer.json", "pest", "tests/Pest.php"),
    Custom("phpunit*.xml*", "phpunit"),
    Custom("mix.exs", "mix test", includes_inner=True),
    Custom("CMakeLists.txt", cmake.command, includes_inner=True),
    Custom("*.sln *.slnx *Test*.csproj", "dotnet test", includes_inner=True),
    Custom("Package.swift", "swift test"),
    Custom("pubspec.yaml", "flutter test", "test", text="flutter:"),
    Custom("pubspec.yaml", "dart test", "test"),
    Custom("build.zig", "zig build test", text='"test"'),
    Custom("deno.json*", "deno test"),
    Custom("pyproject.toml", "ruff check", text=r"\[tool\.ruff"),
    Custom(_PYTHON, "ruff check", "*ruff.toml"),
    Custom(_PYTHON, "flake8", ".flake8"),
    Custom("pyproject.toml", "mypy", text=rf"\[tool\.mypy\](?={_NAMES_FILES})"),
    Custom("pyproject.toml", "mypy .", text=rf"\[tool\.mypy\](?!{_NAMES_FILES})"),
    Custom(_PYTHON, "mypy .", "*mypy.ini"),
    Custom(_PYTHON, "pyright", "pyrightconfig.json"),
)
# Of each row, the first name that a task runner has is taken.
_TASKS: tuple[tuple[Kind, str], ...] = (
    ("build", "build"),
    ("lint", "lint:check lint-check lint"),
    ("lint", "format:check format-check fmt:check fmt-check check-format"),
    ("types", "typecheck type-check check-types check:types types:check test:types typing mypy"),
    ("tests", "test tests test:unit unit check"),
)
_SCRIPTS = ("scripts/test", "scripts/test.sh", "script/test", "test.sh", "run_tests.sh")
_NODE_TEST = re.compile(r"\.test\.[cm]?js$")
_RUNNERS = (tasks.MAKE, *tasks.OTHERS, tasks.NODE)
_MANIFESTS = [glob for each in _CUSTOMS for glob in each.manifests.split()]
_MANIFESTS += [name for runner in _RUNNERS for name in runner.files]
MANIFEST = re.compile("|".join(re.escape(each).replace(r"\*", ".*") for each in set(_MANIFESTS)))


def candidates(scope: Scope, root: str) -> Iterator[CheckCandidate]:
    """Yield those of each folder from `root` down. Outer folders come first."""
    files, python = scope.files, python_tests.by_folder(scope.files, root)
    inner = (f for f in files.names if is_within(f, root) and not is_aside(f, root))
    folders = {root, *python, *(f for f in inner if any(map(MANIFEST.fullmatch, files.names[f])))}
    for folder in sorted(folders):
        found = [*_of_task_runners(scope, folder, root), *_of_customs(scope, folder, root)]
        found += python_tests.candidates(scope, folder, python)
        found += _without_a_script(scope, folder) if not found else ()
        yield from (each._replace(is_spare=each.kind == "tests") for each in found)


def _of_task_runners(scope: Scope, folder: str, root: str) -> Iterator[CheckCandidate]:
    files = scope.files
    found = [workspace_build(scope, folder)]
    kinds = [kind for kind in KINDS if not (kind == "build" and found[0])]
    if folder == root and _is_built_by_make(files, folder):
        found.append(scope.candidate("make", folder, "build"))
    for runner in _RUNNERS:
        # A Makefile further down belongs to the one above.
        if folder == root or runner.language or _has_own_manifest(files, folder):
            names = (
                name for kind, name in _task_names(files, runner, folder, root) if kind in kinds
            )
            found += (scope.candidate(_command(files, runner, folder, x), folder) for x in names)
    if script := files.find(folder, *_SCRIPTS):
        found.append(scope.candidate(f"./{relative_to(script, folder)}", folder, "tests"))
    return filter(None, found)


def _task_names(
    files: ProjectFiles, runner: tasks.Runner, folder: str, root: str
) -> Iterator[tuple[Kind, str]]:
    """Leave the lint, types and build of a workspace's member to its root, if that has them."""
    known = runner.tasks_in(files, folder)
    outer = (each for each in upwards(folder)[1:] if known and is_within(each, root))
    above = {name for each in outer for name in runner.tasks_in(files, each)}
    for kind, row in _TASKS:
        names = [name for name in row.split() if name in known]
        if names and (kind == "tests" or above.isdisjoint(row.split())):
            yield kind, names[0]


def _is_built_by_make(files: ProjectFiles, folder: str) -> bool:
    """In C, the first target is the build."""
    known = tasks.MAKE.tasks_in(files, folder)
    if not known or "build" in known or files.find(folder, "CMakeLists.txt"):
        return False
    return any(map(Part(folder, "c").has, files.paths)) and not _has_own_manifest(files, folder)


def workspace_build(scope: Scope, folder: str) -> CheckCandidate | None:
    manager = environment.node_manager(scope.files, folder)
    command = node_packages.build_before_tests(scope.files, folder, manager)
    return scope.candidate(command, folder, "build") if command else None


def _command(files: ProjectFiles, runner: tasks.Runner, folder: str, name: str) -> str:
    if runner is not tasks.NODE:
        return f"{runner.command} {name}"
    manager = environment.node_manager(files, folder)
    return f"{manager} test" if name == "test" and manager != "bun" else f"{manager} run {name}"


def _has_own_manifest(files: ProjectFiles, folder: str) -> bool:
    return any(
        files.find(folder, *each.manifests.split()) for each in _CUSTOMS if not each.includes_inner
    )


def _of_customs(scope: Scope, folder: str, root: str) -> Iterator[CheckCandidate]:
    files = scope.files
    for custom in _CUSTOMS:
        manifests = custom.manifests.split()
        manifest = files.find(folder, *manifests)
        if not manifest or not re.search(custom.text, files.text(manifest)):
            continue
        if custom.sign and not files.find(folder, *custom.sign.split()):
            continue
        above = (each for each in upwards(folder)[1:] if is_within(each, root))
        if custom.includes_inner and any(files.find(each, *manifests) for each in above):
            continue
        command = custom.command
        if callable(command):
            command = command(files.text(manifest))
        yield from filter(None, [scope.candidate(command, folder)])


def _without_a_script(scope: Scope, folder: str) -> Iterator[CheckCandidate]:
    """For JavaScript tests that no script runs."""
    files = scope.files

    def owner(path: str) -> str:
        return next((each for each in upwards(path)[1:] if files.find(each, "package.json")), "")

    if folder != scope.directory or folder not in map(
        owner, filter(_NODE_TEST.search, files.paths)
    ):
        return
    packages = table(files.data(joined(folder, "package.json")), "devDependencies")
    runner = next((each for each in ("vitest run", "jest") if each.split()[0] in packages), "")
    if found := scope.candidate(runner or "node --test", folder):
        yield found._replace(part=Part(folder, "node"))
