"""Records what pytest and unittest run. It is loaded by the project's Python, 3.8 or newer.

`ralph_git/gate/runners/probes.py` describes the records.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Iterator

TYPE_CHECKING = False  # importing `typing` would slow down every Python that a check starts
if TYPE_CHECKING:
    from typing import Any

DIRECTORY = os.environ.get("RALPH_RESULTS", "")
SEVERITY = ["passed", "skipped", "failed"]


class Session:
    """One run of a test runner. A runner that its tests start is not recorded."""

    is_running = False

    def __init__(self) -> None:
        self.tests: dict[tuple[str, str], dict[str, str]] = {}
        self.path = f"{DIRECTORY}/{os.getpid()}-{os.urandom(4).hex()}.jsonl"

    def start(self) -> None:
        Session.is_running = True
        self.write([{"event": "start"}])

    def add(self, file: str, status: str, message: str = "", **name: str) -> None:
        key = (file, str(name))
        earlier = self.tests.get(key, {}).get("status")
        if earlier not in SEVERITY or SEVERITY.index(status) > SEVERITY.index(earlier):
            self.tests[key] = {"file": file, "status": status, "message": message[:1000], **name}

    def end(self) -> None:
        Session.is_running = False
        self.write([*self.tests.values(), {"event": "end"}])

    def write(self, records: list[dict[str, str]]) -> None:
        import json

        if os.access(DIRECTORY, os.W_OK):
            with open(self.path, "a", encoding="ascii") as file:
                file.writelines(json.dumps(record) + "\n" for record in records)


def restore_environment() -> None:
    """Let the tests, and the programs that they start, see the user's own variables."""
    import json

    for name, added in json.loads(os.environ.pop("RALPH_ADDED", "{}")).items():
        value = os.environ.pop(name, "")
        if rest := value.replace(added + os.pathsep, "").replace(added, "").strip():
            os.environ[name] = rest


class PytestPlugin:
    def pytest_sessionstart(self, session: Any) -> None:
        self.session, self.root = Session(), str(session.config.rootdir)
        self.session.start()

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.add(report, "unloaded" if report.failed else "skipped")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.skipped and type(report).__name__.lower() == "subtestreport":
            return  # the other subtests ran
        if report.failed or report.skipped or (report.passed and report.when == "call"):
            self.add(report, report.outcome)

    def pytest_sessionfinish(self) -> None:
        self.session.end()

    def add(self, report: Any, status: str) -> None:
        file, _, name = report.nodeid.partition("::")
        crash = getattr(report.longrepr, "reprcrash", None)
        message = crash.message if crash else str(report.longrepr or "").rpartition("\n")[2]
        message = getattr(report.longrepr, "errorstring", message)  # of a fixture that is missing
        self.session.add(os.path.join(self.root, file), status, message, name=name)


def hook_pytest(config: Any) -> None:
    original = config.PytestPluginManager.__init__

    def init(manager: Any, *arguments: Any, **options: Any) -> None:
        original(manager, *arguments, **options)
        restore_environment()
        if not Session.is_running:
            manager.register(PytestPlugin())

    config.PytestPluginManager.__init__ = init


def hook_unittest(runner: Any) -> None:
    run, start_test = runner.TextTestRunner.run, runner.TextTestResult.startTest

    def recording_start(result: Any, test: Any) -> None:
        vars(result).setdefault("_ralph_started", []).append(unittest_place(test))
        start_test(result, test)

    def recording_run(self: Any, suite: Any) -> Any:
        if Session.is_running:
            return run(self, suite)
        restore_environment()
        (session := Session()).start()
        result = run(self, suite)
        for (file, id), status, message in unittest_outcomes(result):
            session.add(file, status, message, id=id)
        session.end()
        return result

    runner.TextTestRunner.run, runner.TextTestResult.startTest = recording_run, recording_start


def unittest_outcomes(result: Any) -> Iterator[tuple[tuple[str, str], str, str]]:
    # Django's --debug-sql adds a third item.
    problems = [problem[:2] for problem in (*result.errors, *result.failures)]
    problems += [(test, "") for test in result.unexpectedSuccesses]
    stand_ins = ("_FailedTest", "_ErrorHolder")  # for a module or a class that could not start
    unloaded = {unittest_place(test) for test, _ in problems if type(test).__name__ in stand_ins}
    for place in vars(result).get("_ralph_started", ()):
        if place not in unloaded:
            yield place, "passed", ""
    for test, _ in (*result.skipped, *result.expectedFailures):
        if not hasattr(test, "test_case"):  # the other subtests ran
            yield unittest_place(test), "skipped", ""
    for test, trace in problems:
        place = unittest_place(getattr(test, "test_case", test))
        lines = [line for line in trace.splitlines()[1:] if line[:1].strip()]
        yield place, "unloaded" if place in unloaded else "failed", " ".join(lines)


def unittest_place(test: Any) -> tuple[str, str]:
    """Return a test's file and id."""
    id, module = test.id(), sys.modules.get(type(test).__module__)
    if module and not module.__name__.startswith(("unittest", "doctest")):
        return os.path.abspath(getattr(module, "__file__", "")), id
    id = id.split(".", 3)[-1] if id.startswith("unittest.loader.") else id
    parts = id.rpartition("(")[2].rstrip(")").split(".")
    names = (os.path.join(*parts[:length]) + ".py" for length in range(len(parts), 0, -1))
    files = (os.path.abspath(os.path.join(folder, name)) for name in names for folder in sys.path)
    return next(filter(os.path.isfile, files), ""), id


class AfterImport:
    """Calls a function once a module has been imported, and imports nothing itself."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.hooks:
            return None
        hook = self.hooks.pop(name)
        from importlib.machinery import PathFinder, SourceFileLoader

        class HookingLoader(SourceFileLoader):
            def exec_module(self, module: Any) -> None:
                super().exec_module(module)
                hook(module)

        spec = PathFinder.find_spec(name, path)
        if not (spec and isinstance(spec.loader, SourceFileLoader)):
            return None
        spec.loader = HookingLoader(name, spec.loader.path)
        return spec


def load_next_sitecustomize() -> None:
    """Load the sitecustomize module that this one hides, if there is one."""
    here, this = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    try:
        importlib.import_module(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if os.environ.get("RALPH_ADDED"):
    hooks = {"_pytest.config": hook_pytest, "unittest.runner": hook_unittest}
    sys.meta_path.insert(0, AfterImport(hooks))
load_next_sitecustomize()
