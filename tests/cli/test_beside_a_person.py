"""What a person does with git during a run stays as they left it."""

import os
import re
import signal
import subprocess
import time

import psutil
import pytest
from harness import PROMISE, STASH, WORK, needs_bubblewrap, running_in, wait_for

SANDBOXES = ["none", pytest.param("bwrap", marks=needs_bubblewrap)]
PULL = """git clone -q . ../up; cd ../up; echo theirs | tee app.txt > new; git add -A
git commit -qm theirs; cd ../repo; git pull -q --ff-only ../up main"""
MOVES = {
    "switch": "git switch -q other",
    "switch to a new branch": "git switch -qc wip; git commit -q --allow-empty -m wip",
    "detach": "git switch -q --detach",
    "amend": "git commit -q --amend --allow-empty -m mine",
    "reset": "git reset -q --soft HEAD^",
    "merge": "git merge -q --no-commit --no-ff other",
}


@pytest.fixture
def project(project):
    project.sh("git switch -qc other; echo x > theirs; git add theirs; git commit -qm other")
    project.sh("git switch -q main; echo 'local/' > .git/info/exclude; mkdir local")
    return project


def start_waiting(project, moment, *flags):
    """Start a run that waits at a moment. It signals in the work tree, which a sandbox shows."""
    wait = "test -e local/go || { touch local/in; until [ -e local/go ]; do sleep 0.05; done; }"
    check = {"start": wait, "check": f"test ! -e file1.txt || {{ {wait}; }}"}.get(moment, "true")
    agent = project.agent(f"{WORK}; {wait if moment == 'session' else ':'}; {PROMISE}")
    project.write({"local/open": ""})
    project.keep_open = (project.dir / "local/open").open()  # so that local/ is not set aside
    process = project.start("run", *agent, "--verify", check, *flags)
    wait_for(lambda: project.has("local/in") or process.poll() is not None)
    return process


def finish(project, process):
    project.write({"local/go": ""})
    text = process.communicate()[0]
    project.keep_open.close()
    return process.returncode, text


@pytest.mark.parametrize("sandbox", SANDBOXES)
@pytest.mark.parametrize("moment", ["start", "session", "check"])
def test_a_pull_is_kept_and_the_round_is_checked_on_top_of_it(project, moment, sandbox):
    process = start_waiting(project, moment, "--sandbox", sandbox)
    project.sh(PULL)
    code, text = finish(project, process)
    assert code == 0, text
    assert project.git("show", "--format=", "--name-only", "--no-notes") == "file1.txt"
    assert project.read("app.txt") == "theirs\n" and project.has("new") and not project.dirty
    assert "+theirs" not in project.ralph("diff", 1).stdout
    if moment != "start":
        project.refused("rollback", 0, says=["theirs", "--force"])


def test_a_commit_that_reaches_the_branch_without_its_files_is_not_reverted(project):
    process = start_waiting(project, "session")
    project.sh("""git worktree add -q --detach ../w; cd ../w; echo theirs > app.txt
    git commit -qam theirs; git update-ref refs/heads/main HEAD""")
    assert finish(project, process)[0] == 0
    assert project.git("show", "HEAD:app.txt") == "theirs" and not project.dirty


def test_a_persons_commit_to_a_frozen_file_is_no_tampering_without_a_sandbox(project):
    process = start_waiting(project, "session", "--protect", "app.txt")
    project.sh("echo mine > app.txt; git commit -qm mine app.txt")
    assert finish(project, process)[0] == 0
    assert project.read("app.txt") == "mine\n" and project.flags() == [[]]


@pytest.mark.parametrize("moment", ["session", "check"])
@pytest.mark.parametrize("move", MOVES)
def test_any_other_move_ends_the_run_and_nothing_is_moved_back(project, move, moment):
    process = start_waiting(project, moment)
    project.sh(MOVES[move])
    checkout = "git status --branch --porcelain; git rev-parse HEAD main; ls .git/*HEAD"
    before = project.sh(checkout)
    code, text = finish(project, process)
    assert code == 130 and "checkout was moved" in text and project.sh(checkout) == before
    assert project.json("status")["tokens"] > 0


