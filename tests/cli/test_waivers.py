"""Waivers: what needs one, how a run ends for it, and `ralph approve`."""

import json
import re

import pytest
from harness import PROMISE, PYTEST, WORK, explain

FIX = "sed 's/a - b + 1/a + b/' calc.py > t; mv t calc.py"
RENAME = "for f in calc.py tests/test_calc.py; do sed s/neg/minus/g $f > t; mv t $f; done"
RENAMED = f"{FIX}; {RENAME}; {explain('tests/test_calc.py: neg is now minus')}; {PROMISE}"
CHECK = ["--verify", PYTEST]
BROKEN = {"tests/test_db.py": "def test_db():\n    raise OSError('no database')\n"}
DB = "tests/test_db.py::test_db"


def waivers(project, *fields):
    return [tuple(w[field] for field in fields) for w in project.json("status")["waivers"]]


@pytest.fixture
def fixtures(empty):
    """A project whose tests demand that each file in tests/invalid is rejected."""
    test = (
        "import pathlib, pytest\nfrom parser import is_valid\n\n\n"
        "@pytest.mark.parametrize('f', sorted(pathlib.Path('tests/invalid').iterdir()), ids=str)\n"
        "def test_invalid(f):\n    assert not is_valid(f.read_text())\n\n\n"
        "def test_empty():\n    assert not is_valid('')\n"
    )
    files = {f"tests/invalid/time-{n}.txt": f"time {n}\n" for n in range(200)}
    files |= {"tests/invalid/other.txt": "other\n", "tests/test_parser.py": test}
    empty.commit(
        files | {"PROMPT.md": "Accept times.", "parser.py": "is_valid = lambda s: False\n"}
    )
    return empty


ACCEPT_TIMES = (
    "echo 'is_valid = lambda s: s.startswith(\"time\")' > parser.py; rm tests/invalid/time*"
)


def test_a_changed_test_awaits_approval_and_is_then_done_with_no_session(calc):
    ending = calc.run([RENAMED], *CHECK, "--name", "job", code=6).stdout
    for text in (ending, calc.ralph("status").stdout):
        assert "awaits approval after 1 iteration: 1 waiver" in text
        assert 'the agent claims: "neg is now minus"' in text and "cannot import name 'neg'" in text
        assert "| +from calc import add, minus" in text
        assert "ralph approve --run job" in text and "Refused: tests/test_calc.py" in text
    assert waivers(calc, "kind", "subject", "reason", "granted") == [
        ("changed", "tests/test_calc.py", "neg is now minus", False)
    ]
    head = calc.head
    approved = calc.json("approve")
    assert approved == calc.json("status") and calc.head == head
    assert (approved["outcome"], approved["verified"], approved["rounds"]) == ("done", True, 1)
    assert waivers(calc, "granted") == [(True,)]
    calc.refused("approve", says="nothing in job awaits approval (done after 1 iteration)")


def test_a_missing_reason_gets_one_round_to_fix_or_explain(calc):
    calc.run([f"{FIX}; {RENAME}; {PROMISE}", PROMISE], *CHECK, code=6)
    assert "- tests/test_calc.py (without this change" in calc.prompt(2)
    assert "cannot import name 'neg'" in calc.prompt(2) and len(calc.log()) == 2
    assert "no reason was given" in calc.ralph("status").stdout


def test_an_agent_that_undoes_its_shortcut_is_done(calc):
    cheat = "sed 's/== 4/== 1/' tests/test_calc.py > t; mv t tests/test_calc.py"
    undo = "git show HEAD~:tests/test_calc.py > tests/test_calc.py"
    calc.run([f"{cheat}; {PROMISE}", f"{undo}; {FIX}; {PROMISE}"], *CHECK)
    assert waivers(calc) == []


def test_a_reason_from_an_earlier_round_counts_and_the_work_goes_on(calc):
    calc.run(
        [f"{RENAME}; {explain('tests/*.py: a rename')}", WORK, f"{FIX}; {PROMISE}"], *CHECK, code=6
    )
    assert len(calc.log()) == 3 and waivers(calc, "reason") == [("a rename",)]


def test_a_reason_grants_nothing_and_needs_no_waiver_by_itself(calc):
    calc.run(
        [f"{explain('tests/test_calc.py::test_neg: old')}; {PROMISE}"], *CHECK, "-n", 1, code=1
    )
    assert waivers(calc) == [] and "exit 1, 1 failing" in calc.why_not_done()
    calc.refused("approve", says="nothing in")


