"""--worktree, apply, squash and clean."""

import signal
from pathlib import Path

from harness import PROMISE, WORK, decide, wait_for

DONE = f"{WORK}; {PROMISE}"
THERE = ["--worktree", "--name", "job"]


def work_trees(project):
    lines = project.git("worktree", "list", "--porcelain").splitlines()
    return [Path(line[9:]) for line in lines if line.startswith("worktree ")][1:]


def test_a_dirty_checkout_is_untouched_and_apply_merges(empty):
    empty.commit({"app.txt": "one\n"})
    empty.write({"app.txt": "dirty", "PROMPT.md": "Untracked goal.", "PRD.md": "- [ ] a\n"})
    before = empty.head, empty.dirty
    empty.run([f"echo '- [x] a' > PRD.md; {DONE}"], *THERE, "--no-verify")
    assert (empty.head, empty.dirty) == before and empty.read("PRD.md") == "- [ ] a\n"
    assert not work_trees(empty)[0].is_relative_to(empty.dir)
    assert empty.git("show", "ralph/job:app.txt") == "one"
    assert "Untracked goal." in empty.ralph("show", 1).stdout
    empty.sh("echo x > other; git add other; git commit -qm other")
    empty.ralph("apply")
    assert empty.has("file1.txt") and empty.has("other") and empty.read("PRD.md") == "- [x] a\n"
    assert empty.dirty == "M app.txt"
    assert "nothing to apply" in empty.ralph("apply").stdout


def test_a_conflict_on_apply_changes_nothing(project):
    project.run([f"echo theirs > app.txt; {PROMISE}"], *THERE)
    project.write({"app.txt": "mine"})
    project.refused("apply", says="uncommitted changes in app.txt")
    project.commit({})
    project.refused("apply", says=["app.txt", "git merge ralph/job"])


def test_auto_apply_needs_done_and_verified(project):
    project.commit({"ralph.config.json": '{"execution": {"autoApply": true}}'})
    project.run([DONE], "--worktree")
    project.run([DONE], "--worktree", "--verify", "false", "-n", 1, code=1)
    assert not project.has("file1.txt")
    project.run([DONE], "--worktree", "--verify", "true")
    assert project.has("file1.txt") and not project.dirty


def test_setup_runs_first_and_a_failure_leaves_nothing(project):
    agent = project.agent(DONE)
    done = project.ralph("run", *agent, *THERE, "--setup", "echo no network; false", code=2)
    assert "--setup failed (exit 1):\nno network" in done.stderr
    assert not work_trees(project) and not project.git("branch", "--list", "ralph/*")
    project.run([DONE], *THERE, "--setup", "echo true > tool", "--verify", "sh tool")
    assert "tool" not in project.tracked("ralph/job")


def test_the_same_command_resumes_in_the_same_work_tree(project):
    process = project.start_held([f"{WORK}; {project.hold}", WORK], *THERE)
    process.send_signal(signal.SIGKILL)
    process.wait()
    project.run([WORK], *THERE, "-n", 2, code=1)
    assert len(work_trees(project)) == 1 and len(project.log()) == 2
    project.ralph("rollback", 1)
    project.run([f"test -e file1.txt && {PROMISE}"], *THERE, "-n", 1)
    assert project.json("status")["run"] == "job-2"


def test_eight_runs_at_once_lose_no_note(project):
    agent = project.agent(f'{WORK}; echo "<decision>next: $RALPH_RUN/$RALPH_ROUND</decision>"')
    flags = [*THERE, "--new", "-n", 5, "--patience", 9]
    processes = [project.start("run", *agent, *flags) for _ in range(8)]
    assert [(p.wait(), "ralph:" in p.stdout.read()) for p in processes] == [(1, False)] * 8
    names = [run["run"] for run in project.json("runs")]
    assert len(set(names)) == 8
    for name in names:
        notes = project.git("log", "--format=%N", f"ralph/{name}")
        assert all(f"next: {name}/{number}\n" in notes for number in range(1, 6))


def test_squash_makes_one_commit_with_the_decisions(project):
    base = project.head
    project.run([f"{WORK}; {decide('- ruled out: PATH', 'Ralph-Round: 7')}", DONE], *THERE)
    project.ralph("squash", "--branch", "pr")
    assert project.git("rev-parse", "pr^") == base and not project.git("diff", "pr", "ralph/job")
    message = project.git("log", "-1", "--format=%B", "pr")
    assert message.startswith("Make it work.\n") and "ruled out: PATH" in message
    project.refused("squash", "--branch", "pr", says="exists")
    project.ralph("clean", "--run", "job", "--yes", "--force")
    project.sh("git switch -q pr; git reflog expire --expire=now --all; git gc -q --prune=now")
    assert "PATH" in project.ralph("why", "file1.txt:1").stdout


def test_clean_shows_first_and_keeps_unmerged_and_saved_work(project):
    project.run([DONE], *THERE)
    project.run([WORK], "--name", "here", "-n", 1, code=1)
    project.write({"uncommitted": "mine"})
    project.ralph("rollback", 0)
    before, every = project.state(), ["clean", "--older-than", "0s"]
    assert "Nothing to remove" in project.ralph("clean", "--yes").stdout
    text = project.ralph(*every).stdout
    assert "not merged" in text and "2 tags" in text and project.state() == before
    project.ralph(*every, "--yes")
    assert not project.git("tag") and not project.has(".ralph") and work_trees(project)
    project.ralph("rollback", "--undo")
    project.sh("git add -A; git commit -qm mine")
    project.ralph("apply", "--run", "job")
    (work_trees(project)[0] / ".env").write_text("KEY=1")
    assert "uncommitted work" in project.ralph(*every, "--yes").stdout
    (work_trees(project)[0] / ".env").unlink()
    project.ralph(*every, "--yes")
    assert not work_trees(project) and len(project.log("--run", "job")) == 1


def test_ctrl_c_does_not_cut_short_a_rollback_that_adds_the_work_tree_again(project):
    project.commit({".gitattributes": "app.txt filter=slow"})
    project.run([DONE], *THERE)
    project.git("worktree", "remove", "--force", work_trees(project)[0])
    project.git("config", "filter.slow.smudge", f"{project.hold}; cat")
    process = project.start("rollback", 0)
    wait_for((project.seen / "held").exists)
    process.send_signal(signal.SIGINT)
    project.release()
    assert process.wait() == 0 and project.log()[0]["dropped"]
