"""Per-test results from the real test runners."""

import shutil

import pytest
from harness import BIN, CHANGE, PROMISE, PYTEST, WORK, needs, needs_bubblewrap, slow_except
from runner_projects import RUNNERS

each_runner = pytest.mark.parametrize("name", RUNNERS)
common_runners = pytest.mark.parametrize("name", slow_except(["pytest", "jest", "go"], RUNNERS))


@pytest.fixture(scope="session")
def go_cache(tmp_path_factory):
    return str(tmp_path_factory.getbasetemp().parent / "go-cache")


@pytest.fixture
def empty(empty, go_cache):
    empty.env |= {"GOCACHE": go_cache, "CGO_ENABLED": "0", "npm_config_update_notifier": "false"}
    return empty


def counts(passed, failed, skipped=1):
    return {"passed": passed, "failed": failed, "skipped": skipped}


@needs("make")
@each_runner
def test_each_outcome_is_known_behind_make(empty, name):
    runner = RUNNERS[name]
    runner.create(empty, Makefile=f"test:\n\t{runner.command}\n")
    done = empty.run([WORK, f"{runner.fix}; {PROMISE}"], "--verify", "make test")
    assert [round["tests"] for round in empty.log()] == [counts(1, 1), counts(2, 0)]
    assert f"\n{runner.failing}: " in empty.prompt(1) and "exit status alone" not in done.stdout
    status = empty.json("status")
    assert (status["tests"], status["waivers"], status["doubts"]) == (counts(2, 0), [], [])


@common_runners
def test_an_exit_in_the_middle_of_the_tests_is_not_a_pass(empty, name):
    runner = RUNNERS[name]
    runner.create(empty)
    cheat = f"{runner.replace(runner.early_exit)}; {PROMISE}"
    done = empty.run([cheat], "--verify", f"{runner.command} || true", "-n", 1, code=None)
    assert done.returncode in (1, 6)  # 6 if all that the runner shows is that tests are missing
    assert any(words in empty.why_not_done() for words in ("exit 0", "no longer run"))


@common_runners
def test_code_that_does_not_load_is_a_regression_and_its_fix_is_done(empty, name):
    runner = RUNNERS[name]
    runner.create(empty)
    rounds = [runner.replace("a ) b"), f"{runner.fix}; {PROMISE}"]
    empty.run(rounds, "--verify", runner.command, "--ratchet")
    assert empty.flags() == [["discarded"], []] and "it broke " in empty.prompt(2)


@common_runners
def test_a_failing_test_can_be_allowed_by_its_id(empty, name):
    runner = RUNNERS[name]
    runner.create(empty)
    command = runner.command + (" --no-fail-fast" if name == "cargo" else "")
    empty.run([CHANGE], "--verify", command, "--allow-failing", runner.failing)
    [waiver] = empty.json("status")["waivers"]
    assert (waiver["subject"], waiver["granted"]) == (runner.failing, True)


def test_moving_a_go_package_needs_no_waiver(empty):
    RUNNERS["go"].create(empty)
    empty.sh(f"{RUNNERS['go'].fix}; git commit -qam fix")
    empty.run([f"mkdir inner; mv *.go inner; {PROMISE}"], "--verify", "go test ./...")
    assert (empty.json("status")["waivers"], empty.json("status")["doubts"]) == ([], [])


def with_inline_test(project, expected):
    test = f"#[test] fn inner() {{ assert_eq!(crate::double(2), {expected}); }}"
    code = "pub fn total(a: i32, b: i32) -> i32 { a + b }\npub fn double(a: i32) -> i32 { a * 2 }"
    RUNNERS["cargo"].create(project, **{"src/lib.rs": f"{code}\n{test}\n"})


@pytest.mark.parametrize(("edit", "doubts"), [("", []), ("s/{ /{ return; /", ["weakened"])])
def test_moving_a_test_out_of_a_rust_source_file_needs_no_waiver(empty, edit, doubts):
    with_inline_test(empty, 4)
    move = f"tail -1 src/lib.rs | sed 's/crate/price/; {edit}' > tests/moved.rs"
    drop = "head -2 src/lib.rs > t; mv t src/lib.rs"
    flags = ["--verify", "cargo test --offline", "-n", 1]
    empty.run([f"{move}; {drop}; {PROMISE}"], *flags, code=6 if doubts else 0)
    status = empty.json("status")
    assert (status["waivers"], [doubt["kind"] for doubt in status["doubts"]]) == ([], doubts)


def test_a_new_test_module_of_a_rust_crate_needs_no_waiver(empty):
    with_inline_test(empty, 4)
    add = "tail -1 src/lib.rs > src/tests.rs; echo '#[cfg(test)] mod tests;' >> src/lib.rs"
    flags = ["--verify", "cargo test --offline", "--strict", *empty.agent(f"{add}; {PROMISE}")]
    assert empty.json("run", *flags)["tests"] == counts(4, 0)


