"""--plan-model, ralph plan and --review-model."""

import pytest
from harness import PROMISE, WORK, say

PLAN = say("Thinking.\n<plan>\n# Plan\n- [ ] One\n</plan>")
TICK = f"touch one; echo '- [x] One' > PRD.md; {PROMISE}"


def roles(project, **scripts):
    cases = "".join(f"{role}) {script};;\n" for role, script in scripts.items())
    log = f'echo "$RALPH_ROLE $RALPH_MODEL" >> {project.seen}/roles'
    log += f"; cp $RALPH_ROUND_PROMPT {project.seen}/$RALPH_ROLE"
    return project.agent(f"{log}\ncase $RALPH_ROLE in\n{cases}esac")


def test_the_planner_writes_the_plan_and_counts_against_the_budget(project):
    agent = roles(project, plan=f"touch stray; {PLAN}", round=TICK)
    status = project.json("run", *agent, "--plan-model", "big", "--model", "small")
    assert project.prompt("roles") == "plan big\nround small\n"
    assert "Next task: One" in project.prompt(1) and not project.has("stray")
    assert project.git("show", "HEAD^:PRD.md") == "# Plan\n- [ ] One"
    assert status["tokens"] > project.log()[0]["tokens"]
    assert "planned by big" in project.ralph("log").stdout


def test_ralph_plan_writes_the_file_and_nothing_else(project):
    head = project.head
    project.refused("plan", *roles(project, plan="echo Sorry"), says="no open tasks", code=5)
    project.ralph("plan", *roles(project, plan=PLAN))
    assert (project.head, project.dirty) == (head, "?? PRD.md")
    project.refused("plan", *roles(project, plan=PLAN), says="there already")


def test_a_veto_becomes_feedback_and_the_run_continues(project):
    veto = say("<veto>It needs docs</veto>")
    review = f"if [ -e file2.txt ]; then echo '<veto>none</veto>'; else rm app.txt; {veto}; fi"
    agent = roles(
        project, round=f"{WORK}; echo '<resolved>F1</resolved>'; {PROMISE}", review=review
    )
    project.ralph("run", *agent, "--review-model", "big", "--verify", "true")
    assert [round["gate"] for round in project.log()] == ["fail", "pass"]
    assert "F1: A reviewer of round 1: It needs docs" in project.prompt("round")
    assert "F1: A reviewer of round 1: It needs docs" in project.prompt("review")
    assert "+++ b/file2.txt" in project.prompt("review") and "app.txt" in project.tracked()
    assert project.ralph("log").stdout.count("review by big") == 2
    assert project.log()[1]["tokens"] * 4 > len(project.prompt("round")) + 400


def test_a_review_that_fails_is_not_an_approval(project):
    agent = roles(project, round=PROMISE, review="exit 1")
    project.ralph("run", *agent, "--review-model", "big", "-n", 1, code=1)
    assert project.why_not_done() == "review review by big: no review: exit 1"


def test_a_review_without_a_verdict_is_a_doubt(project):
    agent = roles(project, round=f"echo x > a.py; {PROMISE}", review=say("It leaks a file."))
    [doubt] = project.json("run", *agent, "--review", code=6)["doubts"]
    assert doubt["kind"] == "review" and "It leaks a file." in doubt["text"]
    project.ralph("approve")
    assert project.json("status")["outcome"] == "done"


def test_a_veto_counts_in_any_letter_case(project):
    agent = roles(project, round=PROMISE, review=say("<VETO>It leaks</VETO>"))
    project.ralph("run", *agent, "--review", "-n", 1, code=1)
    assert project.why_not_done().endswith("veto F1: It leaks")


def test_an_approval_covers_only_what_the_reviewer_said_then(project):
    agent = roles(project, round=f"echo x > a.py; {PROMISE}", review=f"cat {project.seen}/said")
    (project.seen / "said").write_text("Looks fine.")
    project.ralph("run", *agent, "--review", code=6)
    project.ralph("approve")
    for said, code in (("Looks fine.", 0), ("It deletes the database.", 6)):
        (project.seen / "said").write_text(said)
        project.ralph("feedback", "Look again")
        project.ralph("run", "--resume", code=code)


@pytest.mark.parametrize(("form", "code"), [("It has {}", 6), ("<veto>It has {}</veto>", 1)])
def test_a_secret_that_the_reviewer_quotes_is_not_stored(project, form, code):
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    agent = roles(project, round=f"{WORK}; {PROMISE}", review=say(form.format(token)))
    text = project.ralph("run", *agent, "--review", "-n", 1, code=code).stdout
    assert "It has [github-pat]" in text and token not in project.reachable()
