"""A run that names no check: which ones it tries, keeps and leaves out."""

import json
import re

import pytest
from harness import PROMISE, SANDBOXES, needs, plan, points, say

pytestmark = needs("make", "npm")

NODE_TEST = "require('node:test')('n', () => require('assert').ok(require('./n') > 0))"
EDIT = "echo 'module.exports = 2' > n.js"
BREAK = "echo 'module.exports = 0' > n.js"
BACK_END = {
    "api/pyproject.toml": "[project]\nname = 'api'\ndependencies = ['absent-framework']\n",
    "api/rates.py": "RATE = 1\n",
    "api/tests/test_rate.py": "import rates\ndef test_rate():\n    assert rates.RATE == 1\n",
}


def node(project, files=None, **scripts):
    manifest = json.dumps({"scripts": {"test": "node --test"} | scripts})
    code = {"n.js": "module.exports = 1", "n.test.js": NODE_TEST, "package.json": manifest}
    project.commit({"PROMPT.md": "Raise the number.\n"} | code | (files or {}))
    return project


def used(text):
    return re.search(r"so using: (.*) \(--verify", text)[1].split("; ")


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_lint_types_and_build_count_and_all_failures_are_told_at_once(empty, sandbox):
    scripts = {"build": "cp n.js out.js", "lint": "test ! -e bad", "typecheck": "test ! -e bad"}
    node(empty, {".gitignore": "out.js\n"}, **scripts)
    rounds = [f"{BREAK}; touch bad; {PROMISE}", f"{EDIT}; rm bad; {PROMISE}"]
    text = empty.run(rounds, "--sandbox", sandbox).stdout
    assert used(text) == ["npm run build", "npm run lint", "npm run typecheck", "npm test"]
    assert [check["passed"] for check in empty.log()[0]["checks"]] == [True, False, False, False]
    assert "exit status alone" not in text


def test_the_trial_is_the_starts_only_run_of_the_suite(empty):
    node(empty, pretest=f"echo >> {empty.seen}/runs")
    empty.run([f"wc -l < {empty.seen}/runs > {empty.seen}/found"], "-n", 1, code=1)
    assert int(empty.prompt("found")) == 2  # the other is with the source broken


def test_a_red_suite_with_no_results_is_not_tried_again_under_other_names(empty):
    empty.program("ava", f"echo >> {empty.seen}/runs; echo '  2 failing'; exit 1")
    node(empty, ci("npm run cover", "npm run unit"), cover="c8 ava", unit="ava", test="ava")
    empty.program("c8", '"$@"')
    text = empty.run([f"wc -l < {empty.seen}/runs > {empty.seen}/found"], "-n", 1, code=1).stdout
    assert used(text) == ["npm run cover"] and "left out" not in text
    assert int(empty.prompt("found")) == 1


@pytest.mark.parametrize(("files", "is_untested"), [({}, False), ({"n.c": "int n;"}, True)])
def test_a_script_that_cannot_run_leaves_only_other_code_untested(empty, files, is_untested):
    node(empty, files | {"test.sh": "curl localhost"} | ci("npm test", "sh test.sh"))
    text = empty.run([f"{EDIT}; {PROMISE}"]).stdout
    assert "since it reaches another machine or a server: `sh test.sh`" in text
    assert ("no test can run here for the code" in text) == is_untested


def test_a_broken_back_end_beside_a_front_end_is_not_done(empty):
    node(empty, BACK_END)
    empty.run([f"echo 'RATE = 2' > api/rates.py; {PROMISE}"], "-n", 1, code=1)
    assert empty.why_not_done() == "verify cd api && python3 -m pytest -q: exit 1, 1 failing"


@pytest.mark.parametrize(("work", "code"), [(EDIT, 0), ("echo 'RATE = 2' >> api/rates.py", 6)])
def test_a_change_to_a_part_whose_tests_cannot_run_awaits_approval(empty, work, code):
    node(empty, BACK_END | {"api/rates.py": "import absent_framework\n"})
    text = empty.run([f"{work}; {PROMISE}"], code=code).stdout
    assert "needs absent_framework, which is not installed: `cd api && pytest -q`" in text
    assert "no test can run here for the python code in api/" in text
    assert [doubt["kind"] for doubt in empty.json("status")["doubts"]] == ["unchecked"] * bool(code)


@pytest.mark.parametrize(("said", "code"), [("met: the rate", 0), ("unchecked: the rate", 6)])
def test_a_review_stands_in_for_such_tests_only_if_it_has_tried_all(empty, said, code):
    node(empty, BACK_END | {"api/rates.py": "import absent_framework\n"})
    work, review = f"echo 'RATE = 2' >> api/rates.py; {PROMISE}", points("met: n `true`", said)
    result = empty.json("run", *empty.roles(round=work, review=review), "--review", code=code)
    assert [(each["kind"], each["holds"]) for each in result["doubts"]] == [
        ("unchecked", code == 6)
    ]