@pytest.mark.parametrize("moment", ["session", "check"])
@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_conflicts_from_a_stash_end_the_run_and_are_not_committed(project, moment, sandbox):
    project.sh(STASH)
    process = start_waiting(project, moment, "--sandbox", sandbox)
    project.sh("git stash pop", code=1)
    code, text = finish(project, process)
    assert code == 130 and "unresolved conflicts in app.txt" in text
    assert "UU app.txt" in project.git("status", "--porcelain")
    project.sh("echo both > app.txt; git add app.txt; git commit -qm both")
    project.ralph("run", "--resume", "--verify", "true")
    assert "file1.txt" in project.tracked() and "<<<<<<<" not in project.git("log", "-p")


def test_conflicts_from_a_stash_after_a_crash_are_left_as_they_are(project):
    project.sh(STASH)
    process = project.start_held([f"{WORK}; {project.hold}"])
    process.kill()
    process.wait()
    wait_for(lambda: not running_in(project.dir))
    project.sh("git stash pop", code=1)
    for command in (["run", "--resume", "--allow-dirty"], ["rollback", 0]):
        project.refused(*command, says="unresolved conflicts in app.txt")
    assert "unresolved conflicts in app.txt" in project.ralph("doctor", code=2).stdout
    assert "UU app.txt" in project.git("status", "--porcelain")


def test_a_conflict_that_the_agent_resolves_without_git_add_does_not_end_the_run(project):
    project.sh(STASH)
    project.run([f"git stash pop || echo both > app.txt; {PROMISE}"])
    assert project.git("show", "HEAD:app.txt") == "both" and not project.dirty


def test_a_persons_conflicts_end_the_run_also_after_a_commit_by_the_agent(project):
    project.sh(STASH)
    process = project.start_held([f"git commit -qm a --allow-empty; {project.hold}; {PROMISE}"])
    project.sh("git stash pop", code=1)
    project.release()
    assert process.wait() == 130 and "unresolved conflicts in app.txt" in process.stdout.read()


def test_a_resume_does_not_take_unstaged_conflict_markers_for_the_rounds_work(project):
    project.sh(STASH)
    process = start_waiting(project, "session")
    project.sh("git stash pop", code=1)
    finish(project, process)
    project.git("reset", "-q")
    assert "uncommitted changes: app.txt" in project.ralph("run", "--resume", code=2).stderr
    assert "file1.txt" in project.tracked() and "<<<<<<<" not in project.git("log", "-p")


def test_conflict_markers_that_were_unstaged_in_mid_round_are_a_doubt(project):
    project.sh(STASH)
    process = start_waiting(project, "session", "--strict")
    project.sh("git stash pop || git reset -q")
    assert finish(project, process)[0] == 6
    [doubt] = project.json("status")["doubts"]
    assert (doubt["kind"], doubt["path"], doubt["line"]) == ("markers", "app.txt", 1)


def test_conflict_markers_that_a_file_had_before_are_no_doubt(project):
    project.commit({"example": "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n"})
    project.run([f"echo more >> example; {PROMISE}"], "--verify", "true")
    assert project.json("status")["doubts"] == []


def test_a_run_with_a_work_tree_of_its_own_works_beside_conflicts(project):
    project.sh(f"{STASH}; git stash pop", code=1)
    project.run([f"{WORK}; {PROMISE}"], "--worktree")
    project.ralph("rollback", 0)
    assert "UU app.txt" in project.git("status", "--porcelain")


def test_the_command_for_edits_that_were_put_back_shows_them_all(project):
    project.commit({"my notes": "old\n"})
    process = start_waiting(project, "check")
    project.write({"my notes": "first\n", "app.txt": "second\n"})
    command = re.search("it is saved: (.*)", finish(project, process)[1])[1]
    shown = project.sh(f"cd local; {command}")
    assert "+first" in shown and "+second" in shown and "file1.txt" not in shown


def test_an_agent_that_switches_to_anothers_branch_brings_none_of_it_to_the_runs(project):
    project.run([f"git switch -q other; {PROMISE}"], code=130)
    assert "theirs" not in project.tracked("main")


def test_a_switch_before_round_0_is_recorded_records_nothing(project):
    process = start_waiting(project, "start")
    project.sh(MOVES["switch"])
    code, text = finish(project, process)
    assert code == 130 and "moved while the run started" in text and project.json("runs") == []


@pytest.mark.parametrize("moment", ["start", "check"])
def test_gc_during_a_check_costs_nothing(project, moment):
    project.write({"uncommitted": "mine"})
    process = start_waiting(project, moment, "--allow-dirty")
    project.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    assert finish(project, process)[0] == 0
    project.git("fsck", "--strict")
    assert {"uncommitted", "file1.txt"} < project.tracked()


