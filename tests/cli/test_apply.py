"""The branch moves to a merge only after the checks have run on the merged files."""

import signal

import pytest
from harness import CHANGE, PROMISE, PYTEST, WORK, needs_bubblewrap, wait_for

DONE = f"{WORK}; {PROMISE}"
THERE = ["--worktree", "--name", "job"]
NOT_BOTH = ["--verify", "test ! -e file1.txt || test ! -e later"]
BROKEN = "the merge fails: it broke `"


@pytest.mark.parametrize("sandbox", ["none", pytest.param("bwrap", marks=needs_bubblewrap)])
@pytest.mark.parametrize("where", [THERE, [*THERE, "--setup", "true"], ["--clean-slate"]])
def test_a_merge_that_breaks_a_check_changes_nothing_unless_told_to(project, where, sandbox):
    project.run([DONE], *where, *NOT_BOTH, "--sandbox", sandbox)
    project.commit({"later": ""})
    work_trees = project.git("worktree", "list")
    project.refused("apply", says=[BROKEN, "ralph apply --no-verify"])
    assert project.git("worktree", "list") == work_trees
    project.ralph("apply", "--no-verify")
    assert project.has("file1.txt")


def test_auto_apply_leaves_a_passing_branch_as_it_is(project):
    base, later = project.head, project.commit({"later": ""})
    text = project.run([DONE], *THERE, *NOT_BOTH, "--base", base, "--auto-apply").stdout
    assert "not applied: " in text and BROKEN in text and project.head == later


def test_the_checks_see_the_merge_and_no_uncommitted_file(project):
    project.run([DONE], *THERE, "--verify", "ls > $HOME/listing")
    project.commit({"later": ""})
    project.write({"draft": ""})
    project.ralph("apply")
    assert set((project.home / "listing").read_text().split()) == project.tracked()


def test_files_that_the_run_has_checked_are_not_checked_again(project):
    project.run([DONE], *THERE, "--verify", "test ! -e $HOME/ran")
    (project.home / "ran").touch()
    assert "checking" not in project.ralph("apply").stdout and project.has("file1.txt")


def test_a_later_commit_on_the_runs_branch_is_checked(project):
    project.run([DONE], *THERE, *NOT_BOTH)
    project.sh("cd ~/.local/state/*/worktrees/*/job; touch later; git add .; git commit -qm x")
    project.refused("apply", says=BROKEN)


def test_a_check_that_this_branch_has_broken_is_named_and_does_not_block(project):
    project.run([DONE], *THERE, "--verify", "test ! -e later")
    project.commit({"later": ""})
    assert "as it did on this branch before" in project.ralph("apply").stdout
    assert project.has("file1.txt")


def test_a_merge_whose_check_fails_even_for_the_run_alone_is_refused(project):
    project.commit({".gitignore": "node_modules", "node_modules/a": ""})
    project.run([DONE], *THERE, "--verify", "ls node_modules/a")
    project.commit({"later": ""})
    project.sh("rm -r node_modules")
    project.refused("apply", says=["cannot be checked", "execution.setup"])


def test_a_merge_in_which_this_branch_silences_the_runs_new_test_is_refused(calc):
    new = "echo 'def test_new(): assert 1' > tests/test_new.py"
    calc.run([f"sed -i 's/a - b + 1/a + b/' calc.py; {new}; {PROMISE}"], *THERE, "--verify", PYTEST)
    calc.commit({"tests/conftest.py": "collect_ignore = ['test_new.py']\n"})
    calc.refused("apply", says="keeps tests from running: tests/test_new.py::test_new")


def start_held_apply(project):
    check = f"test ! -e held || {{ {project.hold}; }}; {NOT_BOTH[1]}"
    project.run([DONE], *THERE, "--verify", check)
    project.commit({"held": ""})
    process = project.start("apply")
    wait_for((project.seen / "held").exists)
    return process


