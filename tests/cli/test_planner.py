"""--plan-model and ralph plan."""

from harness import PROMISE, say

PLAN = say("Thinking.\n<plan>\n# Plan\n- [ ] One\n</plan>")
TICK = f"touch one; echo '- [x] One' > PRD.md; {PROMISE}"


def test_the_planner_writes_the_plan_and_counts_against_the_budget(project):
    agent = project.roles(plan=f"touch stray; {PLAN}", round=TICK)
    status = project.json("run", *agent, "--plan-model", "big", "--model", "small")
    assert project.prompt("roles") == "plan big\nround small\n"
    assert "Next task: One" in project.prompt(1) and not project.has("stray")
    assert project.git("show", "HEAD^:PRD.md") == "# Plan\n- [ ] One"
    assert status["tokens"] > project.log()[0]["tokens"]
    assert "planned by big" in project.ralph("log").stdout


def test_ralph_plan_writes_the_file_and_nothing_else(project):
    head = project.head
    project.refused("plan", *project.roles(plan="echo Sorry"), says="no open tasks", code=5)
    project.ralph("plan", *project.roles(plan=PLAN))
    assert (project.head, project.dirty) == (head, "?? PRD.md")
    project.refused("plan", *project.roles(plan=PLAN), says="there already")