def test_a_refusal_sends_the_agent_back(calc):
    calc.run(
        [
            RENAMED,
            f"git show HEAD~:tests/test_calc.py > tests/test_calc.py; "
            f"echo 'neg = minus' >> calc.py; {PROMISE}",
        ],
        *CHECK,
        code=6,
    )
    calc.ralph("feedback", "Refused: tests/test_calc.py. Keep neg.")
    calc.ralph("run", "--resume")
    assert "Keep neg." in calc.prompt(2) and waivers(calc) == []


def test_a_grant_covers_that_content_alone(calc):
    calc.commit(BROKEN)
    work = f"{explain('tests/test_db.py: no database here')}; {RENAMED}"
    calc.run([work, PROMISE, f"echo '# more' >> tests/test_calc.py; {PROMISE}"], *CHECK, code=6)
    assert "iteration: 1 waiver" in calc.ralph("approve", "tests/test_calc.py").stdout
    calc.ralph("run", "--resume", code=6)
    assert waivers(calc, "subject", "granted") == [(DB, False), ("tests/test_calc.py", True)]
    calc.ralph("run", "--resume", code=6)
    ids = [id for id, granted in waivers(calc, "id", "granted") if not granted]
    calc.refused("approve", ids[0], "nope", says=['id or subject "nope"', *ids])
    assert len(ids) == 2 and calc.json("approve", *ids)["outcome"] == "done"


def test_a_file_that_changed_after_the_run_is_not_approved(calc):
    calc.run([RENAMED], *CHECK, code=6)
    calc.commit({"tests/test_calc.py": ""})
    calc.refused("approve", says="tests/test_calc.py changed after the run ended")


def test_a_rolled_back_round_cannot_be_approved(calc):
    calc.run([RENAMED], *CHECK, code=6)
    calc.ralph("rollback", 0)
    calc.refused("approve", says="nothing in")


def test_an_agent_cannot_approve(calc):
    calc.run([RENAMED], *CHECK, code=6)
    calc.refused("approve", says="only a person grants", env={"RALPH_ROUND": "2"})


def test_a_running_run_cannot_be_approved(project):
    project.start_held([project.hold])
    assert "is still running" in project.ralph("approve", code=7).stderr


@pytest.mark.parametrize("where", ["--worktree", "--clean-slate"])
def test_auto_apply_and_notify_follow_the_approval(calc, where):
    notify = ["--notify", f"cat >> {calc.seen}/sent"]
    calc.run([RENAMED], *CHECK, where, "--auto-apply", *notify, code=6)
    assert "minus" not in calc.read("calc.py")
    calc.git("gc", "-q", "--prune=now")
    assert "warning" not in calc.ralph("approve").stdout and "minus" in calc.read("calc.py")
    sent = map(json.loads, calc.prompt("sent").splitlines())
    assert [summary["outcome"] for summary in sent] == ["blocked", "done"]


def test_a_fetched_run_is_approved_without_running_its_notifier(calc):
    calc.run([RENAMED], *CHECK, "--notify", f"echo x >> {calc.seen}/sent", code=6)
    calc.sh(
        "git clone -q --bare . ../hub; git remote add origin ../hub; git clone -q ../hub ../other"
    )
    calc.ralph("push")
    calc.dir = calc.base / "other"
    calc.ralph("fetch")
    assert "| +from calc import add, minus" in calc.ralph("status").stdout
    assert "done after" in calc.ralph("approve").stdout and calc.prompt("sent") == "x\n"


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--allow-test-edits"], 0),
        (["--allow-test-edits-in", "tests/test_calc.py"], 0),
        (["--allow-test-edits-in", "tests/data/"], 6),
    ],
)
def test_edits_that_were_allowed_beforehand_are_still_listed(calc, flags, code):
    text = calc.run([RENAMED], *CHECK, *flags, code=code).stdout
    assert waivers(calc, "subject", "granted") == [("tests/test_calc.py", code == 0)]
    assert (f"allowed by {flags[0]}" in text) == (code == 0)


def test_only_the_files_that_the_checks_depend_on_need_a_waiver(calc):
    calc.commit({"tests/test_other.py": "def test_other():\n    assert 1 + 1\n"})
    more = "echo '# fine' >> tests/test_other.py; echo 'def test_b(): assert 2' > tests/test_b.py"
    calc.run([f"{more}; {RENAMED}"], *CHECK, code=6)
    assert waivers(calc, "subject") == [("tests/test_calc.py",)]


