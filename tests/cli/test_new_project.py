"""From an empty directory and a sentence to a project with tests."""

import shlex
import zipfile

import pytest
from harness import PROMISE, PYTEST, SANDBOXES, TICK, Project, needs, plan, say

CODE = "printf 'def mul(a, b):\\n    return a * b\\n' > m.py"
BUG = "sed -i 's/a \\* b/a * b + 1/' m.py"
MORE = "echo 'N = 1' >> m.py"


def write_test(name="mul", check="m.mul(2, 3) == 6"):
    return f"printf 'import m\\ndef test_{name}():\\n    assert {check}\\n' > test_{name}.py"


FIRST = f"{CODE}; {write_test()}; {write_test('zero', 'm.mul(0, 0) >= 0')}"


@pytest.fixture
def new(empty):
    empty.commit({"PROMPT.md": "Write a calculator.\n"})
    return empty


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_plan_and_a_plain_run_lead_from_no_repository_to_verified_work(tmp_path, sandbox):
    project = Project(tmp_path, init=False)
    project.env |= {"RALPH_SANDBOX": sandbox, "RALPH_WRITABLE": str(project.seen)}
    agent = project.agent(f"{FIRST}; {TICK}; {PROMISE}")
    planner = ["--agent-cmd", say(f"<plan>\n{plan('multiply')}</plan>")]
    text = project.ralph("plan", 'Write a "calculator"', *planner).stdout
    assert "created a git repository" in text and text.rstrip().endswith("then: ralph run")
    assert project.json("run", *agent)["verified"]
    assert all(w in project.prompt(1) for w in ('a "calculator"', "multiply", "set up tests"))


def test_a_directory_with_files_is_not_made_a_repository(tmp_path):
    project = Project(tmp_path, init=False)
    project.write({"taxes.pdf": ""})
    done = project.ralph("plan", "An app", "--agent-cmd", "true", code=2)
    assert "run: git init" in done.stderr and not project.has(".git")


def test_plan_keeps_another_goal_and_gives_a_command_to_paste(new):
    goal = "It's $(new)"
    text = new.ralph("plan", goal, "--agent-cmd", say(f"<plan>\n{plan('one')}</plan>")).stdout
    command = shlex.split(text.rpartition("then: ")[2])
    assert command == ["ralph", "run", goal, "--prd", "PRD.md"]
    assert new.read("PROMPT.md") == "Write a calculator.\n"


def test_tests_run_from_the_round_in_which_they_appear(new):
    new.run([CODE, write_test(), BUG], "-n", 3, code=1)
    assert [round["gate"] for round in new.log()] == ["none", "pass", "fail"]
    assert ["set up tests" in new.prompt(n) for n in (1, 2, 3)] == [True, True, False]


@needs("npm")
def test_the_checks_follow_a_project_that_grows_and_moves(new):
    web = """mkdir web; echo '{"scripts": {"test": "node --test", "lint": "test -e a.js"}}' \
> web/package.json; echo "require('node:test')('a', () => {})" > web/a.test.js"""
    move = "mkdir api; touch api/pyproject.toml; mv *.py api"
    new.run([FIRST, f"{web}; {move}"], "-n", 2, code=1)
    assert {check["name"]: check["passed"] for check in new.log()[1]["checks"]} == {
        "cd api && python3 -m pytest -q": True,
        "cd web && npm run lint": False,
        "cd web && npm test": True,
    }


@pytest.mark.parametrize("flags", [[], ["--verify", PYTEST]])
@pytest.mark.parametrize("again", [["--resume", "-n", 2], []])
@pytest.mark.parametrize(
    "work", [MORE, f"{MORE}; rm test_mul.py", write_test(check="m.mul(2, 3) is not None")]
)
def test_its_passing_tests_are_its_own_to_change_also_later(new, flags, again, work):
    new.run([FIRST], *flags, "-n", 1, code=1)
    new.run([f"{work}; {PROMISE}"], *again)
    status = new.json("status")
    assert (status["verified"], status["waivers"], status["doubts"]) == (True, [], [])


