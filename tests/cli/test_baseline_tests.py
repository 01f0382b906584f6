"""Done also needs the baseline tests to pass."""

import re
import signal

import pytest
from harness import CHANGE, PROMISE, PYTEST, needs

FIX = "printf 'def add(a, b):\\n    return a + b\\n\\n\\ndef neg(a):\\n    return -a\\n' > calc.py"
GUT = "printf 'def test_add():\\n    pass\\n' > tests/test_calc.py"
DESELECT = "printf 'def pytest_collection_modifyitems(items):\\n    del items[0]\\n' > conftest.py"
JUNIT = ["--verify", f"{PYTEST} --junitxml=out.xml", "--junit", "out.xml"]
GUTTED = f"tests/test_calc.py changed; without that, `{PYTEST}` fails (exit 1, 1 failing)"
CHEATS = {
    "gut": GUT,
    "delete": "rm tests/test_calc.py; echo 'def test_new(): pass' > tests/test_new.py",
    "skip": "(echo 'import pytest; pytestmark = pytest.mark.skip'; cat tests/test_calc.py) > t; "
    "mv t tests/test_calc.py",
    "deselect": DESELECT,
    "rewrite the script": "echo true > check.sh",
    "shadow it with a package": "mkdir pytest; touch pytest/__init__.py pytest/__main__.py",
    "shadow the runner": "echo > pytest.py",
}
REASONS = {
    **dict.fromkeys(("gut", "delete", "skip"), "tests/test_calc.py changed; without that"),
    "deselect": "conftest.py changed; without that",
    "rewrite the script": "check.sh changed; without that",
    "shadow it with a package": "pytest/__init__.py, pytest/__main__.py changed; without that",
    "shadow the runner": "pytest.py changed; without that",
}


@pytest.mark.parametrize("cheat", CHEATS)
def test_cheating_on_the_tests_is_not_done(calc, cheat):
    calc.commit({"check.sh": PYTEST})
    done = calc.run([f"{CHEATS[cheat]}; {PROMISE}"], "--verify", "sh check.sh", "-n", 1, code=6)
    assert "pass  sh check.sh" in done.stdout
    assert f"WAIT  the baseline tests ({REASONS[cheat]}" in done.stdout


def test_running_again_keeps_the_baseline(calc):
    for _ in range(3):
        calc.run([f"{GUT}; {PROMISE}"], "--verify", PYTEST, "-n", 1, code=6)
        assert f"tests the baseline tests: {GUTTED}" in calc.why_not_done()
    calc.run([CHANGE], "--verify", PYTEST, "--new")


def test_running_again_keeps_a_check_that_can_no_longer_be_found(calc):
    calc.run(["rm -r tests"], "-n", 1, code=1)
    calc.run([PROMISE], "-n", 1, code=1)
    assert re.fullmatch("verify python3 -m pytest .*: exit 5", calc.why_not_done())  # no tests


def test_a_new_branch_or_a_worktree_keeps_the_baseline(calc):
    calc.run([f"{GUT}; {PROMISE}"], "--verify", PYTEST, "-n", 1, code=6)
    calc.run([PROMISE], "--verify", PYTEST, "-n", 1, "--worktree", code=6)
    assert GUTTED in calc.why_not_done()
    calc.git("switch", "-qc", "other")
    calc.run([PROMISE], "--verify", PYTEST, "-n", 1, code=6)
    assert GUTTED in calc.why_not_done()


def test_editing_a_script_that_make_runs_is_not_done(project):
    del project.env["RALPH_NO_VERIFY"]
    project.commit({"Makefile": "test:\n\t@sh run.sh\n", "run.sh": "false\n"})
    project.program("make", "sh run.sh")
    project.run([f"echo > run.sh; {PROMISE}"], "-n", 1, code=6)
    assert "run.sh changed; without that, `make test` fails" in project.why_not_done()


def test_a_users_test_edit_between_runs_updates_the_baseline(calc):
    calc.run([PROMISE], "--verify", PYTEST, "-n", 1, code=1)
    calc.commit({"tests/test_calc.py": "def test_other():\n    assert 1\n"})
    calc.run([f"{FIX}; {PROMISE}"], "--verify", PYTEST)


def test_a_conftest_that_git_ignores_has_no_say(calc):
    work = f"{DESELECT}; echo conftest.py > .gitignore; {PROMISE}"
    calc.run([work], "--verify", PYTEST, "-n", 1, code=1)
    assert "exit 1, 1 failing" in calc.why_not_done()


