"""What a person does in the checkout during a run stays as they left it, and ends nothing."""

import json
import os
import re
import signal
import subprocess
import time

import psutil
import pytest
from harness import CHANGE, PROMISE, SANDBOXES, STASH, WORK, plan, running_in, wait_for
from task_scripts import FINISH, assert_tidy, by_task, landed

PULL = """git clone -q . ../up; cd ../up; echo theirs | tee app.txt > new; git add -A
git commit -qm theirs; cd ../repo; git pull -q --ff-only ../up main"""
EDITS = {
    "edit": "echo mine >> app.txt; echo salary > notes",
    "stage": "echo staged > notes; git add notes; echo later > notes",
    "stash": "echo mine >> app.txt; git stash -q",
    "ignored file": "echo other > local/env",
    "conflicts": f"git stash -q --message none; {STASH}; git stash pop || true",
}
SWITCHES = {
    "switch": "git switch -q other",
    "switch to a new branch": "git switch -qc wip; git commit -q --allow-empty -m wip",
    "detach": "git switch -q --detach",
}
REWRITES = {
    "amend": "git commit -q --amend --allow-empty -m mine",
    "reset": "git reset -q --hard HEAD^",
    "rebase": "git rebase -q other",
}
MOMENTS = ["start", "session", "check"]


@pytest.fixture
def project(project):
    project.sh("git switch -qc other; echo x > theirs; git add theirs; git commit -qm other")
    project.sh("git switch -q main; echo 'local/' > .git/info/exclude; mkdir local")
    project.write({"local/env": "mine\n"})
    return project


def start_waiting(project, moment, *flags, work=WORK, then=PROMISE):
    """Start a run whose first round waits at a moment."""
    hold = project.hold
    check = {"start": hold, "check": f"test ! -e file1.txt || {{ {hold}; }}"}.get(moment, "true")
    rounds = [f"{work}; {hold if moment == 'session' else ':'}; {PROMISE}", then]
    check = f"grep -q mine local/env && {{ {check}; }}"
    return project.start_held(rounds, "--verify", check, "--writable", project.seen, *flags)


def finish(project, process, code=0):
    project.release()
    text = process.communicate()[0]
    assert process.returncode == code, text
    return text


def changed_by(project, commit):
    return project.git("show", "--format=", "--name-only", "--no-notes", commit)


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("edit", EDITS)
def test_uncommitted_work_is_neither_seen_nor_touched(project, edit, moment):
    process = start_waiting(project, moment)
    project.sh(EDITS[edit])
    look = "git status --porcelain; git diff; git diff --cached; git stash list; cat local/*"
    before = project.sh(look)
    finish(project, process)
    assert project.sh(look) == before and project.read("file1.txt") == "1\n"
    assert changed_by(project, project.log()[0]["commit"]) == "file1.txt"


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_pull_is_kept_and_the_round_is_checked_on_top_of_it(project, moment, sandbox):
    process = start_waiting(project, moment, "--sandbox", sandbox)
    project.sh(PULL)
    finish(project, process)
    assert (
        changed_by(project, "HEAD") == "file1.txt"
        and project.json("status")["commit"] == project.head
    )
    assert project.read("app.txt") == "theirs\n" and project.has("new")
    assert "+theirs" not in project.ralph("diff", 1).stdout
    assert bool(project.git("log", "--merges")) == (moment == "start")
    project.refused("rollback", 0, says=["theirs", "--force"])
    assert_tidy(project)


@pytest.mark.parametrize("moment", ["session", "check"])
def test_a_commit_that_conflicts_goes_to_the_agent(project, moment):
    resolve = f"grep -q '^<<<<<<<' app.txt && echo both > app.txt; {PROMISE}"
    process = start_waiting(project, moment, work=f"{WORK}; echo agent > app.txt", then=resolve)
    project.sh(PULL)
    finish(project, process)
    assert "left conflicts in: app.txt" in project.prompt(2) and project.read("app.txt") == "both\n"
    assert project.json("status")["doubts"] == [] and len(project.log()) == 2
    assert_tidy(project)


