"""A blocked task is parked with its question, and the run goes on."""

import json

from harness import PROMISE, TICK, TICK_AND_FINISH, explain, plan, say

ASK = say("<blocked>Which key?</blocked>")
# Asks about the task b until the prompt has the answer.
ASKER = f"""if [ "$RALPH_TASK" = b ] && ! grep -q SANDBOX "$RALPH_ROUND_PROMPT"; then {ASK}
else {TICK_AND_FINISH}; fi"""


def tasks_of(project):
    return [round["task"] for round in project.log()]


def test_the_other_tasks_are_done_and_one_answer_finishes_the_plan(project):
    project.commit({"PRD.md": plan(*"abcd")})
    ending = (
        project.run([ASKER], "--verify", "true", code=6)
        .stdout.rpartition("committed")[2]
        .partition("\n")[2]
    )
    assert tasks_of(project) == list("abcd") and "Which key?" in project.prompt(4)
    assert project.json("status")["questions"] == [{"task": "b", "text": "Which key?"}]
    for text in (ending, project.ralph("status").stdout, project.ralph("report").stdout):
        assert text.index("Which key?") < text.index("3 of 4" if "3 of 4" in text else "3/4")
        assert 'ralph feedback "ANSWER"' in text and "ralph tasks --skip=b" in text
    assert "ralph run --resume" in project.ralph("feedback", "The SANDBOX one").stdout
    assert "ANSWER" not in project.ralph("status").stdout
    project.git("switch", "-qc", "other")
    assert "git switch main" in project.ralph("status").stdout
    project.git("switch", "-q", "main")
    assert project.json("run", "--resume")["questions"] == []
    assert 'Asked about the task "b": Which key?\nF1: The SANDBOX one' in project.prompt(5)


def test_a_night_that_ends_on_a_question_names_the_waivers_to_come(project):
    project.commit({"PRD.md": plan("a", "b")})
    text = project.run([f"{TICK}; {explain('test_a.py: a changes it')}", ASK], code=6).stdout
    assert text.rindex("1 question") < text.index("may need your approval: test_a.py")


def test_an_answer_stays_until_each_task_that_asked_is_done(project):
    project.commit({"PRD.md": plan("a", "b")})
    project.run([ASK], code=6)
    project.ralph("feedback", "The SANDBOX one")
    project.run([f"{TICK}; {say('<resolved>F1</resolved>')}", TICK, PROMISE])
    assert '"b": Which key?\nF1 (resolved): The SANDBOX one' in project.prompt(2)
    assert "SANDBOX" not in project.prompt(3)


def test_tasks_that_depend_on_a_parked_one_wait_with_it(project):
    tasks = [{"id": 1, "title": "b"}, {"title": "c", "deps": [1]}, {"title": "d", "deps": ["c"]}]
    project.commit({"prd.json": json.dumps([*tasks, {"title": "e", "passes": False}])})
    text = project.run([ASK, "sed -i s/false/true/ prd.json"], code=6).stdout
    assert tasks_of(project) == ["b", "e"] and "also waiting: c, d" in text


def test_questions_under_one_parent_do_not_cost_the_other_tasks(project):
    steps = "".join(f"  - [ ] {title}\n" for title in ("x", "c", "y"))
    project.commit({"PRD.md": f"- [ ] b\n{steps}- [ ] c\n- [ ] d\n"})
    project.run([ASK, ASK, TICK, TICK, ASK], code=6)
    assert tasks_of(project) == ["b", "c", "c", "d", "y"]
    assert project.ralph("tasks").stdout.count("(parked)") == 4


def test_an_agent_that_is_blocked_on_everything_ends_the_run_soon(project):
    project.commit({"PRD.md": plan(*"abcdefgh")})
    summary = project.json("run", *project.agent(ASK), code=6)
    assert [question["task"] for question in summary["questions"]] == list("abc")
    assert summary["reason"] == "Which key? (and 2 more questions)"
    project.ralph("run", "--resume", code=6)
    assert tasks_of(project) == list("abcabc")


def test_feedback_in_mid_run_makes_a_parked_task_ready(project):
    project.commit({"PRD.md": plan("b", "c")})
    process = project.start_held([ASKER, f"{ASKER}; {project.hold}", ASKER])
    assert "Which key?" in project.ralph("status").stdout
    assert "the next round of" in project.ralph("feedback", "The SANDBOX one").stdout
    project.release()
    assert process.wait() == 0 and tasks_of(project) == ["b", "c", "b"]


def test_with_no_plan_the_question_stands_beside_its_answer(project):
    assert project.json("run", *project.agent(ASK), code=6)["questions"][0]["task"] is None
    project.ralph("feedback", "The SANDBOX one")
    project.run([PROMISE])
    assert "Asked: Which key?\nF1: The SANDBOX one" in project.prompt(1)


def test_feedback_belongs_to_one_goal(project):
    assert "the next run that starts" in project.ralph("feedback", "EARLY").stdout
    project.run(["true"], "-n", 1, "--name", "one", code=1)
    assert "one will be told" in project.ralph("feedback", "LATE").stdout
    assert "EARLY" in project.prompt(1)
    project.run([PROMISE], "Another goal", "--new")
    assert "EARLY" not in project.prompt(1) and "LATE" not in project.prompt(1)