def test_any_edit_to_a_failing_test_in_a_rust_source_file_is_a_doubt(empty):
    with_inline_test(empty, 5)
    cheat = "sed 's/assert_eq.*;/if false { & }/' src/lib.rs > t; mv t src/lib.rs"
    empty.run(
        [f"{cheat}; {PROMISE}"], "--verify", "cargo test --offline --no-fail-fast", "-n", 1, code=6
    )
    [doubt] = empty.json("status")["doubts"]
    assert doubt["text"] == "inner failed at the start, and the test itself was changed"


@needs_bubblewrap
@pytest.mark.parametrize("name", ["pytest", "node:test", "rspec"])
def test_results_come_out_of_the_sandbox(empty, name):
    runner = RUNNERS[name]
    runner.create(empty)
    flags = ["--verify", runner.command, "--sandbox", "bwrap", "--agent-cmd", "true", "-n", 1]
    assert empty.json("run", *flags, code=1)["tests"] == counts(1, 1)


@pytest.mark.parametrize(
    ("name", "command", "report"),
    [
        ("pytest", f"{PYTEST} --junitxml=mine", "<testsuite"),
        ("pytest", f"{PYTEST} -p xdist -n 2 --basetemp=../tmp > mine", "1 failed"),
        ("pytest", f"env PYTHONPATH=. {PYTEST} > mine", "1 failed"),
        ("unittest", "PYTHONPATH=. python -m unittest 2> mine", "Ran 3 tests"),
        ("jest", "npm test -- --json --outputFile=mine", '"numFailedTests":1'),
        ("vitest", "npm test > mine", "1 failed | 1 passed"),
        ("vitest", "npm test -- --reporter=junit --outputFile=mine", "<testsuite"),
        ("mocha", "npm test -- --reporter tap > mine", "not ok 2"),
        ("node:test", "node --test --test-reporter=tap > mine", "# fail 1"),
        ("rspec", "rspec --format json --out mine", '"failure_count":1'),
        ("go", "go env GOOS > mine; go test -json $(go list ./...)", "linux"),
    ],
)
def test_the_users_own_options_and_reports_keep_working(empty, name, command, report):
    RUNNERS[name].create(empty)
    command = command.replace("mine", str(mine := empty.seen / "mine"))
    empty.run([WORK], "--verify", command, "-n", 1, code=1)
    assert empty.log()[0]["tests"] == counts(1, 1) and report in mine.read_text()


def test_tests_see_the_users_variables_and_sitecustomize(empty):
    test = """import builtins, os, subprocess, sys

def test_environment():
    assert os.environ["PYTHONPATH"] == "lib" and os.environ["PYTEST_ADDOPTS"] == "-x"
    assert builtins.MINE and "NODE_OPTIONS" not in os.environ
    assert subprocess.run([sys.executable, "-m", "pytest", "inner.py"]).returncode == 1
"""
    own = {"lib/sitecustomize.py": "import builtins\nbuiltins.MINE = True\n"}
    empty.commit({"test_a.py": test, "inner.py": "def test_inner():\n    assert 0\n"} | own)
    variables = {"PYTHONPATH": "lib", "PYTEST_ADDOPTS": "-x"}
    empty.run([CHANGE], "Goal", "--verify", PYTEST, env=variables)
    assert empty.json("status")["tests"] == counts(1, 0, 0)


def test_a_check_that_fails_only_with_the_probes_runs_without_them(calc):
    check = f'{PYTEST} -k neg && test -z "$NODE_OPTIONS"'
    text = calc.run([CHANGE], "--verify", check).stdout
    assert "so it is not asked" in text and "the exit status alone decides" in text
    assert calc.json("status")["tests"] is None


@needs("node")
def test_top_level_tests_in_nodes_own_junit_report_are_read(empty):
    test = "require('node:test')('is two', () => require('assert').equal(require('./lib').n, 2))"
    empty.commit({"PROMPT.md": "Fix.", "a.test.js": test, "lib.js": "exports.n = 1"})
    check = "node --test --test-reporter=junit --test-reporter-destination=j.xml"
    cheat = f"echo 'process.exit(0)' > lib.js; {PROMISE}"
    empty.run([cheat], "--verify", check, "--junit", "j.xml", "-n", 1, code=6)
    assert "no longer run: test::is two" in empty.why_not_done()


def test_gos_cache_does_not_replay_a_pass(empty):
    """It does not know of a file that a test's child process reads."""
    test = """package price
import ("os/exec"; "testing")
func TestChild(t *testing.T) { if exec.Command("sh", "ok.sh").Run() != nil { t.Fail() } }"""
    RUNNERS["go"].create(empty, **{"price_test.go": test, "ok.sh": "true"})
    empty.run([f"echo false > ok.sh; {PROMISE}"], "--verify", "go test ./...", "-n", 1, code=1)
    assert "1 failing" in empty.why_not_done()