def test_conflict_markers_never_arrive_also_after_a_resume(project):
    process = start_waiting(project, "session", "-n", 2, work="echo agent > app.txt", then=WORK)
    project.sh(PULL)
    assert "ralph apply --force" in finish(project, process, 1)
    project.run([WORK], "--resume", "-n", 3, code=1)
    assert project.read("app.txt") == "theirs\n" and "left conflicts in" in project.prompt(3)
    project.run([f"echo both > app.txt; {PROMISE}"], "-n", 1)  # a new run takes the rounds over
    assert project.read("app.txt") == "both\n" and project.has("file3.txt")
    assert project.git("branch", "--list", "ralph/*") == ""


def test_a_commit_that_conflicts_with_landed_tasks_goes_to_a_round_after_them(project):
    tasks = [{"id": "a", "title": "a"}, {"id": "b", "title": "b", "depends_on": ["a"]}]
    project.commit({"prd.json": json.dumps([task | {"done": False} for task in tasks], indent=1)})
    tick = "sed -i '0,/false/s//true/' prd.json; " + PROMISE
    first = f"echo a > app.txt; echo mine > {project.dir}/app.txt; {tick}"
    agent = by_task(f"echo both > app.txt; {PROMISE}", a=first, b=f"{project.hold}; {WORK}; {tick}")
    process = project.start_held([agent], "-j", 2)
    project.sh("git commit -qam mine")
    assert "app.txt conflicts" in finish(project, process)
    assert project.read("app.txt") == "both\n" and "false" not in project.read("prd.json")


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("move", SWITCHES)
def test_after_a_switch_the_run_moves_its_branch_alone(project, move, moment):
    process = start_waiting(project, moment)
    project.sh(SWITCHES[move])
    look = "git status --branch --porcelain; git rev-parse HEAD; ls"
    before = project.sh(look)
    finish(project, process)
    assert project.sh(look) == before and "file1.txt" in project.tracked("main")
    assert "theirs" not in project.tracked("main")


def test_the_files_follow_in_another_work_tree_that_has_the_branch_by_then(project):
    process = start_waiting(project, "session")
    project.sh("git switch -q other; git worktree add -q ../second main")
    finish(project, process)
    assert project.sh("cd ../second; cat file1.txt; git status --porcelain") == "1\n"


@pytest.mark.parametrize("move", REWRITES)
def test_after_a_rewrite_the_rounds_stay_on_their_branch_until_apply(project, move):
    process = start_waiting(project, "session")
    project.sh(REWRITES[move])
    head = project.head
    text = finish(project, process)
    assert "main was rewritten" in text and "ralph apply --run" in text and project.head == head
    assert "not arrived" in project.ralph("status").stdout
    project.ralph("apply")
    assert project.has("file1.txt") and project.git("branch", "--list", "ralph/*") == ""


def test_apply_after_a_rebase_takes_only_the_rounds_that_had_not_arrived(project):
    process = project.start_held(["echo 1 > f", f"echo 2 > f; {project.hold}; {PROMISE}"])
    project.git("rebase", "-q", "other")
    finish(project, process)
    project.ralph("apply")
    assert project.read("f") == "2\n" and project.has("theirs")


@pytest.mark.parametrize(
    "obstacle",
    [
        "echo mine > app.txt",
        "rm app.txt",
        "echo mine > file1.txt",
        "echo file1.txt > .gitignore; echo mine > file1.txt",
        "mkdir file1.txt; echo mine > file1.txt/a",
        "echo mine > app.txt; git add app.txt; echo one > app.txt",
        "git update-index --assume-unchanged app.txt; echo mine > app.txt",
        "git merge -q --no-commit --no-ff other",
    ],
)
def test_with_an_edit_in_the_way_the_run_goes_on_and_names_apply(project, obstacle):
    process = start_waiting(project, "session", work=f"{WORK}; echo two > app.txt")
    project.sh(obstacle)
    look = "git rev-parse HEAD; git ls-files -sv; grep -r --exclude-dir=.* . . | sort"
    before = project.sh(look)
    text = finish(project, process)
    assert "the rounds stay on ralph/" in text and "ralph apply --run" in text
    assert project.sh(look) == before and project.json("status")["verified"]