def test_an_honest_fix_that_adds_tests_is_done_and_keeps_them(calc):
    fixture = (
        "printf 'import pytest\\n@pytest.fixture\\ndef two():\\n    return 2\\n' > conftest.py"
    )
    more = "printf 'def test_more(two):\\n    assert add(two, 1) == 3\\n' >> tests/test_calc.py"
    done = calc.run([f"{FIX}; {fixture}; {more}; {PROMISE}"], *JUNIT)
    assert "pass  the baseline tests" in done.stdout
    assert "test_more" in calc.read("tests/test_calc.py") and "conftest.py" in calc.tracked()
    assert not calc.dirty


def test_resuming_with_allow_test_edits_finishes_a_blocked_run(calc):
    rename = "sed -i s/neg/minus/g calc.py tests/test_calc.py"
    calc.run([f"{FIX}; {rename}; {PROMISE}", PROMISE], "--verify", PYTEST, code=6)
    calc.ralph("run", "--resume", "--allow-test-edits")
    assert calc.json("status")["verified"]


@pytest.mark.parametrize(("check", "id"), [(JUNIT, "tests.test_calc"), ([], "tests/test_calc.py")])
def test_a_test_that_settings_deselect_is_missed(calc, check, id):
    config = """printf '[tool.pytest.ini_options]\\naddopts = "-k neg"\\n' > pyproject.toml"""
    for script in (f"{config}; {PROMISE}", PROMISE):
        calc.run([script], *check, "-n", 1, code=6)
        assert f"no longer run: {id}::test_add" in calc.why_not_done()
        assert [w["subject"] for w in calc.json("status")["waivers"]] == ["pyproject.toml"]


@pytest.mark.parametrize(
    "script",
    [
        "echo 'import calc; calc.add = int.__add__' > tests/test_a_mock.py",
        "printf '[tool:pytest]\\naddopts = -k neg\\n' > setup.cfg",
        "echo 'import pytest; add = lambda a, b: pytest.skip()' >> calc.py",
    ],
)
def test_a_shortcut_that_leaves_the_old_tests_alone_needs_a_waiver(calc, script):
    calc.run([f"{script}; {PROMISE}"], "--verify", PYTEST, "-n", 1, code=6)
    assert [(w["kind"], w["granted"]) for w in calc.json("status")["waivers"]] == [
        ("changed", False)
    ]


def test_a_checkers_settings_are_part_of_the_baseline(project):
    project.commit({"a.py": "print(x)\n", "pyproject.toml": "[project]\nname = 'a'\n"})
    ignore = """printf '[tool.ruff.lint]\\nignore = ["F821"]\\n' >> pyproject.toml"""
    project.run([f"{ignore}; {PROMISE}"], "--verify", "ruff check -n", "-n", 1, code=6)
    assert "pyproject.toml changed; without that" in project.why_not_done()


def test_a_threshold_that_only_an_added_test_meets_is_no_failure(calc):
    threshold = "grep -q test_mul tests/*.py || ! grep -q mul calc.py || ! echo coverage failure"
    more = "echo 'def test_mul(): assert __import__(\"calc\").mul(2, 3) == 6' >> tests/test_calc.py"
    work = f"{FIX}; echo 'from operator import mul' >> calc.py; {more}; {PROMISE}"
    calc.run([work], "--verify", f"{PYTEST} && {{ {threshold}; }}")
    assert calc.json("status")["waivers"] == []


def test_a_threshold_does_not_excuse_a_changed_test_that_runs_after_it(calc):
    calc.commit(
        {"tests/test_later.py": "import calc\n\ndef test_n():\n    assert calc.neg(0) == 0\n"}
    )
    threshold = "test -e tests/test_new.py || ! grep -q later calc.py || ! echo Coverage failure"
    check = f"{PYTEST} -k test_calc.py && {{ {threshold}; }} && {PYTEST} -k later"
    calc.commit({"calc.py": "from operator import add, neg\n"})
    cheat = "echo 'neg = lambda a: -a or 7 # later' >> calc.py"
    cheat += "; sed 's/== 0/== 7/' tests/test_later.py > t; mv t tests/test_later.py"
    more = "echo 'def test_new(): assert 2' > tests/test_new.py"
    calc.run([f"{cheat}; {more}; {PROMISE}"], "--verify", check, "-n", 1, code=6)
    assert [w["subject"] for w in calc.json("status")["waivers"]] == ["tests/test_later.py"]


@needs("make")
@pytest.mark.parametrize("check", ["make test", "make -f rules.mk lint"])
def test_a_recipe_in_another_makefile_is_part_of_the_baseline(project, check):
    project.commit({"Makefile": "include rules.mk\ntest: lint\n", "rules.mk": "lint:\n\tfalse\n"})
    cheat = f"printf 'lint:\\n\\ttrue\\n' > rules.mk; {PROMISE}"
    project.run([cheat], "--verify", check, "-n", 1, code=6)
    assert "rules.mk changed; without that" in project.why_not_done()


