"""What lands on the run's branch with --jobs, and what is sent back."""

import re
from collections import Counter

import pytest
from harness import PROMISE, PYTEST, STASH, explain, needs, plan, say
from task_scripts import (
    FINISH,
    SEEN,
    assert_each_commit_passes,
    assert_tidy,
    by_task,
    landed,
    prompts_of,
    states,
    until,
    until_begun,
    until_landed,
    until_state,
)

NOT_BOTH = "! { test -e a.txt && test -e bad.txt; }"


def add_test(name, body):
    return say(f"import calc\n\n\ndef test_{name}():\n    {body}") + f" > tests/test_{name}.py"


@pytest.fixture
def green(calc):
    calc.commit({"calc.py": calc.read("calc.py").replace("a - b + 1", "a + b")})
    return calc


def test_a_rename_and_a_new_caller_that_break_together_never_meet_on_the_branch(green):
    start = green.commit(
        {"PRD.md": plan("rename", "call"), "util.py": "def old():\n    return 1\n"}
    )
    caller = add_test("call", "import util; assert util.old() == 1")
    agent = by_task(
        rename=f"{until_begun('call')}; sed -i s/old/new/ util.py; {PROMISE}",
        call=[
            f"{caller}; {until_landed('rename')}; {PROMISE}",
            f"sed -i s/old/new/ tests/test_call.py; {PROMISE}",
        ],
    )
    assert "[call] warning: sent back" in green.run([agent], "-j", 2, "--verify", PYTEST).text
    second = prompts_of(green, "call")[1]
    assert "Sent back by the merge queue" in second and "has no attribute 'old'" in second
    assert landed(green) == ["rename", "call"] and "util.new()" in green.read("tests/test_call.py")
    assert_each_commit_passes(green, PYTEST, start)


@pytest.mark.parametrize("file", ["app.txt", "package-lock.json"])
def test_a_conflict_goes_back_to_its_task_and_no_marker_lands(project, file):
    start = project.commit({"PRD.md": plan("a", "b"), file: "one\n"})
    agent = by_task(
        a=f"{until_begun('b')}; echo from-a >> {file}; {PROMISE}",
        b=[
            f"echo from-b >> {file}; {until_landed('a')}; {PROMISE}",
            f"cp {file} {SEEN}/merged; {explain('*: they are fine')}; {PROMISE}",
            f"sed -i '/^[<|=>]/d' {file}; {PROMISE}",
        ],
    )
    project.run([agent], "-j", 2, "--verify", "true", "--setup", "true")
    _, second, third = prompts_of(project, "b")
    assert f"conflicts in: {file}" in second and f"markers are left in {file}" in third
    assert "<<<<<<< branch\nfrom-a\n" in (project.seen / "merged").read_text()
    assert project.read(file) == "one\nfrom-a\nfrom-b\n"
    assert_each_commit_passes(project, f"! grep -q '^<<<' {file}", start)


def test_one_bad_task_in_the_queue_keeps_none_of_the_others_back(project):
    start = project.commit({"PRD.md": plan("a", "bad", "c", "d")})
    order = {"bad": "a", "c": "bad", "d": "c"}
    scripts = {name: f"{until_state(x, 'queued')}; {FINISH}" for name, x in order.items()}
    scripts["bad"] = [scripts["bad"], f"git mv bad.txt good.txt; {PROMISE}"]
    hold_merges = f"git log -1 --format=%s | grep -q ^Merge && {until_state('d', 'queued')}"
    project.run([by_task(**scripts)], "-j", 4, "--verify", f"{hold_merges}; {NOT_BOTH}")
    assert landed(project) == ["a", "c", "d", "bad"] and project.read("good.txt") == "bad\n"
    assert sorted(round["task"] for round in project.log()) == ["a", "bad", "bad", "c", "d"]
    assert_each_commit_passes(project, NOT_BOTH, start)


