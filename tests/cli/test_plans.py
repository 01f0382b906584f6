"""Working through a plan: what the agent may do to it, and what is said before round 1."""

import json

import pytest
from harness import DATA, PROMISE, TICK, WORK, needs_bubblewrap, plan, say

PLAN = plan("First", "Second")
STORY = {"id": "A", "title": "First", "acceptanceCriteria": ["hard"], "passes": False}


def test_tasks_counts_a_plan_file_or_refuses_it(empty):
    counts = empty.json("tasks", "--prd", DATA / "plans/22-lines.jsonl")
    assert counts == {"open": 1, "done": 1, "optional": 0, "next": "List the saved todos"}
    empty.commit({"PROMPT.md": "Go.", "PRD.md": "- [x] a\n-[ ] b\n"})
    empty.refused("run", "--agent-cmd", PROMISE, says='line 2: "-[ ] b" looks like a task')


def test_each_round_gets_the_next_task_and_a_healthy_one_never_reads_fail(project):
    project.commit({"PRD.md": PLAN + "## Optional\n- [ ] Third\n"})
    text = project.run([f"{TICK}; {PROMISE}"], "--verify", "true", "-n", 5).stdout
    assert "Next task: First" in project.prompt(1) and "Next task: Second" in project.prompt(2)
    assert [round["task"] for round in project.log()] == ["First", "Second"]
    assert "promised, but tasks are open" in text and "done after 2" in text
    for shown in (text, *(project.ralph(command).stdout for command in ("log", "report"))):
        assert "tests pass, 1/2 tasks" in shown and "fail" not in shown.lower()
    assert "Failed" not in project.prompt(2) and project.log()[0]["gate"] == "pass"


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("PRD.md", PLAN, f"<!--\n{PLAN}-->"),
        ("PRD.md", PLAN, None),
        ("PRD.md", "Be fast.\nBe right.\n", "Be fast."),
        ("prd.json", json.dumps([STORY]), '[{"title": "First"'),
        ("prd.json", json.dumps([STORY]), json.dumps([STORY | {"status": "deferred"}])),
    ],
)
def test_a_plan_that_the_agent_broke_is_restored(project, name, before, after):
    project.commit({name: before})
    project.run([f"{say(after)} > {name}" if after else f"rm {name}", "true"], "-n", 2, code=1)
    assert project.read(name) == before and project.flags()[0] == ["tamper"]
    assert f"undone, because in {name}" in project.prompt(2)


def test_the_other_ticks_stay_when_an_unfair_edit_is_undone(project):
    project.commit({"PRD.md": "\ufeff- [ ] First\r\n- [ ] Second\r\n"})
    project.run([f"{say('- [x] First (3 pass)')} > PRD.md; {PROMISE}"], "-n", 1, code=1)
    assert (
        project.dir / "PRD.md"
    ).read_bytes() == "\ufeff- [x] First (3 pass)\r\n- [ ] Second\r\n".encode()
    assert project.flags() == [["tamper"]] and not project.dirty


def test_the_agent_may_tick_and_add(project):
    project.commit({"prd.json": json.dumps([STORY])})
    after = json.dumps([STORY | {"passes": True, "notes": "easy"}, {"title": "New"}], indent=2)
    project.run([f"{say(after)} > prd.json; {PROMISE}"], "-n", 1, code=1)
    assert project.flags() == [[]] and project.json("tasks")["next"] == "New"
    assert project.why_not_done() == "plan prd.json: 1 of 2 tasks done"


def test_only_a_finished_plan_may_move(project):
    project.commit({"PRD.md": PLAN})
    archive = f"{TICK}; mkdir -p old; mv PRD.md old/1.md"
    project.run([archive], "-n", 2, code=1)
    assert project.flags() == [["tamper"], []] and "may not move yet" in project.prompt(2)
    project.run([PROMISE], "--resume", "-n", 3)
    assert "old/1.md has the plan: 2 done" in project.prompt(3) and not project.has("PRD.md")


