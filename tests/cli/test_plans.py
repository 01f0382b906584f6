"""Plan files of every shape, and what the agent may do to them."""

import json

import pytest
from harness import DATA, PROMISE, say

EXPECTED = json.loads((DATA / "plans/expected.json").read_text())
PLAN = "- [ ] First\n- [ ] Second\n"
STORY = {"id": "A", "title": "First", "acceptanceCriteria": ["hard"], "passes": False}


@pytest.mark.parametrize("name", EXPECTED)
def test_each_sample_plan_gets_its_expected_counts(empty, name):
    arguments = ("tasks", "--prd", DATA / "plans" / name)
    if "error" in EXPECTED[name]:
        empty.refused(*arguments, says=[name, *EXPECTED[name]["error"].split(", ")])
    else:
        assert empty.json(*arguments) == EXPECTED[name]


@pytest.mark.parametrize(
    ("name", "text", "open", "next"),
    [
        ("a.md", "# Add optional fields\n- [ ] a", 1, "a"),
        ("a.md", "## Future-proof the API\n- [ ] a", 1, "a"),
        ("a.md", "<details>\n<summary>More</summary>\n- [ ] a\n</details>", 1, "a"),
        ("a.md", "- [] a\n- [~] b\n- [x](link)\n- [1] note", 2, "a"),
        ("a.md", "- [ ] a\n  goes on\n", 1, "a"),
        ("a.JSON", '{"Tasks": [{"Title": "a", "Status": "DONE"}, {"Title": "b"}]}', 1, "b"),
        ("a.json", '{"people": [{"name": "x"}], "work": [{"name": "a", "passes": false}]}', 1, "a"),
        ("a.json", '{"plan": {"tasks": ["a", "b"]}}', 2, "a"),
        ("a.json", '[{"title": "a", "priority": 10}, {"title": "b", "priority": "9"}]', 2, "b"),
        ("a.json", '[{"title": "a", "dependsOn": ["b"]}, {"title": "b"}]', 2, "b"),
        ("a.json", '[{"description": "a", "steps": ["x"], "passes": "false"}]', 1, "a"),
        ("a.json", '{"phases": [{"name": "empty", "tasks": []}]}', 0, None),
        (
            "a.yml",
            "- {id: 1.1, title: a, needs: x}\n- {id: 1.10, title: b, completed: yes}",
            1,
            "a",
        ),
    ],
)
def test_plans_are_read_as_people_write_them(empty, name, text, open, next):
    empty.write({name: text})
    counts = empty.json("tasks", "--prd", name)
    assert (counts["open"], counts["next"]) == (open, next)


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.json", '{"project": "x"}', "no list of tasks"),
        ("a.json", '[{"title": "a", "dependsOn": ["zz"]}]', "depends on zz"),
        ("a.json", '[{"passes": false}]', "no title"),
        ("a.yaml", "tasks:\n  - a: [", "line 2"),
        ("a.yaml", "&a [{tasks: *a}]", "YAML"),
    ],
)
def test_unusable_plans_are_refused(empty, name, text, says):
    empty.write({name: text})
    empty.refused("tasks", "--prd", name, says=says)


def test_each_prompt_names_the_next_task_and_open_ones_block_done(project):
    project.commit({"PRD.md": PLAN + "## Optional\n- [ ] Third\n"})
    tick = "awk '!d && sub(/\\[ \\]/, \"[x]\") {d=1} 1' PRD.md > t; mv t PRD.md"
    text = project.run([f"{tick}; {PROMISE}"]).stdout
    assert "Next task: First" in project.prompt(1) and "Next task: Second" in project.prompt(2)
    assert "1 of 2 tasks done" in text and "done after 2" in text


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("PRD.md", PLAN, "- [x] First"),
        ("PRD.md", PLAN, "- [x] First\n- [x] Second, partly"),
        ("PRD.md", PLAN, "- [x] First\n## Future\n- [ ] Second"),
        ("PRD.md", PLAN, f"<!--\n{PLAN}-->"),
        ("PRD.md", PLAN, None),
        ("PRD.md", "Be fast.\nBe right.\n", "Be fast."),
        ("prd.json", json.dumps([STORY]), '[{"title": "First"'),
        ("prd.json", json.dumps([STORY]), json.dumps([STORY | {"acceptanceCriteria": []}])),
    ],
)
def test_a_plan_that_the_agent_broke_is_restored(project, name, before, after):
    project.commit({name: before})
    project.run([f"{say(after)} > {name}" if after else f"rm {name}", "true"], "-n", 2, code=1)
    assert project.read(name) == before and project.flags()[0] == ["tamper"]
    assert f"undone, because in {name}" in project.prompt(2)


def test_the_agent_may_tick_and_add(project):
    project.commit({"prd.json": json.dumps([STORY])})
    after = json.dumps([STORY | {"passes": True, "notes": "easy"}, {"title": "New"}], indent=2)
    project.run([f"{say(after)} > prd.json; {PROMISE}"], "-n", 1, code=1)
    assert project.flags() == [[]] and project.json("tasks")["next"] == "New"
    assert project.why_not_done() == "plan prd.json: 1 of 2 tasks done"


def test_a_plan_with_no_boxes_is_a_requirements_text(project):
    project.commit({"PRD.md": "Be fast.\n"})
    project.run(["true", PROMISE])
    assert "PRD.md has the requirements" in project.prompt(1) and len(project.log()) == 2


def test_a_task_added_after_done_starts_a_new_run(project):
    project.commit({"PRD.md": "- [x] First\n"})
    first = project.json("run", *project.agent(PROMISE))["run"]
    project.write({"PRD.md": "- [x] First\n- [ ] More\n"})
    second = project.json("run", *project.agent(PROMISE), "-n", 1, code=1)
    assert second["run"] != first and second["tasks"]["next"] == "More"
