"""A person changes the plan: with `ralph tasks` or by hand, at any time, wherever the run works."""

import pytest
from harness import TICK, TICK_AND_FINISH, explain, plan

PLACES = pytest.mark.parametrize("where", [[], ["--worktree"]], ids=["in place", "worktree"])


def tasks_of(project):
    return [round["task"] for round in project.log()]


def test_with_no_run_the_file_is_changed_as_it_was_saved(project):
    project.ralph("tasks", "--add", "a")
    assert project.read("PRD.md") == "## Tasks\n\n- [ ] a\n"
    project.write({"PRD.md": "\ufeff- [ ] a\r\n"})
    project.ralph("tasks", "--add", "b", "--skip", "1")
    assert (project.dir / "PRD.md").read_bytes() == "\ufeff- [ ]* a\r\n- [ ] b\r\n".encode()
    project.refused("tasks", "--add", "c", "--skip", "zz", says='no task is called "zz"')
    project.refused("tasks", "--skip", "b", env={"RALPH_ROUND": "1"}, says="only a person skips")


@PLACES
def test_tasks_are_added_and_skipped_in_mid_round(project, where):
    project.commit({"PRD.md": plan(*"abc")})
    process = project.start_held([TICK, f"{project.hold}; {TICK}", TICK_AND_FINISH], *where)
    project.ralph("tasks", "--skip", "c", "--add", "d")
    assert project.json("tasks") == {"open": 2, "done": 1, "optional": 1, "next": "b"}
    project.release()
    assert process.wait() == 0 and tasks_of(project) == list("abd")
    assert project.flags() == [[], [], []] and not project.dirty


def test_a_task_that_is_added_during_the_last_round_is_done_too(project):
    project.commit({"PRD.md": plan("a")})
    process = project.start_held([f"{TICK_AND_FINISH}; {project.hold}", TICK_AND_FINISH])
    project.ralph("tasks", "--add", "b")
    project.release()
    assert process.wait() == 0 and tasks_of(project) == ["a", "b"]


@PLACES
def test_an_edit_while_the_checks_run_is_the_persons(project, where):
    project.commit({"PRD.md": plan(*"abc")})
    check = f"test ! -e a.txt || {{ {project.hold}; }}"
    process = project.start_held([TICK_AND_FINISH], "--verify", check, *where)
    project.write({"PRD.md": project.read("PRD.md").replace("] b", "] better")})
    project.release()
    assert process.wait() == 0 and tasks_of(project) == ["a", "better", "c"]
    project.ralph("apply")
    assert project.read("PRD.md") == "- [x] a\n- [x] better\n- [x] c\n" and not project.dirty


@pytest.mark.parametrize("again", [["--worktree"], ["--resume", "-n", 9]])
def test_a_continued_worktree_run_takes_a_committed_edit_and_merges(project, again):
    project.commit({"PRD.md": plan(*"abcd")})
    project.run([TICK_AND_FINISH], "--worktree", "-n", 2, code=1)
    project.ralph("tasks", "--skip", "c")
    project.commit({"PRD.md": "# Plan\n" + plan(*"abce")})
    project.run([TICK_AND_FINISH], *again)
    assert tasks_of(project)[-1] == "e" and "d" not in tasks_of(project)
    project.ralph("apply")
    assert project.read("PRD.md") == "# Plan\n- [x] a\n- [x] b\n- [ ]* c\n- [x] e\n"


def test_a_commit_that_breaks_the_plan_fails_the_gate_and_can_be_fixed(project):
    project.commit({"PRD.md": plan("a")})
    process = project.start_held([project.hold, "sed -i 's/^-/- /' PRD.md", TICK_AND_FINISH])
    project.commit({"PRD.md": "-[ ] a\n"})
    project.release()
    assert process.wait() == 0 and "looks like a task" in project.prompt(2)


@PLACES
def test_diff_report_and_squash_cover_the_runs_that_were_continued(empty, where):
    base = empty.commit({"app.txt": "one"})
    empty.write({"PROMPT.md": "Go.", "PRD.md": plan("a", "b"), "ralph.config.json": "{}"})
    empty.run([TICK_AND_FINISH], *where, "-n", 1, code=1)
    ending = empty.run([TICK_AND_FINISH], *where, "--no-verify").stdout
    shown, report = empty.ralph("diff", "--stat").stdout, empty.ralph("report").stdout
    assert report.count("## Rounds of") == 2 and ("merge it" in ending) == bool(where)
    empty.ralph("squash", "--branch", "pr")
    assert empty.git("rev-parse", "pr^") == base
    assert empty.tracked("pr") == {"app.txt", "a.txt", "b.txt"}
    empty.ralph("apply")
    merged = empty.git("diff", "--name-only", base).split() if where else ["a.txt", "b.txt"]
    assert all(path in shown and path in report for path in merged)
    assert "merge it" not in empty.ralph("status").stdout
    if not where:
        empty.sh(ending.rpartition("undo it all:")[2])
        assert not empty.has("a.txt")


def test_an_edit_that_cannot_be_read_keeps_the_run_from_being_done(project):
    project.commit({"PRD.md": plan("a")})
    process = project.start_held(
        [f"{TICK_AND_FINISH}; {project.hold}", TICK_AND_FINISH], "--worktree"
    )
    project.write({"PRD.md": plan("a") + "[ ] b\n"})
    project.release()
    assert process.wait() == 6 and "your edit of the plan cannot be read" in process.stdout.read()
    project.refused("run", "--resume", says="line 2")
    project.write({"PRD.md": plan("a", "b")})
    assert project.json("run", "--resume")["tasks"]["done"] == 2


def test_a_task_that_was_added_since_keeps_approval_from_ending_the_run(project):
    project.commit({"PRD.md": plan("a"), "tests/check": "test ! -e a.txt\n"})
    work = f"echo 'test -e a.txt' > tests/check; {explain('tests/check: new')}; {TICK_AND_FINISH}"
    project.run([work], "--verify", "sh tests/check", code=6)
    project.ralph("tasks", "--add", "b")
    project.refused("approve", says=["the plan has open tasks: b", "ralph run --resume"])


def test_a_new_plan_file_wins_over_the_plan_of_an_earlier_run(project):
    project.commit({"old.md": plan("a")})
    project.run(["true"], "--prd", "old.md", "-n", 1, code=1)
    project.write({"PRD.md": plan("b")})
    project.run([TICK_AND_FINISH])
    assert tasks_of(project) == ["b"]