def test_a_plan_with_no_boxes_is_a_requirements_text_and_said_to_be(project):
    project.commit({"PRD.md": "Be fast.\n"})
    text = project.run(["true", PROMISE]).stdout
    assert "PRD.md has the requirements" in project.prompt(1) and len(project.log()) == 2
    assert text.index("PRD.md has no tasks") < text.index("iteration 1")


def test_a_task_added_after_done_starts_a_new_run(project):
    project.commit({"PRD.md": "- [x] First\n"})
    first = project.json("run", *project.agent(PROMISE))["run"]
    project.ralph("tasks", "--add", "More")
    second = project.json("run", *project.agent(PROMISE), "-n", 1, code=1)
    assert second["run"] != first and second["tasks"]["next"] == "More"


def test_what_keeps_a_run_from_finishing_is_said_first_and_the_ending_has_the_fix(project):
    project.commit({"PRD.md": PLAN, "PROMPT.md": "End with <promise>ALL SET</promise>"})
    start, ending = project.run([WORK], "-n", 1, code=1).stdout.split("iteration 1/")
    assert "2 open tasks, and a round takes one, but the cap leaves 1 round" in start
    assert "--completion-promise 'ALL SET'" in start and "-n 11 --completion-promise" in ending


@needs_bubblewrap
def test_a_plan_that_the_sandbox_keeps_read_only_is_refused(project):
    project.commit({".claude/plan.md": PLAN})
    flags = ("--prd", ".claude/plan.md", "--sandbox", "bwrap", "--agent-cmd", TICK)
    project.refused("run", *flags, says=["keeps .claude/plan.md read-only", "Move it"])


@pytest.mark.parametrize("where", [[], ["--worktree"]])
def test_the_same_command_keeps_the_plan_that_the_planner_wrote(project, where):
    planner = f"echo >> {project.seen}/plans; {say(f'<plan>{PLAN}</plan>')}"
    agent = f'if [ "$RALPH_ROLE" = plan ]; then {planner}; else {TICK}; {PROMISE}; fi'
    flags = ("Build it", "--plan-model", "big", "-n", 1, "--agent-cmd", agent, *where)
    project.ralph("run", *flags, code=1)
    assert project.json("run", *flags)["tasks"]["done"] == 2
    assert (project.seen / "plans").read_text() == "\n"


TODOS = (
    "---\ntodos:\n  - content: a\n    status: pending\n  - content: b\n    status: pending\n---\n"
)
SPRINT = "development_status:\n  epic-1: backlog\n  1-1-a: pending\n  1-2-b: pending\n"


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.plan.md", TODOS + "- [ ] c\n", TODOS.replace("pending", "completed") + "- [x] c\n"),
        ("sprint-status.yaml", SPRINT, SPRINT.replace("pending", "done")),
        (
            "prd.json",
            '[{"title": "a", "status": "done", "passes": false}]',
            '[{"title": "a", "status": "done", "passes": true}]',
        ),
    ],
)
def test_the_loop_ticks_each_form_of_task_in_a_file_from_windows(project, name, before, after):
    project.commit({name: "\ufeff" + before.replace("\n", "\r\n")})
    project.run([f'touch "$RALPH_TASK.txt"; {PROMISE}'], "--prd", name, "-j", 2, "--verify", "true")
    assert (project.dir / name).read_bytes() == after.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize(("name", "text"), [("a.plan.md", TODOS), ("sprint-status.yaml", SPRINT)])
def test_the_agent_may_tick_a_todo_or_a_story_but_not_cancel_one(project, name, text):
    project.commit({name: text})
    cancel = f"sed -i 's/pending/cancelled/' {name}; {PROMISE}"
    tick = f"touch $RALPH_ROUND.txt; sed -i '0,/pending/s//completed/' {name}; {PROMISE}"
    project.run([cancel, tick], "--prd", name, "--verify", "true")
    assert project.flags() == [["tamper"], [], []]
    assert project.read(name) == text.replace("pending", "completed")


def test_a_plan_in_a_form_that_cannot_be_read_is_refused_before_round_1(project):
    project.commit({"plan.org": "* TODO Export\n"})
    says = ['line 1: "* TODO Export" looks like a task', "- [ ] TITLE"]
    project.refused("run", "--prd", "plan.org", "--agent-cmd", PROMISE, says=says)