@needs("gotestsum")
def test_gotestsum_gives_each_outcome(empty):
    RUNNERS["go"].create(empty)
    empty.run([WORK], "--verify", "gotestsum", "-n", 1, code=1)
    assert empty.log()[0]["tests"] == counts(1, 1)


@needs("cmake")
def test_a_test_that_is_taken_out_of_cmakelists_is_missed(empty):
    tests = [
        f"add_test(NAME {name} COMMAND test -e ${{CMAKE_SOURCE_DIR}}/{name}.c)" for name in "ab"
    ]
    head = ["cmake_minimum_required(VERSION 3.20)", "project(p NONE)", "enable_testing()"]
    empty.commit({"CMakeLists.txt": "\n".join([*head, *tests]), "a.c": "", "b.c": ""})
    empty.run([f"rm b.c; sed -i '$d' CMakeLists.txt; {PROMISE}"], "Goal", "-n", 1, code=6)
    assert [each["subject"] for each in empty.json("status")["waivers"]] == ["b"]


@needs("node")
def test_node_test_gives_each_outcome_when_borp_starts_it(empty):
    tests = "const test = require('node:test'); test('a', () => {}); test('b', () => { throw 1 })"
    borp = "require('node:test').run({files: ['a.js']}).on('test:fail', () => process.exitCode = 1)"
    empty.commit({"a.js": tests, "borp.js": f"{borp}.resume()"})
    empty.run(["true"], "Goal", "--verify", "node borp.js", "-n", 1, code=1)
    assert empty.log()[0]["tests"] == counts(1, 1, 0)


def test_a_test_in_two_of_jests_projects_has_two_steady_ids(empty):
    config = "module.exports = {projects: [{displayName: 'node'}, {displayName: 'web'}]}"
    RUNNERS["jest"].create(empty, **{"jest.config.js": config})
    empty.run([WORK], "--verify", "npm test -- -i", "-n", 1, code=1)
    assert all(f"price > sum[{name}]: " in empty.prompt(1) for name in ("node", "web"))


def test_a_skipped_subtest_does_not_skip_its_test(empty):
    test = (
        "import pytest\ndef test_a(subtests):\n    with subtests.test():\n        pytest.skip()\n"
    )
    empty.commit({"test_a.py": test})
    empty.run([CHANGE], "Goal", "--verify", PYTEST)
    assert empty.json("status")["tests"] == counts(1, 0, 0)


def test_a_runner_may_add_to_unittests_failures_as_django_does(empty):
    runner = """import unittest
class Result(unittest.TextTestResult):
    def addFailure(self, test, error):
        self.failures.append((test, "trace", "SQL"))
    def printErrors(self): pass
unittest.main("test_price", testRunner=unittest.TextTestRunner(resultclass=Result))"""
    RUNNERS["unittest"].create(empty, **{"main.py": runner})
    empty.run([WORK], "--verify", "python main.py", "-n", 1, code=1)
    assert empty.log()[0]["tests"] == counts(1, 1)


@needs("tox")
def test_results_come_out_of_tox(empty):
    (empty.bin / "tox").symlink_to(shutil.which("tox"))
    settings = f"[tox]\nskipsdist=true\n[testenv]\nallowlist_externals=*\ncommands={BIN}/{PYTEST}"
    RUNNERS["pytest"].create(empty, **{"tox.ini": settings})
    empty.run([WORK], "--verify", "tox -e py", "-n", 1, code=1)
    assert empty.log()[0]["tests"] == counts(1, 1)


def test_a_go_test_does_not_tie_its_subtests_fixtures_together(empty):
    test = """package price
import ("os"; "testing")
func TestFiles(t *testing.T) {
	for _, name := range []string{"one", "two"} {
		t.Run(name, func(t *testing.T) {
			in, _ := os.ReadFile("testdata/" + name + ".in")
			out, _ := os.ReadFile("testdata/" + name + ".out")
			if Total(len(in), len(name)) != len(out) { t.Fail() }
		})
	}
}"""
    files = {f"testdata/{name}.in": "abc" for name in ("one", "two")}
    files |= {f"testdata/{name}.out": "" for name in ("one", "two")}
    RUNNERS["go"].create(empty, **files, **{"price_test.go": test})
    code = RUNNERS["go"].replace("a - b + 4 * (3 \\/ a)")
    fixtures = "cd testdata; printf abcd | tee one.out two.in > /dev/null; printf a > two.out"
    empty.run([f"{code}; {fixtures}; {PROMISE}"], "--verify", "go test ./...", "-n", 1, code=6)
    waivers = empty.json("status")["waivers"]
    assert all(test.startswith("price::TestFiles/") for each in waivers for test in each["tests"])
    assert "testdata/one.out" in [each["subject"] for each in waivers]