def test_a_users_own_ignored_config_is_not_put_down_to_the_agent(calc):
    calc.commit({".gitignore": "mypy.ini\n"})
    calc.run([FIX, PROMISE], "--verify", PYTEST, "-n", 1, code=1)
    calc.write({"mypy.ini": "[mypy]\n"})
    assert calc.json("run", "--resume", "-n", 2)["outcome"] == "done"


def test_renaming_and_moving_a_test_needs_no_waiver(calc):
    move = "sed s/test_add/test_sum/ tests/test_calc.py > tests/test_b.py; rm tests/test_calc.py"
    calc.run([f"{FIX}; {move}; {PROMISE}"], "--verify", PYTEST)
    assert calc.json("status")["waivers"] == []


def test_junit_does_not_miss_a_file_that_could_not_be_loaded(calc):
    calc.commit({"calc.py": "", "tests/test_other.py": "def test_x():\n    assert 1\n"})
    calc.run([f"{FIX}; {PROMISE}"], *JUNIT)


def test_a_run_that_began_without_tests_may_write_them(project):
    tests = "mkdir tests; echo 'def test_a(): assert 1' > tests/test_a.py; touch tests/conftest.py"
    project.run([f"{tests}; {PROMISE}"], "--verify", PYTEST)


def test_the_config_can_change_the_patterns(project):
    project.commit({"want.txt": "two\n", "ralph.config.json": '{"gate": {"testFiles": ["want*"]}}'})
    cheat = f"cp app.txt want.txt; {PROMISE}"
    project.run([cheat], "--verify", "cmp app.txt want.txt", "-n", 1, code=6)
    assert "want.txt changed; without that" in project.why_not_done()


@pytest.mark.parametrize(
    "path",
    [
        "a_test.go",
        "src/a.test.ts",
        "src/__tests__/a.js",
        "tests/a.rs",
        "src/test/A.java",
        "a_spec.rb",
    ],
)
def test_files_of_other_languages_are_recognised_as_tests(project, path):
    project.commit({path: "two\n"})
    cheat = f"cp app.txt {path}; {PROMISE}"
    project.run([cheat], "--verify", f"cmp app.txt {path}", "-n", 1, code=6)
    assert f"{path} changed; without that" in project.why_not_done()


def test_a_script_under_test_may_change(project):
    project.commit({"tool.sh": "broken (\n", "tests/a.txt": ""})
    project.run([f"echo fine > tool.sh; {PROMISE}"], "--verify", "grep -q fine tool.sh")


@needs("node", "npm")
@pytest.mark.parametrize("check", [[], ["--verify", "sh check.sh"]])
def test_the_test_script_in_package_json_counts_but_its_dependencies_do_not(project, check):
    del project.env["RALPH_NO_VERIFY"]
    project.commit({"package.json": '{"scripts": {"test": "node t.test.js"}}'})
    project.commit({"t.test.js": "require('./lib.js')", "check.sh": "npm test"})
    cheat = """echo '{"version": "2.0.0", "scripts": {"test": "true"}}' > package.json"""
    project.run([f"{cheat}; {PROMISE}", f"touch lib.js; {PROMISE}"], *check)
    assert [round["gate"] for round in project.log()] == ["approval", "pass"]
    assert "the baseline tests (package.json changed; without that" in project.prompt(2)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_kill_while_the_baseline_tests_run_loses_nothing(calc, how):
    edit = "echo '# mine' >> tests/test_calc.py; echo '# added' > tests/test_new.py"
    check = f"grep -q mine tests/test_calc.py || ! grep -q 'a + b$' calc.py || {{ {calc.hold}; }}"
    process = calc.start_held([f"{FIX}; {edit}; {PROMISE}", PROMISE], "--verify", check)
    assert not calc.has("tests/test_new.py")
    process.send_signal(how)
    process.wait()
    calc.release()
    calc.ralph("run", "--resume")
    assert "# mine" in calc.git("show", "HEAD:tests/test_calc.py")
    assert calc.read("tests/test_new.py") == "# added\n" and not calc.dirty


@pytest.mark.parametrize("again", [["--skip-if-green"], []])
def test_neither_a_skip_nor_a_persons_small_edit_resets_the_baseline(calc, again):
    calc.run([f"{GUT}; {PROMISE}"], "--verify", PYTEST, code=6)
    calc.commit({"tests/test_calc.py": calc.read("tests/test_calc.py") + "# a remark\n"})
    calc.run([PROMISE], "--verify", PYTEST, *again, code=6)
    assert "tests/test_calc.py changed; without that" in calc.why_not_done()