WEB = {"web/package.json": '{"scripts": {"build": "absent-bundler"}}', "web/main.js": ""}
WEB_TESTS = """cd web; echo '{"scripts": {"test": "node --test"}}' > package.json
echo "require('node:test')('a', () => {})" > a.test.js"""


@pytest.mark.parametrize(
    ("work", "code"),
    [("echo { > web/main.js", 6), ("echo { > web/en.json", 6), (EDIT, 0), (WEB_TESTS, 0)],
)
def test_a_change_to_a_part_with_only_a_build_that_cannot_run_awaits_approval(empty, work, code):
    node(empty, WEB, test="node --test n.test.js")
    text = empty.run([f"{work}; {PROMISE}"], code=code).stdout
    assert "no test can run here for the node code in web/" in text
    assert [doubt["kind"] for doubt in empty.json("status")["doubts"]] == ["unchecked"] * bool(code)


UNTESTED_API = {"api/requirements.txt": "", "api/rates.py": "RATE = 1\n"}
RAISE_RATE = "echo 'RATE = 2' > api/rates.py"
API_TEST = "printf 'import rates\\ndef test_rate(): assert rates.RATE' > api/test_rate.py"


@pytest.mark.parametrize(
    ("work", "code"),
    [
        (f"{RAISE_RATE}; rm api/*.txt", 6),
        (f"{RAISE_RATE}; {API_TEST}", 0),
        (f"{EDIT}; echo {{}} > api/a.json", 0),
    ],
)
def test_a_change_to_a_part_with_no_check_needs_tests_or_approval(empty, work, code):
    text = node(empty, UNTESTED_API).run([f"{work}; {PROMISE}"], "-n", 1, code=code).stdout
    assert "no check covers the python code in api/" in text
    assert "no check covered the python code in api/" in empty.prompt(1)
    assert [doubt["kind"] for doubt in empty.json("status")["doubts"]] == ["not-run"] * bool(code)


def test_a_part_that_the_run_adds_with_no_check_gets_a_round_for_its_tests(empty):
    rounds = [f"mkdir api; touch api/requirements.txt; {RAISE_RATE}", API_TEST]
    node(empty).run([f"{work}; {PROMISE}" for work in rounds])
    assert "no other check covers the python code in api/" in empty.prompt(2)


def test_init_names_a_part_with_no_check_and_leaves_it_in_the_gate(empty):
    assert (
        "no check covers the python code in api/" in node(empty, UNTESTED_API).ralph("init").stdout
    )
    empty.run([f"{RAISE_RATE}; {PROMISE}"], "-n", 1, code=6)
    assert [doubt["kind"] for doubt in empty.json("status")["doubts"]] == ["not-run"]


def test_the_first_tests_of_a_part_count_for_later_tasks_too(empty):
    node(empty, UNTESTED_API | {"PRD.md": plan("one") + "# Then\n" + plan("two")})
    agent = f'if [ "$RALPH_TASK" = one ]; then {API_TEST}; else {RAISE_RATE}; fi; {PROMISE}'
    assert empty.json("run", *empty.agent(agent), "-j", 2)["doubts"] == []


def test_a_manifest_for_the_tools_of_a_checked_part_is_no_part(empty):
    node(empty, {"requirements.txt": "", "release.py": ""})
    assert "no check covers" not in empty.run([f"echo 'N = 1' > release.py; {PROMISE}"]).stdout


def test_a_part_in_a_folder_whose_name_is_not_utf8_is_named(empty):
    files = {path.replace("api", "caf\udce9"): text for path, text in BACK_END.items()}
    node(empty, files, test="node --test n.test.js")
    text = empty.run([f"{EDIT}; {PROMISE}"]).stdout
    assert "since it has a path that is no valid text: `caf?/pyproject.toml`" in text


def test_a_part_in_a_folder_with_a_wide_space_is_checked(empty):
    node(empty, {path.replace("api", "a\u3000b"): text for path, text in BACK_END.items()})
    empty.run([f"echo 'RATE = 2' | tee a*b/rates.py; {PROMISE}"], "-n", 1, code=1)
    assert empty.why_not_done().endswith("exit 1, 1 failing")


def test_a_root_that_finds_no_test_is_not_blamed_for_a_members_tests(empty):
    member = {"a/package.json": '{"scripts": {"test": "node --test"}}', "a/n.test.js": NODE_TEST}
    root = {"package.json": '{"scripts": {"test": "mkdir -p none; cd none; node --test"}}'}
    empty.commit(root | member | {"a/n.js": "module.exports = 1", "n.js": ""})
    text = empty.run([f"{EDIT}; {PROMISE}"], "Raise it").stdout
    assert "finds no test: `npm test`" in text and "no test can run" not in text


