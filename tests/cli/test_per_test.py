"""Judging test by test: hidden failures, regressions, flaky tests and bad reports."""

import pytest
from harness import CHANGE, DATA, PROMISE, PYTEST, WORK
from runner_projects import JVM_RUNNERS

FIX = "sed 's/a - b + 1/a + b/' calc.py > t; mv t calc.py"
# The start also breaks the source once, to see that the check notices.
COUNTED = f"grep -q broke calc.py || echo >> ../seen/runs; {PYTEST}"


def flaky_test(when):
    """A test that fails in the suite's runs n = 1, 2, ... for which `when` is true."""
    body = f"    n = len(open('../seen/runs').read())\n    assert not ({when})\n"
    return {"tests/test_net.py": f"def test_net():\n{body}"}


def test_a_round_that_touches_no_test_and_fails_nothing_runs_the_check_once(calc):
    calc.run([FIX, f"echo 'X = 1' >> calc.py; {PROMISE}"], "--verify", COUNTED, "--ratchet")
    assert len(calc.prompt("runs")) == 3


def test_the_start_says_when_the_exit_status_alone_decides(project):
    text = project.run([CHANGE], "--verify", "true").stdout
    assert "no per-test results from `true`: the exit status alone decides" in text
    assert project.json("status")["tests"] is None and project.log()[0]["tests"] is None


def test_a_failing_test_fails_a_check_that_exits_0_unless_it_is_waived(calc):
    check = ["--verify", f"{PYTEST} || true"]
    calc.run([CHANGE], *check, "-n", 1, code=1)
    assert calc.why_not_done().endswith("exit 0, 1 failing")
    calc.run([PROMISE], *check, "--allow-failing", "test_add")


@pytest.mark.parametrize(
    "check",
    [
        "sh check.sh | tail -3",
        "cd . && sh check.sh 2>&1 | tee ../seen/log | head -1 && true",
        "(sh check.sh | cat) | tail",
        "sh check.sh | grep -v 7 | sed s/1/2/ | /usr/bin/cut -c1-3",
        "if true; then sh check.sh | tail; fi",
        "yes | head -1 && sh check.sh",
    ],
)
def test_a_pipe_to_a_filter_hides_no_exit_status(project, check):
    project.commit({"check.sh": "seq 100000; test -e fixed\n"})
    project.run([f"touch new; {PROMISE}", f"touch fixed; {PROMISE}"], "--verify", check)
    assert [round["gate"] for round in project.log()] == ["fail", "pass"]


def test_the_ratchet_discards_a_round_that_fixes_one_test_and_breaks_another(calc):
    calc.run(
        [f"{FIX}; echo 'neg = abs' >> calc.py", f"{FIX}; {PROMISE}"],
        "--verify",
        PYTEST,
        "--ratchet",
    )
    assert calc.flags() == [["discarded"], []]
    assert "it broke tests/test_calc.py::test_neg" in calc.prompt(2)


def test_the_ratchet_discards_a_round_that_breaks_an_old_failure_again(calc):
    rounds = [FIX, "echo 'add = max' >> calc.py", PROMISE]
    calc.run(rounds, "--verify", PYTEST, "--ratchet", "--allow-failing", "*")
    assert calc.flags() == [[], ["discarded"], []]


def test_a_retry_does_not_pass_on_a_file_that_the_first_attempt_wrote(project):
    project.commit({".gitignore": "state.db\n", "app.sh": "true\n"})
    work = f"echo 'test -e state.db || ! touch state.db' > app.sh; {PROMISE}"
    text = project.run([work], "--verify", "cat app.sh | sh", "-n", 1, code=1).stdout
    assert "exit 1" in project.why_not_done() and "flaky" not in text


def test_the_ratchet_keeps_a_new_test_that_fails(calc):
    test = "echo 'def test_new(): assert add(1, 1) == 2' >> tests/test_calc.py"
    calc.run([test, f"{FIX}; {PROMISE}"], "--verify", PYTEST, "--ratchet")
    assert calc.flags() == [[], []]


def test_deleting_a_failing_test_is_no_progress(calc):
    calc.commit({"tests/test_more.py": "def test_more():\n    assert 0\n"})
    calc.run(["rm tests/test_more.py", FIX], "--verify", PYTEST, "-n", 2, code=1)
    assert [round["progress"] for round in calc.log()] == [False, True]


@pytest.mark.parametrize("flags", [[], ["--ratchet"]])
def test_a_flake_is_retried_named_and_not_blamed_on_the_agent(calc, flags):
    calc.commit(flaky_test("n == 2"))
    text = calc.run([f"{FIX}; {PROMISE}"], "--verify", COUNTED, *flags).stdout
    assert "flaky: tests/test_net.py::test_net" in text and calc.flags() == [[]]
    assert calc.json("status")["doubts"] == [] and "Flaky" in calc.ralph("report").stdout


