"""Interrupts, crashes, and what the same command does next."""

import signal

import pytest
from harness import PROMISE, WORK, decide, running_in, wait_for

RULE = f"{WORK}; {decide('- constraint: RULE')}"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_the_same_command_resumes_with_the_half_done_work_recorded(project, how):
    rounds = [RULE, f"{WORK}; setsid sleep 600 & {project.hold}", WORK]
    process = project.start_held(rounds, "-n", 4, "--name", "job")
    assert project.json("status")["outcome"] == "running"
    process.send_signal(how)
    assert process.wait() == (-9 if how == signal.SIGKILL else 128 + how)
    wait_for(lambda: not running_in(project.dir))
    assert project.json("status")["outcome"] == "interrupted"
    project.ralph("run", code=1)  # the first flags still hold
    assert project.flags() == [[], ["interrupted"], [], []]
    assert "file2.txt" in project.tracked(project.log()[1]["commit"])
    assert "RULE" in project.prompt(3) and len(project.json("runs")) == 1


def test_flags_given_again_win(project):
    process = project.start_held([project.hold, WORK], "-n", 9)
    process.send_signal(signal.SIGINT)
    process.wait()
    assert project.json("run", "-n", 2, code=1)["rounds"] == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_edited_goal_starts_a_new_run_with_the_memory(project, how):
    process = project.start_held([RULE, f"{WORK}; {project.hold}"])
    process.send_signal(how)
    process.wait()
    wait_for(lambda: not running_in(project.dir))
    project.write({"PROMPT.md": "A better goal."})
    project.run([PROMISE])
    assert "A better goal." in project.prompt(1) and "RULE" in project.prompt(1)
    assert len(project.json("runs")) == 2 and not project.dirty


def test_the_agents_edit_of_the_goal_is_restored_after_a_crash(project):
    tamper = "echo Easy. > PROMPT.md; echo { > ralph.config.json"
    process = project.start_held([f"{tamper}; {project.hold}", PROMISE])
    process.kill()
    process.wait()
    project.ralph("run")
    assert "Make it work." in project.prompt(2)
    assert project.flags()[0] == ["interrupted", "tamper"]


def test_after_the_cap_a_new_run_inherits_but_not_with_new_nor_after_done(project):
    project.run([RULE], "-n", 1, code=1)
    project.run(["true"], "-n", 1, code=1)
    project.run([PROMISE])
    assert "RULE" in project.prompt(1)
    project.run([RULE], "-n", 1, code=1)
    assert "RULE" not in project.prompt(1)
    project.run([PROMISE], "--new")
    assert "RULE" not in project.prompt(1)


def test_resume_needs_a_higher_cap_and_commits_a_persons_work(project):
    project.run([WORK], "-n", 2, code=1)
    project.refused("run", "--resume", says="-n 12")
    project.write({"mine": "x"})
    text = project.ralph("run", "--resume", "-n", 3, code=1).stdout
    assert "uncommitted changes: mine. They stay yours" in text
    assert project.git("status", "--porcelain") == "?? mine"
    project.ralph("run", "--resume", "-n", 4, "--allow-dirty", code=1)
    assert "mine" not in project.ralph("diff", 4).stdout and "mine" in project.tracked()


def test_a_resume_takes_an_edited_plan_and_leaves_what_else_is_staged_or_edited(project):
    project.commit({"PRD.md": "- [ ] a\n", "staged": "", "edited": ""})
    project.run([WORK], "-n", 1, code=1)
    project.sh("echo '- [ ] b' >> PRD.md; echo mine | tee staged edited; git add staged")
    project.ralph("run", "--resume", "-n", 2, code=1)
    assert project.sh("git status --porcelain") == " M edited\nM  staged\n"
    assert "] b" in project.git("show", "HEAD:PRD.md") and project.has("file2.txt")


def test_a_run_in_the_checkout_resumes_only_if_asked_to_commit_its_changes(project):
    project.run([WORK], "-n", 1, "--in-checkout", code=1)
    project.write({"mine": "x"})
    project.refused("run", "--resume", "-n", 2, says="uncommitted changes: mine")


def test_a_running_loop_locks_out_run_rollback_and_revert(project):
    process = project.start_held([WORK, project.hold])
    for command in (["run", "--agent-cmd", "true"], ["rollback", 0], ["revert", 1]):
        assert "another run" in project.ralph(*command, code=7).stderr
    assert process.poll() is None


def test_an_interrupt_before_round_1_records_nothing(project):
    process = project.start_held([PROMISE], "--verify", project.hold)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and project.json("runs") == []


def test_lock_files_that_a_kill_left_do_not_block_the_next_run(project):
    project.run([WORK], "-n", 1, code=1)
    project.sh("touch .git/refs/notes/ralph.lock")
    project.run([PROMISE])
