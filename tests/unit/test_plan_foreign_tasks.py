"""Tasks without a box are refused, and documents that only resemble them are not."""

import time

import pytest
from plan_texts import refusal, states

from ralph_git.plans.progress import unfair_edit_reason

TABLE = "| {} | Status |\n|---|---|\n| {} | {} |\n| {} | {} |\n"


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("plan.org", "#+TITLE: Shop\n* TODO Export\n** DONE Save", 2),
        ("plan.org", "* Shop\n** DONE Save\n** NEXT Export", 2),
        ("plan.org", "* Shop\n** TODO [#A] Export :csv:", 2),
        ("todo.txt", "Export as CSV\nSave a todo", 1),
        ("plan.txt", "(A) Export +shop\nSave", 1),
        ("plan.txt", "Export\nx 2026-03-01 Save", 2),
        ("shop.taskpaper", "Shop:\n\t- Export", 1),
        ("plan.txt", "Shop:\n\t- Export\n\t- Save @done(2026-03-01)", 3),
        ("plan.toml", 'name = "shop"\n[[tasks]]\ntitle = "Export"', 2),
        ("plan.toml", '[export]\ntitle = "Export"\ndone = false', 3),
        ("plan.csv", "id;title;status\n1;Export;open", 1),
        ("plan.xml", "<plan>\n<task>Export</task>\n</plan>", 2),
        ("plan.txt", '{\n"tasks": [{"title": "Export"}]}', 2),
        ("plan.html", '<h1>Shop</h1>\n<ul><li><input type="checkbox"> Export</li></ul>', 2),
        ("plan.html", '<ul>\n<li data-status="todo">A</li>\n<li data-status="done">B</li>', 2),
        ("plan.adoc", "= Shop\n\n* [x] Save\n** [ ] Export", 4),
        ("plan.rst", "Shop\n====\n\n#. [ ] Export", 4),
        ("plan.rst", "Shop\n====\n\n.. todo:: Export", 4),
        ("tasks.md", "# Shop\n\n- Export", 3),
        ("a.md", "# Shop\n\n## Tasks\n\n1. Save\n2. Export", 5),
        ("a.md", "# Shop\n### Task 1: Save\nText\n### Task 2: Export\nText", 2),
        ("a.md", '<tasks>\n<task id="1">Export</task>\n</tasks>', 2),
        ("a.md", "# Shop\nStatus: Draft\n## Save\nStatus: done\n## Export\nStatus: pending", 6),
        ("a.md", "## Save\n**Status:** ⏳ In progress\n## Export\n**Status**: done", 2),
        ("a.md", "# Shop\n## Export\n- Owner: Kim\n- Status: todo", 4),
        ("a.md", "# Shop\n## Story 1\nOwner: Kim | Status: Open", 3),
        ("a.md", "# Shop\n## Story 1\nStatus: done\n## Story 2\nText", 3),
        ("a.md", "# Shop\n- Export\n  Status: todo", 3),
        ("a.md", "# Shop\n## Update the dependencies\nStatus: todo", 3),
        ("a.md", "# Shop\n| Task | Dependencies | Status |\n|-|-|-|\n| Export | | open |", 4),
        ("a.md", "1. Save\n   status: done\n2. Export\n   status: pending", 4),
        ("a.md", TABLE.format("Task", "Save", "Done", "Export", "Open"), 4),
        ("a.md", "# Shop\n" + TABLE.format("Feature", "Save", "✅", "Export", "❌"), 5),
        ("a.md", "# Shop\n" + TABLE.format("Area", "Save", "done", "Export", "**Not started**"), 5),
        ("a.md", "# Shop\nStatus | Task\n--- | ---\npending | Export", 4),
        ("a.md", "# Shop\n- TODO: Export", 2),
        ("a.md", "# Shop\n1. **TODO** Export", 2),
        ("a.md", "# Shop\nTODO Export\nDONE Save", 2),
        ("a.md", "# Shop\n## DONE Save\n## TODO Export", 2),
        ("a.md", "# Shop\n- ✅ Save\n- ⏳ Export", 3),
        ("a.md", "# Shop\n✅ Save\n🚧 Export", 3),
        ("a.md", "# Plan\n- Save ✅\n- Export ❌", 3),
        ("a.md", "# Shop\n## Save (done)\n## Export (pending)", 3),
        ("a.md", "# Shop\n- Save - done\n- Export - in progress", 3),
        ("a.md", "# Plan\n- ~~Save~~\n- Export", 3),
        ("a.md", "## Implementation Tasks\n- Save\n- Export\n- List the tasks", 2),
        ("a.md", "1. ✅ Save\n2. Export", 2),
        ("a.md", "- [x] Save\n- TODO: Export", 2),
        ("a.md", "- [x] Save\n\nTODO: Export", 3),
        ("a.md", "# Shop\n- [x] Save\n- ⏳ Export", 3),
        ("a.md", "# Shop\n## Save\n- [x] It works\n## Export\nStatus: todo", 5),
        ("a.md", "### Task 1\n- [x] Save\n### Task 2\nExport", 3),
        ("a.md", "- [x] Save\n\n" + TABLE.format("Task", "Save", "done", "Export", "pending"), 6),
        ("issue-7.md", "We need two things.\n\n- TODO: Save\n- TODO: Export", 3),
    ],
)
def test_a_task_in_another_form_is_refused_with_its_line_and_the_fix(name, text, line):
    message = refusal(text, name)
    assert f"{name}, line {line}: " in message
    assert "looks like a task" in message
    assert "`- [ ] TITLE`" in message