def test_rounds_that_never_arrived_do_not_come_with_a_new_run(project):
    project.run([f"echo two > app.txt; echo mine > {project.dir}/app.txt"], "-n", 1, code=1)
    project.sh("git checkout app.txt")
    before = project.read("app.txt")
    project.run([CHANGE], "--new")
    assert project.read("app.txt") == before
    assert project.sh("git branch --list 'ralph/*' --format='%(refname)'").count("\n") == 1


def test_the_rounds_arrive_once_the_edit_is_out_of_the_way(project):
    edit, undo = f"echo mine > {project.dir}/app.txt", f"git -C {project.dir} stash -q"
    project.run([f"echo two > app.txt; {edit}", WORK, f"{undo}; {WORK}", CHANGE])
    assert project.read("app.txt") == "two\n" and project.has("file3.txt")
    assert_tidy(project)


def test_a_rollback_drops_the_rounds_that_have_not_arrived_and_can_go_to_one(project):
    project.run([WORK, f"echo two > app.txt; echo mine > {project.dir}/app.txt"], "-n", 2, code=1)
    project.refused("revert", 1, says="ralph apply --force")
    text = project.ralph("rollback", 0).stdout
    assert "ralph rollback 2" in text and [r["dropped"] for r in project.log()] == [True, True]
    project.ralph("rollback", 2)
    assert project.read("app.txt") == "two\n"


def test_a_file_that_was_uncommitted_at_the_start_may_be_edited_again(project):
    project.write({"PROMPT.md": "First.\n"})
    process = start_waiting(project, "start")
    project.write({"PROMPT.md": "Second.\n"})
    finish(project, process)
    assert project.git("show", "HEAD:PROMPT.md") == "First." and project.dirty == "M PROMPT.md"
    assert project.has("file1.txt")


def test_status_names_the_agents_tree(project):
    start_waiting(project, "session")
    tree = re.search(r"work tree: +(\S+)", project.ralph("status").stdout)[1]
    assert project.sh(f"cat {tree}/file1.txt") == "1\n" and not project.has("file1.txt")


def test_a_run_works_on_a_branch_called_ralph(project):
    project.git("switch", "-qc", "ralph")
    project.commit({"PRD.md": plan("a", "b")})
    project.run([FINISH], "-j", 2)
    project.run([CHANGE], "Another goal", "--worktree")
    project.ralph("apply")
    assert sorted(landed(project)) == ["a", "b"] and project.has("work")


def test_a_persons_commit_to_a_frozen_file_is_no_tampering(project):
    process = start_waiting(project, "session", "--protect", "app.txt")
    project.sh("echo mine > app.txt; git commit -qm mine app.txt")
    finish(project, process)
    assert project.read("app.txt") == "mine\n" and project.flags() == [[]]


def test_the_ratchet_does_not_blame_a_round_for_a_persons_commit(project):
    process = start_waiting(project, "session", "--ratchet", "--verify", "test ! -e new", "-n", 1)
    project.sh(PULL)
    finish(project, process, 1)
    assert project.flags() == [[]] and "file1.txt" in project.tracked() and not project.dirty


@pytest.mark.parametrize("moment", ["start", "check"])
def test_gc_during_a_check_costs_nothing(project, moment):
    project.write({"uncommitted": "mine"})
    process = start_waiting(project, moment, "--allow-dirty")
    project.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    finish(project, process)
    project.git("fsck", "--strict")
    assert {"uncommitted", "file1.txt"} < project.tracked()


def crash(project, *flags):
    process = project.start_held([WORK, f"{WORK}; {project.hold}", PROMISE], *flags)
    process.kill()
    process.wait()
    wait_for(lambda: not running_in(project.base))


def test_edits_after_a_crash_are_not_the_agents(project):
    crash(project)
    project.write({"app.txt": "mine"})
    assert "uncommitted changes: app.txt." in project.ralph("run").stdout
    assert project.read("app.txt") == "mine" and changed_by(project, "HEAD~") == "file2.txt"
    assert project.sh("git status --porcelain") == " M app.txt\n"