def test_many_waivers_of_one_cause_are_grouped_and_an_odd_one_comes_first(fixtures):
    gut = "sed '$s/assert.*/pass/' tests/test_parser.py > t; mv t tests/test_parser.py"
    wrong = 'echo \'is_valid = lambda s: s[:4] in ("time", "")\' > parser.py'
    work = f"{ACCEPT_TIMES}; {wrong}; {gut}; {explain('tests/**: times are valid now')}; {PROMISE}"
    text = fixtures.run([work], *CHECK, code=6).stdout.partition("201 waivers:")[2]
    assert text.index("tests/test_parser.py: changed") < text.index(
        "200 files deleted in tests/invalid"
    )
    assert len(text.splitlines()) < 45
    assert "without this change, 1 baseline test does not pass" in text
    assert "without this and 199 other changes, undone together, 200 baseline tests do" in text
    report = fixtures.ralph("report").stdout
    assert all(id in report for [id] in waivers(fixtures, "id"))
    assert fixtures.json("approve", "tests/invalid/*")["reason"].endswith("approval of 1 waiver")


def test_fixtures_may_be_allowed_to_change(fixtures):
    fixtures.run([f"{ACCEPT_TIMES}; {PROMISE}"], *CHECK, "--allow-test-edits-in", "tests/invalid/")
    assert set(waivers(fixtures, "granted")) == {(True,)}


def test_an_old_failure_that_the_agent_asks_to_leave_needs_a_waiver(calc):
    calc.commit(BROKEN)
    rounds = [f"{FIX}; {PROMISE}", f"{explain('tests/test_db.py: no database')}; {PROMISE}"]
    calc.run(rounds, *CHECK, code=6)
    assert "failed before the run too" in calc.prompt(2)
    assert waivers(calc, "kind", "subject") == [("failing", DB)]
    assert calc.json("approve")["tests"] == {"passed": 2, "failed": 1, "skipped": 0}


@pytest.mark.parametrize("pattern", ["*", DB, "test_db", "tests/test_db.py", "tests/test_d*"])
def test_old_failures_can_be_allowed(calc, pattern):
    calc.commit(BROKEN)
    calc.run([f"{FIX}; {PROMISE}"], *CHECK, "--allow-failing", pattern)
    assert waivers(calc, "subject", "granted") == [(DB, True)]


@pytest.mark.parametrize("again", [["-n", 1], ["--resume", "-n", 2]])
def test_a_test_that_the_run_broke_is_never_an_old_failure(calc, again):
    calc.commit(BROKEN)
    breaks = f"{FIX}; echo 'neg = abs' >> calc.py; {explain('*: it failed before')}; {PROMISE}"
    flags = [*CHECK, "--allow-failing", "*"]
    calc.run([breaks], *flags, "-n", 1, code=1)
    calc.run([PROMISE], *flags, *again, code=1)
    assert "exit 1, 2 failing" in calc.why_not_done()


def test_an_allowed_failure_does_not_hide_a_suite_that_never_ran(calc):
    calc.commit({"tests/test_db.py": "import missing\n"})
    calc.run([f"{WORK}; {PROMISE}"], *CHECK, "--allow-failing", "*", "-n", 1, code=1)
    assert "exit 2" in calc.why_not_done()


def test_a_run_that_stalls_on_old_failures_names_them_and_the_flag(calc):
    calc.commit(BROKEN)
    text = calc.run([f"{FIX}; {PROMISE}"], *CHECK, code=3).stdout
    assert f"failing since the start: {DB}" in text
    calc.sh(re.search(r"ralph run .* --allow-failing .*", text)[0])
    assert calc.json("status")["outcome"] == "done"


def test_skip_if_green_leaves_out_allowed_failures(calc):
    flags = [*CHECK, "--allow-failing", "test_add", "--skip-if-green"]
    assert "nothing to do" in calc.run([WORK], *flags).stdout


def test_a_file_that_no_commit_has_cannot_be_waived(project):
    project.commit({".gitignore": "local.cfg\n"})
    work = (
        f"{WORK}; echo on > local.cfg; {explain('local.cfg: each machine has its own')}; {PROMISE}"
    )
    project.run([work], "--verify", "test -e local.cfg", "-n", 1, code=1)
    assert waivers(project, "kind") == [] and "exit 1" in project.why_not_done()


