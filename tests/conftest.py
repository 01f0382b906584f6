import fake_github
import pytest
from harness import Project
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz",
    max_examples=3000,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail where a program is missing")
    parser.addoption("--update-docs", action="store_true", help="rewrite their generated parts")
    parser.addoption("--record", action="store_true", help="rewrite tests/data/reports")
    parser.addoption("--kills", type=int, default=12, help="how many kills the crash test makes")
    parser.addoption("--no-fork", action="store_true", help="start a new Python for each command")


def pytest_configure(config):
    Project.fork = not config.getoption("--no-fork")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture
def empty(tmp_path):
    """A repository with no commit."""
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def project(empty):
    """A project with no tests. Until a command names a check, the agent's promise is enough."""
    empty.env["RALPH_NO_VERIFY"] = "1"
    empty.commit({"PROMPT.md": "Make it work.\n", "app.txt": "one\n"})
    return empty


@pytest.fixture
def calc(empty):
    """A Python project with one failing test."""
    test = (
        "from calc import add, neg\n\n\n"
        "def test_add():\n    assert add(2, 2) == 4\n\n\n"
        "def test_neg():\n    assert neg(1) == -1\n"
    )
    code = "def add(a, b):\n    return a - b + 1\n\n\ndef neg(a):\n    return -a\n"
    empty.commit({"PROMPT.md": "Fix add.\n", "calc.py": code, "tests/test_calc.py": test})
    return empty


@pytest.fixture
def github(empty):
    """A remote for the project, which the test must name first."""
    with fake_github.serving(empty) as server:
        yield server