@pytest.mark.parametrize(
    "text",
    [
        "# Shop\n## Requirements\n1. It saves.\n2. It exports.\n(A) It is fast.",
        "# Shop\n\nStatus: Draft\n\n## Goal\nBe fast.",
        "# Export plan (WIP)\n- **Status:** In progress\n- **Owner:** Kim\n## Goal\nBe fast.",
        "# Shop\n## Document\nStatus: pending\n## Goal\nBe fast.",
        "---\nstatus: todo\ntasks: 3\nissues: [4, 5]\n---\n# Shop",
        "---\ntitle: not: YAML\n---\n# Shop",
        "# TODO app\n- TODO items can be deleted.\n- A todo is open or done.",
        "# Board\n## Tasks\n- A task has a title.\n- It can be moved.",
        "# Shop\nBe fast.\n\nTODO: ask Kim how fast",
        "# API\n" + TABLE.format("Request", "GET /", "200", "GET /x", "404 Not Found"),
        "# Shop\n" + TABLE.format("Risk", "Load", "Open", "Fraud", "Pending"),
        "# Shop\n## Approvals\n" + TABLE.format("Name", "Kim", "Pending", "Lee", "Done"),
        "# Shop\nThe list shows:\n\n" + TABLE.format("Order", "17", "pending", "18", "completed"),
        "# Shop\n| Status | Colour |\n|-|-|\n| todo | red |\n| done | green |",
        "# Shop\n## Model\n- status: todo, doing or done\n## Filter\n- status: open | closed",
        "# Shop\n## Flow\n1. It is saved (status: pending)\n2. It is paid (status: completed)",
        "# Shop\nA card has these states:\n- TODO: nobody has it\n- DONE: it is finished",
        "# Shop\n## Scope\n- ✅ CSV\n- ❌ XML",
        "# Shop\n## Features\n- 🔄 Sync\n- ✅ Checks\n- 🚀 Speed",
        "# Plan\n## Open questions\n1. ~~Which database?~~ SQLite\n2. Which port?",
        "It fails.\n\nTested:\n- ✅ Firefox\n- ❌ Safari\n\n- ~~Maybe the cache~~\n- Maybe DNS",
        'It says:\n\n    # TODO: retry\n    "status": "pending",\n    "state": "open"\n\n> TODO: x',
        "```\n* TODO Export\n```\n<!-- - TODO: Export -->\n- `TODO: Export`",
        'The <input type="checkbox"> has no label.\n\n<task>\nFix it.\n</task>',
    ],
)
def test_a_document_with_no_tasks_is_accepted(text):
    assert states(text) == ""


def test_a_plain_list_in_an_issue_is_part_of_its_goal():
    assert states("## Tasks\n- Save\n- Export", "issue-7.md") == ""


@pytest.mark.parametrize(
    "text",
    [
        "- [ ] Export\n  - TODO: ask Kim\n  - Status: pending",
        "# Shop\n## Task 1\nStatus: todo\n- [ ] Export",
        "# Shop\n## Phase 1 (in progress)\n- [ ] Export\n## Notes\n- ✅ It builds\n- DONE: setup",
        "- [ ] Export\n\n" + TABLE.format("Task", "Save", "done", "Export", "todo"),
        TABLE.format("Step", "1", "done", "2", "todo") + "## Step 2: CSV\n- [ ] Export",
        "- [ ] Export\n## Task 1\nHow to save\n## Task 2\nHow to export",
    ],
)
def test_what_only_describes_a_box_is_accepted_before_and_after_its_tick(text):
    assert states(text) == "- Export"
    assert not unfair_edit_reason(text, text.replace("[ ] Export", "[x] Export (3 pass)"), "a.md")


@pytest.mark.parametrize("unit", [" ", ":", "* ", "(", "<a ", " @x", "|", "~~", "status:", "1."])
def test_long_lines_of_one_sign_are_read_quickly(unit):
    text = f"- a{unit * 400}b\n" * 200 + f"\na{unit * 100_000}b\n"
    started = time.process_time()
    assert states(text) == ""
    assert time.process_time() - started < 5