def test_a_flake_in_the_queue_is_tried_again_and_costs_no_round(project):
    project.commit({"PRD.md": plan("a")})
    once = f"! {{ grep -q x PRD.md && mkdir {SEEN}/flaked; }}"
    text = project.run([FINISH], "-j", 2, "--verify", once).text
    assert (project.seen / "flaked").exists() and "sent back" not in text
    assert landed(project) == ["a"] and len(project.log()) == 1
    assert "Flaky" in project.ralph("report").stdout


def test_a_task_that_keeps_breaking_the_branch_is_parked_with_its_work(project):
    project.commit({"PRD.md": plan("a", "bad")})
    agent = by_task(bad=f"{until_landed('a')}; {FINISH}", a=f"{until_begun('bad')}; {FINISH}")
    text = project.run([agent], "-j", 2, "--verify", NOT_BOTH, "--name", "job", code=3).stdout
    assert states(project) == {"a": "landed", "bad": "parked"} and "stalled" in text
    assert project.read("PRD.md") == "- [x] a\n- [ ] bad\n"
    assert "bad.txt" in project.tracked("ralph/job+task-2") - project.tracked()
    assert_tidy(project)


def test_a_red_check_waves_no_new_failure_through(calc):
    """test_add fails until the last task, and `hide` breaks test_neg only beside `use`."""
    start = calc.commit({"PRD.md": plan("use", "hide") + "\n## Then\n" + plan("fix")})
    use = say("def neg(a):\n    return -a if not __import__('os').path.exists('flag') else 0")
    agent = by_task(
        use=f"{until_begun('hide')}; {use} >> calc.py; {PROMISE}",
        hide=[f"touch flag; {until_landed('use')}; {PROMISE}", f"git mv flag ok; {PROMISE}"],
        fix=f"sed -i 's/a - b + 1/a + b/' calc.py; {PROMISE}",
    )
    calc.run([agent], "-j", 2, "--verify", PYTEST)
    assert "test_neg" in prompts_of(calc, "hide")[1].partition("Sent back")[2].splitlines()[2]
    assert landed(calc) == ["use", "hide", "fix"] and calc.json("status")["verified"]
    assert_each_commit_passes(calc, f"{PYTEST} -k neg", start)


def test_after_the_last_task_the_whole_gate_runs_and_ordinary_rounds_follow(calc):
    calc.commit({"PRD.md": plan("a", "b")})
    fix = f"sed -i 's/a - b + 1/a + b/' calc.py; {PROMISE}"
    calc.run([FINISH, FINISH, fix], "-j", 2, "--verify", PYTEST)
    assert [round["job"] is None for round in calc.log()] == [False, False, True]
    assert "test_add" in calc.prompt(3) and "Your task" not in calc.prompt(3)
    assert calc.json("status")["verified"]


@pytest.mark.parametrize("answer", ["approve", "refuse"])
def test_the_waivers_and_doubts_of_a_task_reach_the_ending(green, answer):
    """The run's own baseline lacks the test that one task adds and the next one weakens."""
    green.commit({"PRD.md": plan("add") + "\n## Then\n" + plan("change", "quiet")})
    change = "sed -i 's/== 0/>= 1/' tests/test_zero.py; sed -i 's/ZERO = 0/ZERO = 1/' calc.py"
    agent = by_task(
        add=f"echo 'ZERO = 0' >> calc.py; {add_test('zero', 'assert calc.ZERO == 0')}; {PROMISE}",
        change=f"{change}; {explain('tests/test_zero.py: it counts from one now')}; {PROMISE}",
        quiet=f"echo 'x = undefined  # type: ignore' > extra.py; {PROMISE}",
    )
    text = green.run([agent], "-j", 2, "--verify", PYTEST, code=6).stdout
    ending = text.rpartition("the whole gate runs")[2]
    assert "-    assert calc.ZERO == 0" in ending and "it counts from one now" in ending
    assert "extra.py:1: a new suppression" in ending
    assert set(states(green).values()) == {"landed"} and len(green.log()) == 3
    if answer == "approve":
        again = green.run([PROMISE], "-j", 2, "--verify", PYTEST, code=6).stdout
        assert "inheriting" in again and "iteration: 1 waiver" in again
        green.ralph("approve")
    else:
        green.ralph("feedback", "Refused")
        green.run(
            [f"sed -i 's/= 1$/= 0/; s/>=/==/' calc.py tests/test_zero.py; {PROMISE}"], "--resume"
        )
    assert green.json("status")["outcome"] == "done"