def test_a_commit_during_the_checks_is_checked_too(project):
    process = start_held_apply(project)
    later = project.commit({"later": ""})
    project.release()
    assert BROKEN in process.communicate()[0] and project.head == later


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_checks_changes_nothing(project, number):
    process = start_held_apply(project)
    head = project.head
    process.send_signal(number)
    assert process.wait() in (2, -9) and project.head == head and not project.dirty
    project.release()
    project.ralph("apply")
    assert "Removed" in project.ralph("clean", "--run", "job", "--yes").stdout
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_a_merge_follows_a_rename_and_finds_a_file_that_clashes_with_a_folder(project):
    project.commit({"old": "".join(f"line {n}\n" for n in range(30))})
    project.run([f"echo more >> old; {PROMISE}"], *THERE)
    project.run([f"touch d; {PROMISE}"], "--worktree", "--name", "clash")
    project.sh("mkdir d; git mv old d/new; git commit -qm moved")
    project.refused("apply", "--run", "clash", says="conflicts with this branch in d")
    project.ralph("apply", "--run", "job")
    assert project.read("d/new").endswith("more\n") and not project.has("old")


def test_a_merge_that_undoes_the_runs_fix_changes_nothing(project):
    project.run([DONE], *THERE, "--verify", "cat file1.txt app.txt")
    project.sh("git rm -q app.txt; git commit -qm unused")
    project.refused("apply", says="was fixed, but fails again")


def test_an_unfinished_run_cannot_break_a_passing_branch_but_may_join_a_failing_one(project):
    project.run([WORK], *THERE, "--verify", "test ! -e file1.txt", "-n", 1, code=1)
    project.refused("apply", "--force", says=BROKEN)
    project.run([WORK], "--worktree", "--new", "--verify", "false", "-n", 1, code=1)
    assert "is not done" in project.ralph("apply", "--force").stdout and project.has("file1.txt")


def test_a_failure_on_this_branch_excuses_no_further_one(project):
    count = (
        'n=$(ls | grep -c later); test ! -e file1.txt || n=$((n * 2)); echo "$n failed"; exit $n'
    )
    project.run([DONE], *THERE, "--verify", count)
    project.commit({"later": ""})
    project.refused("apply", says="went from 1 to 2 failing tests")


def test_a_branch_that_passes_only_with_its_dependencies_is_not_taken_for_broken(project):
    project.run([DONE], *THERE, "--verify", "test ! -e package.json || ls node_modules/a")
    project.commit({"package.json": "{}", ".gitignore": "node_modules", "node_modules/a": ""})
    assert "FAIL" not in project.ralph("apply").stdout


def test_a_file_that_git_has_no_copy_of_stops_the_merge(project):
    project.run([DONE], *THERE)
    project.sh("echo file1.txt > .git/info/exclude; echo mine > file1.txt")
    project.refused("apply", says="overwrite uncommitted changes in file1.txt")


def test_apply_can_land_a_run_as_one_commit(project):
    project.run([WORK, f"{WORK}; {CHANGE}"], "--worktree", "--name", "r", "--verify", "true")
    mine = project.commit({"mine.txt": "mine\n"})
    project.ralph("apply", "--squash")
    assert project.git("log", "-1", "--format=%P %s") == f"{mine} Make it work."
    assert {"file1.txt", "file2.txt", "mine.txt"} <= project.tracked()
    assert project.dirty == ""
    assert "merged into main" in project.ralph("status").stdout
    assert "nothing to apply" in project.ralph("apply").stdout
    project.ralph("feedback", "More", "--run", "r")
    project.run([f"echo more > file1.txt; {PROMISE}"], "--resume", "--run", "r")
    project.ralph("apply", env={"RALPH_SQUASH": "1"})
    assert project.git("rev-list", "--count", f"{mine}..") == "2"
    assert project.git("show", "--format=", "--name-only") == "file1.txt"
    project.ralph("clean", "--run", "r", "--yes")
    assert project.git("branch", "--format=%(refname:short)") == "main"


def test_rounds_that_have_arrived_are_not_squashed_in_place(project):
    project.run([CHANGE])
    project.refused("apply", "--squash", says="`ralph squash` puts them into one commit")
