"""--in-checkout: a new commit is followed, and any other move saves the files and ends the run."""

import re

import pytest
from harness import CHANGE, PROMISE, SANDBOXES, STASH, WORK, running_in, wait_for

HERE = "--in-checkout"
MOVES = {
    "switch": "git switch -qc wip",
    "detach": "git switch -q --detach",
    "amend": "git commit -q --amend --allow-empty -m mine",
    "reset": "git reset -q --soft HEAD^",
}


def finish(project, process, code):
    project.release()
    text = process.communicate()[0]
    assert process.returncode == code, text
    return text


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_the_agent_works_here_after_the_ignored_files_are_saved(project, sandbox):
    project.commit({".gitignore": ".env\n", ".env": "only copy"})
    flags = ["--agent-cmd", f"rm .env; {CHANGE}", "--verify", "test -e .env; touch left"]
    text = project.ralph("run", HERE, *flags, "--sandbox", sandbox).stdout
    directory = re.search(r"saved a copy of 1 ignored file in (\S+)", text)[1]
    assert project.sh(f"cat {directory}/.env") == "only copy"
    assert not project.has(".env") and not project.has("left")


@pytest.mark.parametrize("moment", ["session", "check"])
def test_a_new_commit_is_followed(project, moment):
    hold = {"session": ":", "check": ":", moment: project.hold}
    check = f"test ! -e file1.txt || {{ {hold['check']}; }}"
    process = project.start_held([f"{WORK}; {hold['session']}; {PROMISE}"], HERE, "--verify", check)
    project.sh("echo mine > mine; git add mine; git commit -qm mine mine")
    finish(project, process, 0)
    assert project.git("show", "--format=", "--name-only", "--no-notes") == "file1.txt"
    assert project.git("log", "-1", "--format=%s", "HEAD^") == "mine" and not project.dirty


@pytest.mark.parametrize("move", MOVES)
def test_any_other_move_saves_the_files_and_ends_the_run(project, move):
    process = project.start_held([f"{WORK}; {project.hold}; {PROMISE}"], HERE)
    project.sh(MOVES[move])
    look = "git status --branch --porcelain; git rev-parse HEAD main"
    before = project.sh(look)
    saved = re.search(r"checkout was moved.* saved in (\w+)", finish(project, process, 130))[1]
    assert project.sh(look) == before and "file1.txt" in project.tracked(saved)


def test_conflict_markers_that_a_stash_left_are_a_doubt(project):
    project.sh(STASH)
    process = project.start_held([f"{WORK}; {project.hold}; {PROMISE}"], HERE)
    project.sh("git stash pop", code=1)
    finish(project, process, 6)
    assert [doubt["kind"] for doubt in project.json("status")["doubts"]] == ["markers"]


def test_checks_that_work_only_here_run_here_and_each_changed_test_needs_a_waiver(project):
    project.commit({"tests/a": "old\n"})
    work = f"echo new >> tests/a; touch tests/b; {CHANGE}"
    check = "test -d .git && echo ran >> log"
    text = project.run([work], HERE, "--verify", check, "-n", 1, code=6).stdout
    assert "the checks run in your checkout" in text and "log" not in project.tracked()
    assert [waiver["subject"] for waiver in project.json("status")["waivers"]] == ["tests/a"]
    assert project.read("log") == "ran\nran\n"
    project.ralph("check", HERE, "--verify", check, "--base", "HEAD")


def test_a_crash_is_resumed_with_the_files_that_are_here(project):
    process = project.start_held([f"{WORK}; {project.hold}", CHANGE], HERE)
    process.kill()
    process.wait()
    wait_for(lambda: not running_in(project.base))
    project.ralph("run")
    assert project.flags() == [["interrupted"], []] and "file1.txt" in project.tracked()


@pytest.mark.parametrize(
    ("flags", "says"), [(["--worktree"], "cannot be combined"), (["--attempts", 2], "one agent")]
)
def test_it_goes_with_no_other_work_tree(project, flags, says):
    project.refused("run", "--agent-cmd", "true", HERE, *flags, says=says)