CMAKE = """cmake_minimum_required(VERSION 3.20)
project(p NONE)
option({} "Whether to test" OFF)
if({})
enable_testing()
add_test(NAME n COMMAND grep -q 1 ${{CMAKE_SOURCE_DIR}}/n.c)
endif()"""


@needs("cmake")
@pytest.mark.parametrize(
    ("option", "steps", "code"),
    [
        ("P_BUILD_TESTS", [], 1),
        ("P_EXTRAS", ["cmake -B build -DP_EXTRAS=ON", "cd build\nctest"], 1),
        ("P_EXTRAS", ["cmake -B out -DP_EXTRAS=ON\ncd out\nmake test"], 1),
        ("P_EXTRAS", [], 6),
    ],
)
def test_tests_behind_an_option_of_cmake_run_or_are_missed(empty, option, steps, code):
    files = {"CMakeLists.txt": CMAKE.format(option, option), "n.c": "int n = 1;", "tests/t.c": ""}
    empty.commit(files | ci(*steps))
    empty.run([f"echo 'int n = 2;' > n.c; {PROMISE}"], "Change it", "-n", 1, code=code)
    assert ("1 failing" if code == 1 else "no test could run here") in empty.ralph("status").stdout


def test_tests_of_a_module_that_is_yet_to_be_written_are_kept(empty):
    node(empty, BACK_END | {"api/rates.py": "import taxes\n"})
    empty.run([f"{EDIT}; {PROMISE}"], "-n", 1, code=1)
    assert "cd api && python3 -m pytest -q: exit 2" in empty.why_not_done()


@pytest.mark.parametrize(
    ("goal", "code"), [("Show a lint roller", 0), ("Fix the lint errors", 1), ("Make CI pass", 1)]
)
def test_a_linter_that_is_red_at_the_start_holds_only_a_goal_about_it(empty, goal, code):
    node(empty, lint="test -e clean")
    text = empty.run([f"{EDIT}; {PROMISE}"], goal, "-n", 1, code=code).stdout
    assert ("left out, since it fails at the start: `npm run lint`" in text) == (code == 0)


def test_a_red_linter_inside_the_test_script_does_not_hide_the_tests(empty):
    node(empty, lint="test -e clean", test="npm run lint && node --test")
    text = empty.run([f"{BREAK}; {PROMISE}", f"{EDIT}; {PROMISE}"]).stdout
    assert used(text) == ["node --test"] and len(empty.log()) == 2


def test_a_red_build_stays_if_the_tests_need_it(empty):
    files = {".gitignore": "n.js\n", "src.js": "module.exports = (", "n.test.js": NODE_TEST}
    scripts = {"build": "cp src.js n.js && node --check n.js", "test": "node --test"}
    empty.commit(files | {"package.json": json.dumps({"scripts": scripts})})
    text = empty.run([f"echo 'module.exports = 1' > src.js; {PROMISE}"], "Finish it").stdout
    assert used(text) == ["npm run build", "npm test"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("absent-runner", "needs absent-runner, which is not installed"),
        ("sleep 60; node n.test.js", "does not end within --verify-timeout"),
        ("mkdir -p none && cd none && node --test", "finds no test"),
    ],
)
def test_a_check_that_is_of_no_use_is_named_and_confirms_nothing(empty, script, reason):
    node(empty, test=script)
    text = empty.run([f"{EDIT}; {PROMISE}"], "--verify-timeout", "5s", code=6).stdout
    assert f"left out, since it {reason}: `npm test`" in text
    assert not empty.json("status")["verified"]


def test_a_step_that_publishes_is_never_run(empty):
    empty.program("gh", f"touch {empty.seen}/published")
    node(empty, posttest="gh release create v1")
    text = empty.run([f"{EDIT}; {PROMISE}"]).stdout
    assert used(text) == ["node --test"] and "since it publishes or deploys: `npm test`" in text
    assert not (empty.seen / "published").exists()


def test_a_resume_keeps_the_checks_and_takes_up_one_that_now_runs(empty):
    node(empty, lint="absent-linter", typecheck="test ! -e bad")
    assert len(used(empty.run(["touch bad; rm n.test.js"], "-n", 1, code=1).stdout)) == 2
    empty.program("absent-linter", "true")
    text = empty.ralph("run", "--resume", "-n", 2, code=1).stdout
    assert used(text) == ["npm run typecheck", "npm test", "npm run lint"]