def test_gc_that_runs_all_the_time_beside_a_run_damages_nothing(project):
    loop = "until [ -e ../seen/go ]; do git gc -q --prune=now; sleep 0.2; done"
    with subprocess.Popen(["sh", "-c", loop], cwd=project.dir, env=project.env):
        try:
            project.run([WORK], "--verify", "true", "-n", 25, code=1)
        finally:
            project.release()
    project.git("fsck", "--strict")
    assert len(project.log()) == 25 and "file25.txt" in project.tracked()


@pytest.mark.parametrize("moment", ["session", "check"])
def test_what_a_person_staged_and_then_changed_is_saved(project, moment):
    process = start_waiting(project, moment)
    project.sh("echo staged > mine; git add mine; echo later > mine")
    text = finish(project, process)[1]
    command = re.search(r"what was staged of mine is saved: (.*)", text)[1]
    assert project.sh(command) == "staged\n"


def test_an_edit_after_a_kill_in_the_baseline_tests_stays(project):
    project.commit({"tests/a": "baseline\n", "tests/b": "baseline\n"})
    check = f"test ! -e file1.txt || grep -q agent tests/a || {{ {project.hold}; }}"
    work = f"{WORK}; echo agent | tee tests/a > tests/b; {PROMISE}"
    process = project.start_held([work], "--verify", check)
    process.kill()
    process.wait()
    wait_for(lambda: not running_in(project.dir))
    project.write({"tests/a": "mine\n"})
    text = project.run([PROMISE], "--verify", "true").stdout
    assert (project.read("tests/a"), project.read("tests/b")) == ("mine\n", "agent\n")
    assert project.git("show", re.search(r"git show (\S+)", text)[1]) == "agent"


def test_an_ignored_file_in_the_way_of_a_restore_is_saved(project):
    work = "git rm -q --cached app.txt; echo app.txt >> .git/info/exclude; echo private > app.txt"
    text = project.run([work], "--protect", "app.txt", "-n", 1, code=1).stdout
    directory = re.search(r"moved app.txt to (\S+)", text)[1]
    assert project.sh(f"cat app.txt {directory}/app.txt") == "one\nprivate\n"
    assert "private" not in project.reachable()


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


def test_what_a_check_wrote_before_a_pull_is_not_committed(project):
    check = "test ! -e file1.txt || { echo x | tee leftover >> kept; " + project.hold + "; }"
    project.commit({"kept": ""})
    process = project.start_held([f"{WORK}; {PROMISE}"], "--verify", check)
    project.sh(PULL)
    project.release()
    assert process.wait() == 0
    assert project.git("show", "--format=", "--name-only", "--no-notes") == "file1.txt"


def test_an_agent_may_revert_without_committing(project):
    project.run([WORK, f"git revert --no-commit HEAD; {PROMISE}"])
    assert not project.has("file1.txt") and not project.has(".git/REVERT_HEAD")


def test_a_file_that_the_agent_stops_tracking_stays_on_disk(project):
    project.run([f"git rm -q --cached app.txt; echo app.txt > .gitignore; {PROMISE}"])
    assert project.read("app.txt") == "one\n" and "app.txt" not in project.tracked()


@pytest.mark.parametrize(
    ("move", "back"),
    [("git switch -qc wip", "git switch -q main"), ("git rebase -q other", "true")],
)
def test_resuming_after_a_move_records_the_agents_files_and_not_the_persons(project, move, back):
    process = start_waiting(project, "session")
    project.sh(move)
    assert finish(project, process)[0] == 130
    project.sh(f"{back}; echo later > mine")
    assert "uncommitted changes: mine." in project.ralph("run", "--resume", code=2).stderr
    project.sh("rm mine")
    project.ralph("run", "--resume")
    first = project.log()[0]
    assert first["flags"] == ["interrupted"]
    assert (
        project.git("show", "--format=", "--name-only", "--no-notes", first["commit"])
        == "file1.txt"
    )
    project.ralph("rollback", 0)


def test_the_ratchet_does_not_blame_a_round_for_a_persons_commit(project):
    process = start_waiting(project, "session", "--ratchet", "--verify", "test ! -e new", "-n", 1)
    project.sh(PULL)
    assert finish(project, process)[0] == 1
    assert project.flags() == [[]] and "file1.txt" in project.tracked() and not project.dirty