def test_a_task_cannot_tick_or_remove_another_but_may_add_one(project):
    project.commit({"PRD.md": plan("a") + "\n## Then\n" + plan("b", "c")})
    edit = "sed -i 's/\\[ \\] b/[x] b/; /\\] c/d' PRD.md; echo '- [ ] d' >> PRD.md"
    project.run([by_task(a=f"{edit}; {FINISH}")], "-j", 2)
    assert sorted(landed(project)) == list("abcd") and "[ ]" not in project.read("PRD.md")


def test_a_persons_commit_in_mid_run_is_checked_with_the_next_merge(project):
    project.commit({"PRD.md": plan("bad")})
    agent = by_task(bad=[f"{project.hold}; {FINISH}", f"git mv bad.txt good.txt; {PROMISE}"])
    process = project.start_held([agent], "-j", 2, "--verify", NOT_BOTH)
    mine = project.commit({"a.txt": "mine"})
    project.release()
    assert process.wait() == 0 and "sent back" in process.stdout.read()
    assert project.git("rev-parse", "HEAD^") == mine and project.has("good.txt")


def test_a_persons_uncommitted_files_stay_and_hold_up_only_the_arrival(project):
    project.commit({"PRD.md": plan("a", "b")})
    wait = until(f"test -e {SEEN}/go")
    agent = by_task(a=f"{project.hold}; echo two > app.txt; {PROMISE}", b=f"{wait}; {FINISH}")
    process = project.start_held([agent], "-j", 2)
    project.write({"app.txt": "mine\n", "draft": "mine\n"})
    project.release()
    assert process.wait() == 0 and "ralph apply --run" in process.stdout.read()
    assert (
        "a" not in landed(project) and project.read("app.txt") == project.read("draft") == "mine\n"
    )
    project.git("stash", "-qu")
    project.ralph("apply")
    assert sorted(landed(project)) == ["a", "b"] and len(project.log()) == 2
    assert_tidy(project)


def test_a_task_that_was_held_up_lands_once_the_checkout_is_clean(project):
    project.commit({"PRD.md": plan("a", "b")})
    agent = by_task(
        a=f"{project.hold}; echo two > app.txt; {PROMISE}", b=f"{until_landed('a')}; {FINISH}"
    )
    process = project.start_held([agent], "-j", 2)
    project.write({"app.txt": "mine\n"})
    project.release()
    assert any("the rounds stay on ralph/" in line for line in process.stdout)
    project.git("checkout", "app.txt")
    assert process.wait() == 0


def test_a_test_that_was_flaky_once_cannot_be_broken_for_good(project):
    test = f"""import os
def test_it():
    assert not (os.path.exists("a.txt") and os.path.exists("b.txt"))
    if "[x] first" in open("PRD.md").read():
        assert os.path.exists("{project.seen}/flaked") or os.mkdir("{project.seen}/flaked")
"""
    project.commit({"test_it.py": test, "PRD.md": plan("first") + "# Then\n" + plan("a", "b")})
    agent = by_task(a=f"{until_begun('b')}; {FINISH}", b=f"{until_landed('a')}; {FINISH}")
    text = project.run([agent], "-j", 2, "-n", 3, "--verify", PYTEST, code=1).stdout
    assert landed(project) == ["first", "a"] and "it broke test_it.py::test_it" in text
    assert "flaky:" in project.ralph("status").stdout