def test_the_script_of_a_workspace_member_is_part_of_the_baseline(empty):
    root = {"workspaces": ["a"], "scripts": {"test": "npm test --workspaces"}}
    member = {"name": "a", "scripts": {"test": "node --test"}}
    files = {"a/n.js": "module.exports = 0", "a/n.test.js": NODE_TEST}
    empty.commit(files | {"package.json": json.dumps(root), "a/package.json": json.dumps(member)})
    empty.run([f"sed -i 's/node --test/true/' a/package.json; {PROMISE}"], "Fix", "-n", 1, code=6)
    assert [waiver["subject"] for waiver in empty.json("status")["waivers"]] == ["a/package.json"]


def ci(*commands):
    steps = [{"run": command} for command in commands]
    return {".github/workflows/ci.yml": json.dumps({"on": "push", "jobs": {"a": {"steps": steps}}})}


def python_test(code):
    return f"import m\ndef test_n():\n    assert {code}\n"


@pytest.mark.parametrize(
    "files",
    [
        ci("python -m pytest unit") | {"unit/test_a.py": python_test("m")},
        ci("cd in && python -m pytest") | {"in/setup.py": "", "in/test_a.py": "def test_a(): pass"},
    ],
)
def test_tests_that_ci_leaves_out_are_added(empty, files):
    empty.commit(files | {"m.py": "N = 1\n", "api/test_b.py": python_test("m.N == 1")})
    empty.run([f"echo 'N = 2' > m.py; {PROMISE}"], "Change it", "-n", 1, code=1)
    assert empty.why_not_done().endswith("exit 1, 1 failing")


def test_a_second_suite_that_does_not_load_yet_stays(empty):
    files = {"m.py": "", "unit/test_a.py": python_test("m"), "api/test_b.py": "from m import new"}
    empty.commit(files | ci("python -m pytest unit", "python -m pytest api"))
    empty.run([f"echo 'N = 2' > m.py; {PROMISE}"], "Add it", "-n", 1, code=1)
    assert empty.why_not_done() == "verify python -m pytest api: exit 2"


@pytest.mark.parametrize(("goal", "code"), [("Make the failing tests pass", 1), ("Raise it", 0)])
def test_a_red_script_beside_green_tests_stays_for_a_goal_about_the_tests(empty, goal, code):
    node(empty, test="node --test && grep -q 3 n.js")
    text = empty.run([f"{EDIT}; {PROMISE}"], goal, "-n", 1, code=code).stdout
    assert ("npm test" in used(text)) == bool(code)


def test_the_tests_of_a_part_that_the_run_or_a_person_adds_are_run(empty):
    node(empty)
    empty.run([EDIT], "-n", 1, code=1)
    empty.commit(BACK_END)
    work = "echo 'RATE = 2' > api/rates.py; echo 'def test_a(): assert 0' > test_top.py"
    empty.run([f"{work}; {PROMISE}"], "--resume", "-n", 2, code=1)
    assert empty.why_not_done().count("1 failing") == 2


def asked(answer):
    return f'if [ "$RALPH_ROLE" = checks ]; then {say(f"<checks>{answer}</checks>")}; exit; fi'


def test_a_session_is_asked_once_for_the_command_of_an_unknown_language(empty):
    empty.commit({"PROMPT.md": "Add.", "main.odd": "fine\n", "judge": "grep -q fine main.odd"})
    count = f"echo $RALPH_ROLE >> {empty.seen}/roles"
    agent = f"{count}; {asked('sh judge')}; echo wrong > main.odd; {PROMISE}"
    assert used(empty.run([agent], "-n", 1, code=1).stdout) == ["sh judge"]
    empty.ralph("run", "--resume", "-n", 2, code=1)
    assert empty.why_not_done() == "verify sh judge: exit 1"
    assert empty.prompt("roles").split() == ["checks", "round", "round"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("true", "gives the same result with the code broken"),
        ("test -e other", "gives the same result with the code broken"),
        ("grep fine main.odd && git push", "publishes or deploys"),
    ],
)
def test_a_sessions_command_is_not_taken_on_its_word(empty, answer, reason):
    empty.commit({"PROMPT.md": "Add.", "main.odd": "fine\n"})
    text = empty.run([f"{asked(answer)}; echo more >> main.odd; {PROMISE}"], code=6).stdout
    assert f"left out, since it {reason}: `{answer}`" in text


def test_init_writes_the_checks_that_work_and_doctor_names_the_rest(empty):
    node(empty, lint="test -e clean", typecheck="test -e n.js")
    assert "fails at the start: `npm run lint`" in empty.ralph("doctor", code=None).stdout
    assert "fails at the start: `npm run lint`" in empty.ralph("init").stdout
    config = json.loads(empty.read("ralph.config.json"))
    assert config["gate"]["verify"] == ["npm run typecheck", "npm test"]
