"""Plans with todos in their front matter, and boxes below it."""

import pytest
from harness import DATA
from plan_texts import changed, refusal, states, with_tick

from ralph_git.plans.plan import parse_plan
from ralph_git.plans.progress import fair_part, unfair_edit_reason, with_progress
from ralph_git.plans.waves import waves

NAME = "todo.plan.md"
PLAN = (DATA / "plans/27-front-matter.md").read_text()
HIDE = "  - id: hide\n    content: Hide finished todos\n    status: pending\n"
NEW = "  - id: export-as-csv\n    content: Export as CSV\n    status: pending\n"


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ("todos:\n- content: a\n  status: completed\n- b", "x a, - b"),
        ("# by Kim\nTasks: [a, {title: b, done: true}]", "- a, x b"),
        ("phases:\n  - name: p\n    todos:\n      - {content: a, status: pending}", "- a"),
        ("steps:\n  - title: a\n    status: todo\nissues: [4]\nfeatures: [{title: b}]", "- a"),
        ("tasks:\n  a: done\n  b: todo", "x a, - b"),
        ("todos: []", ""),
        ("draft: true\nreview:\n  status: pending", ""),
    ],
)
@pytest.mark.parametrize("end", ["---", "--- \n# Plan", "...\n"])
def test_the_tasks_of_the_front_matter_are_read_and_its_other_lists_are_not(front, end, expected):
    assert states(f"---\n{front}\n{end}") == expected


def test_the_boxes_follow_the_todos():
    items = parse_plan(PLAN, NAME)
    assert items[items[-1].parent].title == "The README shows each command"
    assert waves(items) == [[1], [2], [4]]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("---\ntodos:\n  - content: a: b\n---\n", "line 3: not valid YAML"),
        ("---\ntodos:\n  - status: pending\n---\n", "line 3: a task has no title"),
        ("---\ntodos: |\n  Save a todo\n---\n", 'line 2: "todos" is a text'),
        ("---\ntodos:\n  - content: a\n\n# Plan\n", "between two lines of `---`"),
        ("# Plan\n\n---\nname: x\ntodos:\n  - content: a\n---\n", 'line 5: "todos:"'),
        ("---\ntodos: [a]\n---\n\n-[ ] b\n", 'line 5: "-[ ] b" looks like a task'),
    ],
)
def test_todos_that_cannot_be_read_are_refused(text, says):
    assert says in refusal(text, NAME)


def test_edits_use_cursors_words_and_leave_the_rest_as_it_was():
    assert with_tick(PLAN, NAME, "Hide finished todos") == PLAN.replace("pending", "completed")
    assert changed(PLAN, NAME, "skip", "hide") == PLAN.replace("pending", "cancelled")
    assert changed(PLAN, NAME, "skip", "README") == PLAN.replace("[ ]", "[ ]*")
    added = changed(PLAN, NAME, "add", "Export as CSV")
    assert added == PLAN.replace("isProject", f"{NEW}isProject")


@pytest.mark.parametrize(
    "edit",
    [
        "  - id: hide\n    content: Hide finished todos\n    status: cancelled\n",
        "  - id: hide\n    content: Hide some todos\n    status: completed\n",
        "  - id: hide\n    content: Hide finished todos (deferred)\n    status: completed\n",
    ],
)
def test_an_unfair_edit_of_a_todo_is_undone_and_the_other_ticks_stay(edit):
    fair = PLAN.replace("in_progress", "completed").replace("[ ]", "[x]")
    edited = fair.replace(HIDE, edit)
    assert not unfair_edit_reason(PLAN, fair, NAME)
    assert "set aside: Hide finished todos" in unfair_edit_reason(PLAN, edited, NAME)
    assert fair_part(PLAN, edited, NAME) == fair


def test_removed_front_matter_comes_back():
    body = PLAN.partition("false\n---\n")[2]
    assert "List the saved todos" in unfair_edit_reason(PLAN, body, NAME)
    assert fair_part(PLAN, body, NAME) == PLAN


def test_ticks_and_new_tasks_of_both_kinds_are_carried_into_another_version():
    def worked_on(text):
        text = text.replace("in_progress", "completed").replace("isProject", f"{NEW}isProject")
        return text.replace("[ ]", "[x]") + "- [ ] The help does too\n"

    persons = PLAN.replace("name: Todo list", "name: Todos\nowner: Kim")
    assert with_progress(persons, PLAN, worked_on(PLAN), NAME) == worked_on(persons)


def test_a_new_todo_becomes_a_box_in_a_version_with_no_todos():
    runs = PLAN.replace("isProject", f"{NEW}isProject")
    assert with_progress("- [ ] a\n", PLAN, runs, NAME) == "- [ ] a\n- [ ] Export as CSV\n"