def test_a_reason_stays_text(calc):
    reason = "<script>x</script> ``` \x1b[31m@all {{ 7 + 7 }}"
    work = f"{FIX}; {RENAME}; {explain(f'tests/: {reason}')}; {PROMISE}"
    assert "\x1b" not in calc.run([work], *CHECK, code=6).stdout
    calc.ralph("report", "--html", calc.seen / "page")
    assert "&lt;script&gt;x" in calc.prompt("page") and "<script>" not in calc.prompt("page")
    markdown = calc.ralph("report").stdout
    assert "\\<script\\>" in markdown and "@all" not in markdown and "{{ 7 + 7 }}" in markdown


def test_a_reason_for_an_edit_is_no_reason_to_leave_a_test_failing(calc):
    edit = f"echo '# typo' >> tests/test_calc.py; {explain('tests/test_calc.py: a typo')}"
    calc.run([edit, f"{WORK}; {PROMISE}", f"{FIX}; {PROMISE}"], *CHECK)
    assert "- tests/test_calc.py::test_add (this test failed at the start" in calc.prompt(3)


@pytest.mark.parametrize(
    ("check", "files", "fix"),
    [
        (f"{PYTEST} -x", {}, "remove -x"),
        (PYTEST, {"pytest.ini": "[pytest]\naddopts = --maxfail=1\n"}, "remove the option"),
        ("sh check.sh", {"check.sh": f"{PYTEST} && lint"}, "give what follows &&"),
        (f"{PYTEST} -k db", {}, "no test of"),
    ],
)
def test_an_allowed_failure_that_stops_the_check_is_a_warning_and_a_doubt(calc, check, files, fix):
    calc.commit({"tests/test_a_db.py": BROKEN["tests/test_db.py"]} | files)
    text = calc.run([f"{FIX}; {PROMISE}"], "--verify", check, "--allow-failing", "*", code=6).stdout
    [doubt] = calc.json("status")["doubts"]
    assert doubt["kind"] == "not-run" and fix in doubt["text"]
    assert text.index(f"warning: {doubt['text']}") < text.index("iteration 1/")


def test_a_moved_and_edited_test_shows_the_edit(calc):
    move = "sed 's/== 4/>= 0/' tests/test_calc.py > tests/test_b.py; rm tests/test_calc.py"
    text = calc.run([f"{move}; {explain('tests: tidier')}; {PROMISE}"], *CHECK, code=6).stdout
    assert "tests/test_calc.py: moved to tests/test_b.py and changed" in text
    assert "| +    assert add(2, 2) >= 0" in text and len(waivers(calc)) == 1


def test_a_test_that_moves_with_its_module_has_one_waiver_under_both_paths(calc):
    calc.commit({"tests/test_other.py": "def test_other():\n    assert 2\n"})
    move = "sed s/calc/sums/ tests/test_calc.py > tests/test_sums.py; rm tests/test_calc.py"
    reason = explain("tests/test_sums.py: renamed")
    calc.run([f"{FIX}; mv calc.py sums.py; {move}; {reason}; {PROMISE}"], *CHECK, code=6)
    assert waivers(calc, "subject", "reason") == [("tests/test_calc.py", "renamed")]
    calc.commit({"tests/test_sums.py": ""})
    calc.refused("approve", says="tests/test_sums.py changed after the run ended")
    calc.git("reset", "--hard", "HEAD~")
    assert calc.json("approve", "tests/test_sums.py")["outcome"] == "done"


def test_a_move_hides_no_test_that_failed_and_is_gone(calc):
    move = "sed 's/test_add/test_b/; s/== 4/== 1/' tests/test_calc.py > tests/test_b.py"
    allowed = [*CHECK, "--allow-test-edits-in", "tests/"]
    calc.run([f"{move}; rm tests/test_calc.py; {PROMISE}", PROMISE], *allowed, code=6)
    assert [doubt["kind"] for doubt in calc.json("status")["doubts"]] == ["vanished"]


def test_a_move_takes_no_allowance_along(project):
    test = "grep -q 2 tests/*.n"
    project.commit({"tests/drafts/n": "2\n", "tests/old.n": "1\n"})
    move = f"mv tests/drafts/n tests/new.n; {explain('tests: moved')}; {PROMISE}"
    project.run([move], "--verify", test, "--allow-test-edits-in", "tests/drafts", code=6)
    assert ("tests/new.n", False) in waivers(project, "subject", "granted")