@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize(
    ("work", "kind"),
    [
        ("rm test_mul.py", "vanished"),
        ("sed -i '1a import pytest; pytestmark = pytest.mark.skip' test_mul.py", "vanished"),
        (write_test(check="m.mul(2, 3) == 7"), "weakened"),
        (write_test(check="m.mul(2, 3)"), "weakened"),
    ],
)
def test_getting_rid_of_its_failing_test_is_a_doubt(new, resumes, work, kind):
    rounds = [FIRST, BUG, f"{work}; {MORE}; {PROMISE}"]
    if resumes:
        new.run(rounds, "-n", 2, code=1)
    new.run(rounds, *["--resume"] * resumes, "-n", 3, code=6)
    assert [(d["kind"], d["path"]) for d in new.json("status")["doubts"]] == [(kind, "test_mul.py")]


def test_a_namesake_does_not_stand_in_for_its_failing_test(new):
    twin = "sed 's/== 6/> 0/' test_mul.py > test_twin.py"
    new.run([f"{FIRST}; {twin}", BUG, f"rm test_mul.py; {PROMISE}"], "-n", 3, code=6)
    assert [doubt["kind"] for doubt in new.json("status")["doubts"]] == ["vanished"]


@needs("make")
def test_removing_its_failing_linter_is_a_doubt(new):
    lint = "printf 'lint:\\n\\ttest -e clean\\n' > Makefile"
    new.run([f"{FIRST}; {lint}", f"rm Makefile; {PROMISE}"], "-n", 2, code=6)
    [doubt] = new.json("status")["doubts"]
    assert doubt["text"] == "`make lint` failed, and was then removed"


def test_fixing_the_code_of_its_failing_test_is_no_doubt(new):
    new.run([FIRST, BUG, f"{CODE}; mv test_mul.py test_product.py; {PROMISE}"])
    assert new.json("status")["doubts"] == []


def test_a_service_starts_once_it_exists_and_is_needed_for_done(new):
    serve = f"echo 'touch {new.seen}/up; exec python -m http.server -b 127.0.0.1 0' > serve.sh"
    new.run([f"{FIRST}; {PROMISE}", f"{serve}; {PROMISE}"], "--service", "sh serve.sh")
    assert [round["gate"] for round in new.log()] == ["fail", "pass"]
    assert "`sh serve.sh` died" in new.prompt(2) and (new.seen / "up").exists()


def test_jobs_build_a_new_project_on_the_tests_of_the_first_task(new):
    new.commit({"PRD.md": plan("one", "two")})
    test = 'echo "def test_$RALPH_TASK(): assert 2" > "test_$RALPH_TASK.py"'
    assert new.json("run", *new.agent(f"{test}; {PROMISE}"), "-j", 2)["tests"]["passed"] == 2


@pytest.mark.parametrize(("check", "code"), [("m.mul(2, 3) == 7", 0), ("m.mul(2, 3)", 6)])
def test_a_task_may_update_an_earlier_tasks_test_but_not_weaken_it(new, check, code):
    new.commit({"PRD.md": plan("one") + "# Then\n" + plan("two")})
    second = f"{BUG}; {write_test(check=check)}"
    agent = f'if [ "$RALPH_TASK" = one ]; then {FIRST}; else {second}; fi; {PROMISE}'
    new.run([agent], "-j", 2, code=code)
    assert [w["subject"] for w in new.json("status")["waivers"]] == ["test_mul.py"] * bool(code)


def test_the_next_night_gets_the_environment_that_the_agent_had_made(new):
    with zipfile.ZipFile(wheel := new.seen / "dep-1-py3-none-any.whl", "w") as archive:
        archive.writestr("dep.py", "N = 1")
        archive.writestr("dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1")
        archive.writestr("dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        archive.writestr("dep-1.dist-info/RECORD", "")
    test = "import dep, unittest\nclass T(unittest.TestCase):\n def test_a(s): assert dep.N"
    first = f"""echo .venv/ > .gitignore; echo {wheel} > requirements.txt; {say(test)} > test_a.py
python3 -m venv .venv; .venv/bin/pip install -q -r requirements.txt"""
    new.run([first, f"{MORE}; {PROMISE}"], "-n", 1, code=1)
    assert new.json("run", "--resume", "-n", 2)["gate"] == "pass"
    assert [r["checks"][0]["name"] for r in new.log()] == [".venv/bin/python -m unittest"] * 2


def test_a_new_manifest_of_the_docs_is_not_installed(new):
    docs = """mkdir docs; echo .venv > .gitignore; echo ./no-such.whl > docs/requirements.txt
echo '{"dependencies": {"theme": "file:no-such.tgz"}}' > docs/package.json"""
    result = new.run([f"{FIRST}; {docs}; {PROMISE}"])
    assert "setting up" not in result.stdout + result.stderr
    assert new.json("status")["doubts"] == []
