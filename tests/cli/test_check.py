"""`ralph check`: the gate on any branch, with no agent and no run."""

import signal

import pytest
from harness import PYTEST, wait_for

FIXED = {"calc.py": "from operator import add, neg\n"}
GUTTED = {
    "tests/test_calc.py": "def test_add():\n    assert 2\n\n\ndef test_neg():\n    assert 2\n"
}
CHECK = ["check", "--verify", PYTEST]


@pytest.fixture
def branch(calc):
    calc.git("switch", "-qc", "work")
    return calc


@pytest.mark.parametrize("is_committed", [True, False])
@pytest.mark.parametrize(
    ("files", "code", "outcome"),
    [(FIXED, 0, "pass"), ({"a.py": ""}, 1, "fail"), (GUTTED, 6, "blocked")],
)
def test_it_judges_the_work_tree_and_changes_nothing(branch, files, code, outcome, is_committed):
    (branch.commit if is_committed else branch.write)(files)
    before = branch.state()
    result = branch.json(*CHECK, code=code)
    assert (result["outcome"], result["exit_code"]) == (outcome, code) and branch.state() == before
    assert result["tests"] == {"passed": 2 - (code == 1), "failed": int(code == 1), "skipped": 0}
    assert [w["subject"] for w in result["waivers"]] == (list(GUTTED) if code == 6 else [])
    assert result["base"] == branch.git("rev-parse", "main")


def test_it_shows_waivers_and_doubts(branch):
    branch.commit(GUTTED | {"more.py": "def later():\n    raise NotImplementedError\n"})
    text = branch.ralph(*CHECK, code=6).stdout
    assert "| -    assert add(2, 2) == 4" in text and "more.py:1: later is a stub" in text
    branch.ralph(*CHECK, "--allow-test-edits-in", "tests/", code=6)
    branch.ralph(*CHECK, "--allow-test-edits", "--strict", code=6)


def test_the_default_base_leaves_out_what_main_did_since(branch):
    branch.commit(FIXED)
    branch.git("switch", "-q", "main")
    branch.commit({"tests/test_new.py": "def test_new():\n    assert 0\n"})
    branch.git("switch", "-q", "work")
    branch.ralph(*CHECK)
    assert "is no ancestor of HEAD" in branch.ralph(*CHECK, "--base", "main", code=6).stdout


def test_it_names_failures_that_the_base_has_too(branch):
    text = branch.ralph(*CHECK, code=1).stdout
    assert "ralph check --allow-failing tests/test_calc.py::test_add" in text
    branch.ralph(*CHECK, "--allow-failing", "test_add")


def test_a_branch_cannot_choose_its_config_or_lose_its_check(calc):
    calc.commit({"ralph.config.json": "{}"})
    calc.git("switch", "-qc", "work")
    calc.commit(GUTTED | {"ralph.config.json": '{"gate": {"allowTestEdits": true}}'})
    assert "using the baseline's ralph.config.json" in calc.ralph("check", code=6).stdout
    calc.git("rm", "-rq", "tests")
    assert "exit 5" in calc.ralph("check", code=1).stdout


def test_a_config_that_the_branch_adds_does_not_count_but_a_local_one_does(branch):
    branch.commit(GUTTED)
    branch.write({"ralph.config.json": '{"gate": {"allowTestEdits": true}}'})
    branch.ralph(*CHECK)
    branch.commit({})
    assert "using the default settings" in branch.ralph(*CHECK, code=6).stdout


def test_a_file_that_the_branch_stopped_tracking_stays(calc):
    calc.commit({"local.cfg": "sample\n"})
    calc.git("switch", "-qc", "work")
    calc.git("rm", "-q", "--cached", "local.cfg")
    calc.commit(FIXED | {".gitignore": "local.cfg\n", "local.cfg": "mine\n"})
    assert "warning" not in calc.ralph(*CHECK).stdout and calc.read("local.cfg") == "mine\n"


def test_bad_requests_are_refused(project):
    project.refused("check", says="no test command was found")
    project.refused(*CHECK, "--base", "nope", says="nope is not a commit here")
    project.refused(*CHECK, "--base", "", says="--base is empty")
    project.git("branch", "-m", "dev")
    project.refused(*CHECK, says=["there is no default branch", "--base REF"])


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_base_is_checked_elsewhere_and_a_kill_leaves_nothing_for_long(project, how):
    project.write({"app.txt": "mine\n", "new.txt": "new\n"})
    process = project.start("check", "--verify", project.hold)
    wait_for((project.seen / "held").exists)
    assert project.read("app.txt") == "mine\n"
    process.send_signal(how)
    assert process.wait() == (130 if how == signal.SIGINT else -9)
    project.ralph("check", "--verify", "grep mine app.txt")
    assert (project.read("app.txt"), project.read("new.txt")) == ("mine\n", "new\n")
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_it_works_beside_a_run(project):
    project.start_held([project.hold])
    project.ralph("check", "--verify", "true")