def test_a_merge_that_keeps_a_new_test_from_running_is_sent_back(green):
    green.commit({"PRD.md": plan("a", "b"), "util.py": "X = 1\n"})
    test = add_test("util", "import pytest; assert pytest.importorskip('util').X")
    rename = f"mv util.py tools.py; {until_landed('a')}; {PROMISE}"
    agent = by_task(a=f"{until_begun('b')}; {test}; {PROMISE}", b=rename)
    text = green.run([agent], "-j", 2, "-n", 2, "--verify", PYTEST, code=1).stdout
    assert landed(green) == ["a"] and "keeps tests from running: tests/test_util.py" in text


def test_tasks_that_all_edit_one_file_take_turns_to_resolve_it(project):
    tasks = ["slow", *"abcdef"]
    project.commit({"PRD.md": plan(*tasks)})
    add = "grep -qx $RALPH_TASK app.txt || echo $RALPH_TASK >> app.txt"
    work = f"{add}; sed -i '/^[<|=>]/d' app.txt; {PROMISE}"
    project.run([by_task(work, slow=f"sleep 1; {work}")], "-j", 4, "--verify", "true")
    assert sorted(project.read("app.txt").split()) == sorted(["one", *tasks])
    assert max(Counter(round["task"] for round in project.log()).values()) == 2


def test_a_conflict_that_is_settled_for_one_side_is_a_doubt(project):
    project.commit({"PRD.md": plan("a", "b"), "logo": b"\0one"})
    agent = by_task(
        a=f"{until_begun('b')}; printf '\\0a' > logo; {PROMISE}",
        b=[f"printf '\\0b' > logo; {until_landed('a')}; {PROMISE}", FINISH],
    )
    [doubt] = project.json("run", *project.agent(agent), "-j", 2, "--verify", "true", code=6)[
        "doubts"
    ]
    assert (doubt["kind"], doubt["path"]) == ("conflict", "logo") and "its own" in doubt["text"]
    [tree] = re.findall(r"--filters (\w{12}):FILE", prompts_of(project, "b")[1])
    assert project.git("show", f"{tree}:logo") == "\0b"


def test_a_doubt_about_a_conflict_outlasts_a_question_and_ends_when_the_work_is_back(project):
    project.commit({"PRD.md": plan("a", "b", "c")})
    own_side = f"echo b > app.txt; {say('<blocked>Which key?</blocked>')}"
    agent = by_task(
        a=f"{until_begun('b')}; echo a > app.txt; {PROMISE}",
        b=[f"echo b > app.txt; {until_landed('a')}; {PROMISE}", own_side, FINISH],
        c=f"{until_state('b', 'parked')}; touch c.py; {PROMISE}",
    )
    project.run([agent], "-j", 3, "--verify", "true", "--strict", code=6)
    assert "gave up the others' change" in project.run([agent], "--resume", code=6).stdout
    project.ralph("feedback", "Refused")
    project.run([f"echo a >> app.txt; {PROMISE}"], "--resume")


@needs("git-lfs")
def test_a_conflict_in_git_lfs_gets_no_markers(project):
    project.sh("git lfs install --local --skip-repo; git lfs track '*.csv'")
    project.commit({"PRD.md": plan("a", "b"), "x.csv": "one\n"})
    own = "git cat-file --filters $(grep -o '[0-9a-f]*:F' $RALPH_ROUND_PROMPT | tr -d F)x.csv"
    agent = by_task(
        a=f"{until_begun('b')}; echo a > x.csv; {PROMISE}",
        b=[f"echo b > x.csv; {until_landed('a')}; {PROMISE}", f"{own} >> x.csv; {PROMISE}"],
    )
    project.run([agent], "-j", 2)
    assert project.read("x.csv") == "a\nb\n"


def test_a_doubt_about_an_earlier_tasks_test_is_inherited(green):
    green.commit({"PRD.md": plan("a") + "# Then\n" + plan("b")})
    agent = by_task(
        PROMISE,
        a=f"{add_test('a', 'assert calc.neg(2) == -2; assert calc.neg(0) == 0')}; {PROMISE}",
        b=f"sed -i 's/assert calc.*/pass/' tests/test_a.py; touch b.py; {PROMISE}",
    )
    for _ in range(2):
        assert (
            "[weakened]" in green.run([agent], "-j", 2, "--verify", PYTEST, "--strict", code=6).text
        )