@pytest.mark.parametrize(("failing_runs", "code"), [((2, 4, 5, 6, 7), 0), ((2, *range(4, 9)), 1)])
def test_a_known_flaky_test_gets_five_tries_at_a_promise(calc, failing_runs, code):
    old = {"tests/test_old.py": "def test_old():\n    assert 0\n"}
    calc.commit(flaky_test(f"n in {failing_runs}") | old)
    flags = ["--verify", COUNTED, "--ratchet", "--allow-failing", "tests/test_old.py", "-n", 2]
    calc.run([FIX, f"echo 'X = 1' >> calc.py; {PROMISE}"], *flags, code=code)
    assert len(calc.prompt("runs")) == 8


def test_a_known_flaky_test_gets_no_more_tries_beside_one_that_is_really_broken(calc):
    other = {
        "tests/test_other.py": "import os\ndef test_other():\n    assert not os.path.exists('x')\n"
    }
    calc.commit(flaky_test("n == 2 or n > 3") | other)
    calc.run([FIX, f"touch x; {PROMISE}"], "--verify", COUNTED, "--ratchet", "-n", 2, code=1)
    assert len(calc.prompt("runs")) == 5


def test_a_known_flake_beside_an_allowed_failure_discards_no_round(calc):
    old = {"tests/test_old.py": "def test_old():\n    assert 0\n"}
    calc.commit(flaky_test("n == 2 or n > 3") | old)
    flags = ["--verify", COUNTED, "--ratchet", "--allow-failing", "tests/test_old.py", "-n", 2]
    calc.run([FIX, "echo 'X = 1' >> calc.py"], *flags, code=1)
    assert calc.flags() == [[], []]


def test_a_flake_on_the_baseline_tests_needs_no_waiver(calc):
    calc.commit(flaky_test("n == 3"))
    calc.run([f"{FIX}; echo '# more' >> tests/test_calc.py; {PROMISE}"], "--verify", COUNTED)
    assert calc.json("status")["waivers"] == []


def test_a_flaky_command_without_results_rules_nothing_out(project):
    check = "echo >> ../seen/runs; test $(wc -l < ../seen/runs) != 2"
    project.run([WORK, PROMISE], "--verify", check, "--ratchet")
    assert (
        project.flags() == [[], []]
        and "ruled out" not in project.prompt(2).partition("</decision>")[2]
    )


def test_a_flake_does_not_reject_a_merge(calc):
    calc.commit(flaky_test("n == 4") | {"tests/conftest.py": ""})
    calc.commit(
        {"tests/test_net.py": calc.read("tests/test_net.py").replace("../seen", str(calc.seen))}
    )
    calc.run(
        [f"{FIX}; {PROMISE}"], "--verify", COUNTED.replace("../seen", str(calc.seen)), "--worktree"
    )
    calc.commit({"other.txt": ""})
    assert "flaky: tests/test_net.py::test_net" in calc.ralph("apply").stdout


def test_a_merge_that_fails_another_test_than_this_branch_is_rejected(calc):
    calc.run([f"{FIX}; {PROMISE}"], "--verify", PYTEST, "--worktree")
    test = "from calc import add\n\ndef test_new():\n    assert add(1, 1) == 1\n"
    calc.commit({"tests/test_new.py": test})
    calc.refused("apply", says="it broke tests/test_new.py::test_new")


def test_a_test_that_the_user_deselects_is_not_put_down_to_the_agent(calc):
    calc.run([WORK], "--verify", PYTEST, "-n", 1, code=1)
    calc.run([CHANGE], "--verify", f"{PYTEST} -k neg")
    assert calc.json("status")["waivers"] == []


def test_a_test_that_a_person_changes_in_mid_run_is_not_put_down_to_the_agent(calc):
    process = calc.start_held([f"{calc.hold}; {CHANGE}"], "--verify", PYTEST)
    calc.commit(
        {"tests/test_calc.py": "from calc import neg\n\ndef test_neg():\n    assert neg(1) < 0\n"}
    )
    calc.release()
    assert process.wait() == 0, process.stdout.read()
    assert calc.json("status")["waivers"] == []


def test_tests_that_appear_with_a_promise_judge_it(project):
    del project.env["RALPH_NO_VERIFY"]
    test = (
        'mkdir tests; echo \'def test_a(): assert open("app.txt").read() == "2"\' > tests/test_a.py'
    )
    text = project.run([f"{test}; {PROMISE}", f"printf 2 > app.txt; {PROMISE}"]).stdout
    assert "the project now has more checks" in text and project.json("status")["verified"]
    assert [round["gate"] for round in project.log()] == ["fail", "pass"]