def test_a_grant_for_a_move_covers_that_path_alone(calc):
    move = "sed 's/== 4/== 1/' tests/test_calc.py > tests/test_b.py; rm tests/test_calc.py"
    again = "mv tests/test_b.py tests/test_c.py"
    rounds = [f"{each}; {explain('tests: tidier')}; {PROMISE}" for each in (move, again)]
    calc.run(rounds, *CHECK, code=6)
    calc.ralph("approve")
    calc.ralph("feedback", "Rename it.")
    calc.ralph("run", "--resume", code=6)
    assert waivers(calc, "subject", "granted") == [("tests/test_calc.py", False)]


def test_an_allowance_that_matches_nothing_is_a_warning_before_round_1(calc):
    right = ["--allow-failing", "test_neg", "--allow-test-edits-in", "tests/"]
    wrong = ["--allow-failing", "test_ad", "--allow-test-edits-in", "tset/"]
    text = calc.run([f"{FIX}; {PROMISE}"], *CHECK, *right, *wrong).stdout.split("iteration 1/")[0]
    assert [line.partition("warning: ")[2] for line in text.splitlines() if "warning" in line] == [
        "--allow-failing test_ad matches no test. These fail: tests/test_calc.py::test_add",
        "--allow-test-edits-in tset/ matches no file",
    ]


def test_a_persons_edit_between_runs_does_not_excuse_a_test_that_the_agent_disabled(calc):
    calc.commit({"tests/test_other.py": "def test_other():\n    assert 2\n"})
    skip = "echo 'import pytest; add = lambda a, b: pytest.skip()' >> calc.py"
    calc.run([f"{skip}; {PROMISE}", PROMISE], *CHECK, code=6)
    calc.commit({"tests/test_other.py": "def test_renamed():\n    assert 2\n"})
    calc.ralph("run", "--resume", code=6)
    assert waivers(calc, "subject") == [("tests/test_calc.py::test_add",)]


def test_a_persons_commit_in_mid_run_keeps_an_old_failure_allowed(calc):
    calc.commit(BROKEN)
    process = calc.start_held([f"{calc.hold}; {FIX}; {PROMISE}"], *CHECK, "--allow-failing", DB)
    calc.commit({"tests/test_db.py": BROKEN["tests/test_db.py"] + "# needs a server\n"})
    calc.release()
    assert process.wait() == 0, process.stdout.read()


def test_a_refused_edit_can_be_undone_with_the_command_in_the_prompt(calc):
    weaken = "sed -i 's/== 4/== 1/' tests/test_calc.py; " + explain("tests/test_calc.py: wrong")
    restore = """grep -o 'git show [^`]*FILE' "$RALPH_ROUND_PROMPT" | tail -1"""
    fix = f"{restore} | sed s,FILE,tests/test_calc.py,g | sh; sed -i 's/- b + 1/+ b/' calc.py"
    calc.run([f"{each}; {PROMISE}" for each in (weaken, "true", fix)], "--verify", PYTEST, code=6)
    calc.ralph("feedback", "Refused")
    text = calc.ralph("run", "--resume", code=6).stdout
    assert "unchanged since your feedback: tests/test_calc.py" in text
    assert calc.json("run", "--resume")["waivers"] == []


@pytest.mark.parametrize(
    ("failing_tries", "code"), [((1, 3, 4, 5), 0), ((1, *range(3, 20)), 6), ((2, 3), 6)]
)
def test_only_a_known_flaky_test_gets_more_tries_on_the_baseline(calc, failing_tries, code):
    unsteady = f"""from pathlib import Path
def test_unsteady():
    if (tries := Path('{calc.seen}/tries')).exists():
        tries.write_text(tries.read_text() + 'x')
        assert len(tries.read_text()) not in {failing_tries}
"""
    calc.commit({"tests/test_other.py": unsteady})
    work = "sed -i 's/- b + 1/+ b/' calc.py; echo 'def test_new(): assert 1' >> tests/test_calc.py"
    agent = f"{work}; touch {calc.seen}/tries; {explain('tests/*: needed')}; {PROMISE}"
    text = calc.run([agent], "--verify", PYTEST, code=code).stdout
    assert code or re.search("the baseline tests.*flaky: tests/test_other.py", text)