def test_markers_do_not_land_in_a_renamed_file(project):
    project.commit({"PRD.md": plan("a", "b")})
    agent = by_task(
        a=f"{until_begun('b')}; echo a >> app.txt; {PROMISE}",
        b=[
            f"echo b >> app.txt; {until_landed('a')}; {PROMISE}",
            f"mv app.txt new; {explain('*: they are fine')}; {PROMISE}",
        ],
    )
    assert "markers are left in new" in project.run([agent], "-j", 2, "-n", 3, code=1).stdout


def test_a_worse_metric_sends_a_task_back_under_a_ratchet(project):
    project.commit({"PRD.md": plan("a"), ".gitignore": "junk\n"})
    project.write({"junk": ""})
    metric = "test -e a.txt && echo 150 || echo 101"
    flags = ("--ratchet", "--metric", metric, "--target", "<200", "-n", 1)
    assert "the metric went from 101 to 150" in project.run([FINISH], "-j", 2, *flags, code=1).text


def test_a_plan_edit_that_cannot_be_read_keeps_the_run_from_ending_done(project):
    project.commit({"PRD.md": plan("a")})
    final_gate = f"if grep -q x PRD.md && ! mkdir {SEEN}/merged; then {project.hold}; fi"
    process = project.start_held([FINISH], "-j", 2, "--verify", final_gate)
    project.write({"PRD.md": "- [x] a\n\n[ ] one more\n"})
    project.release()
    assert "your edit of the plan cannot be read" in process.stdout.read() and process.wait() == 6


def test_a_failure_that_awaits_a_waiver_does_not_keep_a_resumed_task_from_starting(calc):
    calc.commit({"PRD.md": plan("a", "asks"), ".gitignore": "local\n__pycache__\n"})
    calc.write({"local": "so that the start is checked in a fresh work tree too"})
    reason = explain("tests/test_calc.py: it failed before")
    asks = [say("<blocked>Which one?</blocked>"), FINISH]
    agent = by_task(a=f"{reason}; {FINISH}", asks=asks)
    text = calc.run([agent], "-j", 2, "--verify", PYTEST, code=6).stdout
    assert re.search(r"landed as \w+ \(no new failure, 1/2 tasks", text)
    calc.ralph("feedback", "That one")
    assert "awaits approval" in calc.ralph("run", "--resume", code=6).stdout
    assert landed(calc) == ["a", "asks"]


def test_a_task_arrives_beside_the_conflicts_of_a_persons_stash(project):
    project.commit({"PRD.md": plan("a")})
    process = project.start_held([f"{project.hold}; {FINISH}"], "-j", 2)
    project.sh(STASH)
    project.sh("git stash pop", code=1)
    project.release()
    assert process.wait() == 0 and landed(project) == ["a"]
    assert "UU app.txt" in project.git("status", "--porcelain")


def test_the_conflict_markers_of_a_tasks_own_stash_are_a_doubt(project):
    project.commit({"PRD.md": plan("a")})
    project.run([f"{STASH}; git stash pop || {FINISH}"], "-j", 2, code=6)
    assert [each["kind"] for each in project.json("status")["doubts"]] == ["markers"]


def test_conflict_markers_that_a_later_task_removes_are_no_doubt(project):
    project.commit({"PRD.md": f"## First\n{plan('a')}## Then\n{plan('b')}"})
    leave, remove = "printf '<<<<<<< x\\n>>>>>>> y\\n' > app.txt", "echo both > app.txt"
    project.run([f"if grep -q x app.txt; then {remove}; else {leave}; fi; {FINISH}"], "-j", 2)
    assert project.read("app.txt") == "both\n" and project.json("status")["doubts"] == []
