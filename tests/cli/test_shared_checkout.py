"""Keeping the changes of people, agents and checks apart in one checkout."""

import os
import signal
import time

import pytest
from harness import PROMISE, PYTEST, WORK, needs_bubblewrap, running_in, wait_for

GUT = "sed 's/assert add.*/pass/' tests/test_calc.py > t; mv t tests/test_calc.py"


def crash(project, *flags):
    process = project.start_held([WORK, f"{WORK}; {project.hold}", PROMISE], *flags)
    process.kill()
    process.wait()
    wait_for(lambda: not running_in(project.dir))


def test_a_file_that_a_check_made_is_work_once_the_agent_edits_it(project):
    check = "test -e deps.lock || echo made > deps.lock; date +%N > junit.xml"
    project.run(
        ["true", f"echo real > deps.lock; echo x > junit.xml; {PROMISE}"], "--verify", check
    )
    assert project.git("show", "HEAD:deps.lock") == "real" and "junit.xml" not in project.tracked()


def test_each_check_sees_the_files_that_are_committed(project):
    checks = ["--verify", "echo fixed > app.txt", "--verify", "grep -q fixed app.txt"]
    assert "put back" in project.run([PROMISE], *checks, "-n", 1, code=1).stdout
    assert project.why_not_done() == "verify grep -q fixed app.txt: exit 1"


def test_what_an_interrupted_check_left_does_not_block_the_next_run(project):
    check = f"test ! -e file1.txt || {{ touch partial; {project.hold}; }}"
    process = project.start_held([WORK, PROMISE], "--verify", check)
    process.send_signal(signal.SIGTERM)
    process.wait()
    project.release()
    project.ralph("run")


def test_a_reset_and_commits_after_a_crash_are_left_as_they_are(project):
    start = project.head
    crash(project)
    project.sh(f"git reset -q --hard {start}; git clean -qf")
    mine = project.commit({"mine": "x"})
    project.run([PROMISE], "Another goal", "--new")
    assert project.git("rev-parse", "HEAD~2") == mine and not project.has("file1.txt")


def test_edits_long_after_a_crash_are_not_the_agents(project):
    crash(project, "--ratchet")
    for file in (*project.dir.glob(".git/ralph/run-*.json"), project.dir / "file2.txt"):
        os.utime(file, (time.time() - 3600,) * 2)
    project.write({"app.txt": "mine"})
    assert "uncommitted changes: app.txt." in project.ralph("run", code=2).stderr
    assert project.read("app.txt") == "mine"


@needs_bubblewrap
def test_a_person_who_switches_branch_in_mid_run_is_left_alone(project):
    project.sh(
        "git switch -qc other; echo other > app.txt; git commit -qam other; git switch -q main"
    )
    agent = project.agent("touch started; until [ -e go ]; do sleep 0.05; done")
    process = project.start("run", *agent, "--sandbox", "bwrap")
    wait_for(lambda: project.has("started"))
    project.sh("git switch -q other; touch go")
    assert process.wait() == 130 and "checkout was moved" in process.stdout.read()
    assert project.git("branch", "--show-current") == "other"
    assert project.git("show", "main:app.txt") == "one"


def test_assume_unchanged_edits_survive_restores_and_rollbacks(project):
    project.run(["echo two > app.txt"], "-n", 1, code=1)
    project.sh("git update-index --assume-unchanged app.txt; echo local > app.txt")
    project.run(["echo x > PROMPT.md"], "--resume", "-n", 2, code=1)
    project.ralph("rollback", 0)
    assert project.read("app.txt") == "local\n"


def test_an_agents_gitignore_neither_commits_private_files_nor_hides_work_silently(project):
    project.commit({".gitignore": "data\n", "data/db": "PRIVATE"})
    text = project.run(["echo src > .gitignore; mkdir src; touch src/a"], "-n", 1, code=1).stdout
    assert "git now ignores src/" in text and "PRIVATE" not in project.reachable()
    project.ralph("rollback", 0)
    assert project.has("data/db") and project.has("src/a")


def test_work_inside_a_nested_repository_is_not_done_until_committed_nor_cleaned(project):
    make = "git init -q lib; touch lib/a; git -C lib add a; git -C lib commit -qm a; echo x > lib/a"
    rounds = [f"{make}; {PROMISE}", f"git -C lib commit -qam b; {PROMISE}"]
    assert "lib/a changed inside" in project.run(rounds, "--worktree").stdout
    project.ralph("apply")
    assert "uncommitted work" in project.ralph("clean", "--older-than", "0s", "--yes").stdout


@pytest.mark.parametrize("again", [["--skip-if-green"], []])
def test_neither_a_skip_nor_a_persons_small_edit_resets_the_baseline(calc, again):
    calc.run([f"{GUT}; {PROMISE}"], "--verify", PYTEST, code=6)
    calc.commit({"tests/test_calc.py": calc.read("tests/test_calc.py") + "# a remark\n"})
    calc.run([PROMISE], "--verify", PYTEST, *again, code=6)
    assert "tests/test_calc.py changed; without that" in calc.why_not_done()


def test_a_ratchet_runs_the_checks_after_a_failing_one(project):
    project.commit({"ms": "200"})
    flags = ["--verify", "false", "--verify", "test -e app.txt", "--ratchet", "-n", 2]
    project.run([WORK, "rm app.txt"], *flags, "--metric", "cat ms", "--target", "<1", code=1)
    assert project.flags() == [[], ["discarded"]]


def test_no_promise_with_a_plan_without_tasks_is_refused(project):
    project.commit({"PRD.md": "Be fast."})
    project.refused("run", "--agent-cmd", "true", "--no-promise", says="nothing to go by")


@needs_bubblewrap
def test_a_writable_home_does_not_expose_credentials(project):
    project.sh("mkdir ~/.ssh; echo secret > ~/.ssh/key")
    agent = f"touch ~/new && ! cat ~/.ssh/key && {PROMISE}"
    project.run([agent], "--sandbox", "bwrap", "--writable", project.home, "-n", 1)


def test_a_command_can_keep_a_session_of_its_own(project):
    count = 'echo >> "$RALPH_SESSION_DIR/turns"; wc -l < "$RALPH_SESSION_DIR/turns" > turns'
    project.run([count], "--session", "keep", "-n", 3, code=1)
    assert int(project.read("turns")) == 3


def test_an_undo_says_how_to_get_back_the_work_that_it_sets_aside(project):
    project.run([WORK], "-n", 1, code=1)
    project.ralph("rollback")
    project.write({"later": "hours", "app.txt": "edited"})
    text = project.ralph("rollback", "--undo").stdout
    project.sh(text.split("Get it: ")[1].splitlines()[0])
    assert (project.read("later"), project.read("app.txt")) == ("hours", "edited")


def test_done_names_new_files_that_git_ignores(project):
    project.commit({".gitignore": "lib/\ndist/\n"})
    text = project.run([f"mkdir lib dist; touch lib/a dist/a; {PROMISE}"]).stdout
    assert "(in no commit: lib/)" in text and "lib/" in project.ralph("report").stdout


def test_likely_mistakes_are_pointed_out_at_the_start(project):
    project.commit({"PRD.md": "- [ ] open"})
    text = project.run([PROMISE], "goal.md").stdout
    for hint in ("--prd PRD.md", "--prompt-file goal.md"):
        assert hint in text


def test_a_rollback_after_a_crash_first_records_the_half_done_round(project):
    crash(project)
    project.ralph("rollback", 0)
    project.ralph("rollback", "--undo")
    assert "file2.txt" in project.tracked() and not project.dirty