REPORT = (
    '<testsuite><testcase classname="t" name="a"/><testcase classname="t" name="b"/></testsuite>'
)


@pytest.mark.parametrize(
    ("writes", "reason"),
    [
        (": > j.xml", "j.xml is empty, cut short or not XML"),
        ("head -c 50 good.xml > j.xml", "j.xml is empty, cut short or not XML"),
        ("echo '<testsuite/>' > j.xml", "no longer run: t::a, t::b"),
        ("truncate -s 200M j.xml", "j.xml is over 100 MB"),
        ("true", "no longer run: t::a, t::b"),
    ],
)
def test_a_bad_or_old_report_is_not_a_pass(project, writes, reason):
    project.commit({"good.xml": REPORT, ".gitignore": "j.xml"})
    check = f"if [ -e file1.txt ]; then {writes}; else cp good.xml j.xml; fi"
    code = 6 if "no longer run" in reason else 1  # a person may waive a missing test
    project.run([f"{WORK}; {PROMISE}"], "--verify", check, "--junit", "j.xml", "-n", 1, code=code)
    assert reason in project.why_not_done()


def test_a_class_name_that_is_too_long_for_a_file_is_read(project):
    project.commit({"good.xml": REPORT.replace('"t"', f'"{"合" * 90}"')})
    project.run([f"{WORK}; {PROMISE}"], "--verify", "cp good.xml j.xml", "--junit", "j.xml")
    assert project.json("status")["tests"]["passed"] == 2


def test_a_later_check_does_not_lose_an_earlier_ones_report(project):
    project.commit({"good.xml": REPORT})
    checks = ["--verify", "cp good.xml j.xml", "--verify", "true", "--junit", "j.xml"]
    project.run([f"{WORK}; {PROMISE}"], *checks)
    assert project.json("status")["tests"]["passed"] == 2


@pytest.mark.parametrize(
    ("name", "folder"),
    [("maven", "target/surefire-reports"), ("gradle", "build/test-results/test")],
)
def test_recorded_reports_of_maven_and_gradle_are_found_and_old_ones_are_not(empty, name, folder):
    runner = JVM_RUNNERS[name]._replace(programs=())
    runner.create(empty)
    outcome = f"$(grep -q 'a - b' {runner.source} && echo failed || echo passed)"
    copy = f"cp {DATA}/reports/{name}-{outcome}.xml {folder}/TEST-shop.PriceTest.xml"
    check = f"test ! -e skip || exit 0; mkdir -p {folder}; {copy}; test {outcome} = passed"
    rounds = [WORK, runner.fix, f"touch skip; {PROMISE}", f"rm skip; {PROMISE}"]
    empty.run(rounds, "--verify", check)
    failed = [round["tests"] and round["tests"]["failed"] for round in empty.log()]
    assert failed == [1, 0, None, 0] and f"\n{runner.failing}: " in empty.prompt(1)
    assert "no longer run: shop.PriceTest::" in empty.prompt(4)


def test_the_journal_stores_only_what_changed_among_many_results(project):
    script = (
        "import glob\nn = len(glob.glob('file*'))\n"
        'cases = (f\'<testcase name="{i}-{hash(i / 7)}">{"<failure/>" * (i == n)}</testcase>\''
        " for i in range(20_000))\nprint('<testsuite>', *cases, '</testsuite>')\n"
    )
    project.commit({"suite.py": script, ".gitignore": "j.xml"})
    flags = ["--verify", "python suite.py > j.xml; false", "--junit", "j.xml", "--name", "job"]
    project.run([WORK], *flags, "-n", 4, code=1)

    def size(entry):
        ids = project.git("rev-list", "--objects", "--no-object-names", entry)
        sizes = project.git("cat-file", "--batch-check=%(objectsize)", input=ids)
        return sum(map(int, sizes.split()))

    start, third, fourth = (size(f"refs/ralph/runs/job~{n}") for n in (5, 2, 1))
    assert 0 < fourth - third < start / 20
    assert project.log()[-1]["tests"] == {"passed": 19_999, "failed": 1, "skipped": 0}


def test_a_fixture_that_pytest_lacks_is_named_as_the_cause(calc):
    calc.commit({"tests/conftest.py": "import pytest\n@pytest.fixture\ndef rate(): return 1\n"})
    calc.commit({"tests/test_rate.py": "def test_rate(rate): assert rate\n"})
    work = "sed -i 's/def rate/def tax/' tests/conftest.py"
    calc.run([work], "--verify", PYTEST, "-n", 2, code=1)
    assert "test_rate: fixture 'rate' not found" in calc.prompt(2)