def test_a_start_that_was_killed_leaves_nothing_after_the_next(project):
    process = start_waiting(project, "start")
    process.kill()
    process.wait()
    project.run([CHANGE], "--verify", "true")
    assert project.git("branch", "--list", "ralph/*") == ""
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_conflict_markers_that_a_file_had_before_are_no_doubt(project):
    project.commit({"example": "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"})
    project.run([f"echo more >> example; {PROMISE}"], "--verify", "true")
    assert project.json("status")["doubts"] == []


def test_a_run_with_a_work_tree_of_its_own_works_beside_conflicts(project):
    project.sh(f"{STASH}; git stash pop", code=1)
    project.run([f"{WORK}; {PROMISE}"], "--worktree")
    project.ralph("rollback", 0)
    assert "UU app.txt" in project.git("status", "--porcelain")


def test_gc_that_runs_all_the_time_beside_a_run_damages_nothing(project):
    loop = "until [ -e ../seen/go ]; do git gc -q --prune=now; sleep 0.2; done"
    with subprocess.Popen(["sh", "-c", loop], cwd=project.dir, env=project.env):
        try:
            project.run([WORK], "--verify", "true", "-n", 25, code=1)
        finally:
            project.release()
    project.git("fsck", "--strict")
    assert len(project.log()) == 25 and "file25.txt" in project.tracked()


@pytest.mark.parametrize("ref", ["refs/heads/main", "refs/notes/ralph"])
def test_the_lock_of_a_running_git_is_waited_for(project, ref):
    project.run([PROMISE])
    same = project.git("rev-parse", ref)
    hold = f"printf 'start\\nupdate {ref} {same}\\nprepare\\n'; sleep 4; ls .git/{ref}.lock >&2"
    script = f"{{ {hold} && echo commit; }} | git update-ref --stdin | grep 'commit: ok'"
    other = subprocess.Popen(["sh", "-c", script], cwd=project.dir, env=project.env)
    wait_for(lambda: project.has(f".git/{ref}.lock"))
    project.run([f"{WORK}; {PROMISE}"])
    assert other.wait() == 0


def test_ctrl_z_stops_the_agent_and_its_time_limit(project):
    tick = f"setsid sh -c 'while :; do echo >> ../seen/ticks; sleep 0.02; done' & {project.hold}"
    process = project.start_held([f"{tick}; {PROMISE}"], "--round-timeout", "4s", "-n", 1)
    ticks = project.seen / "ticks"
    wait_for(ticks.exists)
    os.killpg(process.pid, signal.SIGTSTP)
    wait_for(lambda: psutil.Process(process.pid).status() == "stopped")
    time.sleep(0.2)
    size = ticks.stat().st_size
    time.sleep(4)
    assert ticks.stat().st_size == size
    os.killpg(process.pid, signal.SIGCONT)
    wait_for(lambda: ticks.stat().st_size > size)
    project.release()
    assert process.wait() == 0 and project.flags() == [[]]


def test_a_reset_and_commits_after_a_crash_are_left_as_they_are(project):
    start = project.head
    crash(project)
    project.sh(f"git reset -q --hard {start}; git clean -qf")
    mine = project.commit({"mine": "x"})
    project.run([PROMISE], "Another goal", "--new")
    assert project.git("rev-parse", "HEAD~2") == mine and not project.has("file1.txt")


def test_assume_unchanged_edits_survive_restores_and_rollbacks(project):
    project.run(["echo two > app.txt"], "-n", 1, code=1)
    project.sh("git update-index --assume-unchanged app.txt; echo local > app.txt")
    project.run(["echo x > PROMPT.md"], "--resume", "-n", 2, code=1)
    project.ralph("rollback", 0)
    assert project.read("app.txt") == "local\n"


def test_a_rollback_after_a_crash_first_records_the_half_done_round(project):
    crash(project)
    project.ralph("rollback", 0)
    project.ralph("rollback", "--undo")
    assert "file2.txt" in project.tracked() and not project.dirty
