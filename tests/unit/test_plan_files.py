"""Reading plan files of every shape, and editing them."""

import json
import re

import msgspec
import pytest
from harness import DATA
from hypothesis import given
from hypothesis import strategies as st
from plan_texts import changed, refusal, states, with_tick

from ralph_git.errors import RalphError
from ralph_git.plans.plan import count_items, parse_plan
from ralph_git.plans.progress import fair_part, unfair_edit_reason, with_progress
from ralph_git.plans.steering import PlanRequest, carry_out
from ralph_git.text import decode, read_text

EXPECTED = json.loads((DATA / "plans/expected.json").read_text())
SAMPLES = [name for name in EXPECTED if "error" not in EXPECTED[name]]


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_has_its_counts_however_it_is_saved(name):
    text = read_text(DATA / "plans" / name)
    keys_in_capitals = re.sub(
        r'"\w+":|"(done|closed|passing|deferred)"', lambda m: m[0].upper(), text
    )
    for saved in (
        text,
        "\ufeff" + text.replace("\n", "\r\n"),
        "\n" + text.replace("\n", "\n\n"),
        keys_in_capitals,
    ):
        counts = count_items(parse_plan(decode(saved.encode(), name), name.upper()))
        assert msgspec.to_builtins(counts) == EXPECTED[name]


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - SAMPLES))
def test_each_broken_sample_is_refused(name):
    message = refusal(read_text(DATA / "plans" / name), name)
    assert all(words in message for words in (name, *EXPECTED[name]["error"].split(", ")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Add optional fields\n- [ ] a", "- a"),
        ("## Optional chaining\n- [ ] a\n## Fix Future cancellation\n- [ ] b", "- a, - b"),
        ("## 4. Polish (optional)\n- [ ] a\n## 🔮 Future work\n- [ ] b", "? a, ? b"),
        ("## Nice to have\n- [ ] a\n\n**Must have**\n- [ ] b\n- [✅] c", "? a, - b, x c"),
        ("## Future-proof the API\n- [ ] a", "- a"),
        ("<details>\n<summary>More</summary>\n- [ ] a\n</details>", "- a"),
        ("- [] a\n- [~] b\n- [x](link)\n- [1] note\n- [P] tag\n- [Docs](url)", "- a, - b"),
        ("- [?] a\n- [o] b\n- [⚠️] c\n- [ x ] d\n- [✔️] e", "- a, - b, - c, x d, x e"),
        ("- [ ] T1 [P] a\n- [ ][P] b\n- [x]* c\n- [ ] *d*", "- T1 [P] a, - [P] b, x c, - *d*"),
        ("- **[ ] a**\n- **[x]** b\n- \\[ \\] c", "- a, x b, - c"),
        ("- [ ] a\n  goes on\n", "- a"),
        ("Text\n2. [ ] a\n\n        - [ ] b\n> - [ ] c", "- a, - b, - c"),
        ("Legend: [ ] open, [x] done, [!] blocked\n\n- [!] a", "- a"),
        ("[ ] open, [x] done\n\n- `[!]` blocked\n- [?] = unclear\n- [ ] a", "- a"),
        ("## Legend\n- [ ] Not started\n- [x] Done\n## Work\n- [ ] Done", "- Done"),
        ("## Status\n- [x] Done: a\n- [ ] Pending: b", "x Done: a, - Pending: b"),
        ("---\ntitle: Optional dates\n---\n# A\n## Add optional dates\n- [ ] a", "- a"),
        ("- [!!] a\n- [~](wip) b\n  - [NOTE] c\n\n[x] marks a finished task.", "- a, - (wip) b"),
        ("- [ ] Open [the file]", "- Open [the file]"),
        ("| Mark | Meaning |\n|-|-|\n| [ ] | Open |\n| [x] | Done |\n\n- [ ] a", "- a"),
        ("Tick with [x]. An empty list is [].\n\n| a | [] |\n\n- [ ] a", "- a"),
        ("- [ ] a\n  ```\n  - [ ] code\n  ```\n<!-- - [ ] b -->", "- a"),
    ],
)
def test_markdown_is_read_as_people_write_it(text, expected):
    assert states(text) == expected


def test_tasks_are_read_at_any_depth_up_to_the_limit():
    def nested(depth):
        return "".join(f"{'  ' * level}- [ ] {level}\n" for level in range(depth))

    assert [item.parent for item in parse_plan(nested(100), "a.md")] == [None, *range(99)]
    assert "line 101: lists nest over 100 deep" in refusal(nested(101), "a.md")


@pytest.mark.parametrize(
    "line",
    [
        *("-[ ] a", "[ ] a", "• [ ] a", "a) [ ] a", "1.2 [ ] a", "- T001 [ ] a", "- Task 1: [ ] a"),
        *("| 1 | [ ] | a |", "- a [ ]", "- ☐ a", "- [TODO] a", "- [IN REVIEW] a", "- 【 】 a"),
        *("**Status:** [ ] Pending", "- [ ]", "\x1b[32m- [ ] a\x1b[0m"),
    ],
)
def test_what_looks_like_a_task_is_refused_with_its_line(line):
    assert "a.md, line 3: " in refusal(f"- [x] first\n\n{line}\n", "a.md")


@pytest.mark.parametrize("opening", ["```", "<!--"])
def test_tasks_after_a_block_that_is_never_closed_are_refused(opening):
    message = refusal(f"- [x] a\n\n{opening}\n\n- [ ] b\n", "a.md")
    assert "line 5" in message and "starts in line 3" in message


A, B = {"title": "a", "status": "done"}, {"title": "b", "status": "pending"}


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ({"people": [{"name": "x"}], "work": [{"name": "a", "passes": False}]}, "- a"),
        ({"plan": {"tasks": ["a", "b"]}}, "- a, - b"),
        ({"steps": [A], "later": {"deep": {"er": {"list": [B]}}}}, "x a, - b"),
        ({"tasks": [A], "bugs": [{"summary": "b"}]}, "x a, - b"),
        ({"project": {"name": "x", "status": "draft"}, "tasks": [A]}, "x a"),
        ([{"description": "a", "steps": ["x"], "passes": "false"}], "- a"),
        ({"phases": [{"name": "empty", "tasks": []}]}, ""),
        ({"phases": [{"name": "p", "status": "open", "tasks": [A]}]}, "x a"),
        ({"phases": [{"name": "p", "status": "open"}], "tasks": [A]}, "x a"),
        ({"phases": [A, B]}, "x a, - b"),
        ({"epics": [{"name": "e", "status": "deferred", "stories": [B]}]}, "? b"),
        ({"tasks": [A | {"subtasks": [B]}]}, "x a, - b"),
        ({"tasks": [B | {"tasks": []}]}, "- b"),
        ({"tasks": {"a": {"done": True}, "b": {"description": "c"}}}, "x a, - c"),
        ({"tasks": {"a": "done", "b": "wip"}}, "x a, - b"),
        ({"tasks": {"a": A, "settings": B, "comments": B}}, "x a, - b, - b"),
        ({"auth": {"tasks": [A]}, "comments": {"tasks": [B]}, "risks": [B]}, "x a, - b"),
        ({"phases": [{"name": "p", "steps": [A, B]}]}, "x a, - b"),
        ({"project": B, "stats": {"tasks": {"total": 1}}, "requirements": [A]}, "x a"),
        ({"tasks": [A | {"id": "T1"}], "done": ["T1"], "blocked": ["b"]}, "x a, - b"),
        ([{"name": "a", "implemented": True, "passes": False}], "- a"),
        ({"a": True, "b": False}, "x a, - b"),
        ([A | {"status": "Done."}, B | {"status": "ｄｏｎｅ"}], "x a, x b"),
        ({"todo": ["b"], "done": ["a"]}, "- b, x a"),
        (
            [A | {"status": w} for w in ("Closed", "won't do", "in review", None)],
            "x a, ? a, - a, - a",
        ),
        ([{"name": "a", "state": "passed"}, {"name": "b", "isDone": False}], "x a, - b"),
    ],
)
def test_json_is_read_whatever_its_keys_and_nesting(plan, expected):
    assert states(json.dumps(plan), "a.json") == expected


@pytest.mark.parametrize(
    ("name", "text", "next"),
    [
        ("a.json", '[{"title": "a", "priority": 10}, {"title": "b", "priority": "9"}]', "b"),
        ("a.json", '[{"title": "a", "dependsOn": ["b"]}, {"title": "b"}]', "b"),
        ("a.yml", "- {id: 1.1, title: a, deps: null}\n- {id: 1.10, title: b, done: yes}", "a"),
        (
            "a.jsonl",
            '{"id": "A", "title": "a", "deps": [{"depends_on_id": "B", "type": "blocks"}]}\n'
            '{"id": "B", "title": "b", "deps": [{"depends_on_id": "A", "type": "related"}]}',
            "b",
        ),
        (
            "a.yaml",
            "x: {tasks: [{id: 2, title: a, deps: [1]}, {id: 1, title: b}]}\n"
            "y: {tasks: [{id: 1, title: c, done: true}]}",
            "b",
        ),
    ],
)
def test_the_next_task_follows_priorities_and_dependencies(name, text, next):
    assert count_items(parse_plan(text, name)).next == next


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("a.json", '{"project": "x"}', "no list of tasks"),
        ("a.json", '[{"title": "a", "dependsOn": ["zz"]}]', "depends on zz"),
        ("a.json", '[\n\t{"title": "a"},\n\t{"passes": false}]', "line 3: a task has no title"),
        ("a.jsonl", '{"title": "a"}\n\n{"passes": false}', "line 3: a task has no title"),
        ("a.jsonl", '{"title": "a"}\n\n{"title": ', "line 3, column 11: not valid JSON"),
        ("a.yaml", "tasks:\n  - a: [", "line 2"),
        ("a.yaml", "&a [{tasks: *a}]", "YAML"),
        ("a.json", '{"tasks": [' * 120 + "]}" * 120, "nests too deeply"),
    ],
)
def test_an_unusable_plan_is_refused(name, text, says):
    assert says in refusal(text, name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[{"title": "a", "status": "done", "passes": false}]'),
        ("a.json", '[{"title": "a", "State": "Closed", "Completed": "FALSE"}]'),
        ("a.json", '[{"title": "a", "passes": true, "done": 0}]'),
        ("a.json", '[{"title": "a", "passes": true, "implemented": false}]'),
        ("a.json", '[{"title": "a", "passes": true, "status": "In Progress"}]'),
        ("a.jsonl", '{"title": "a", "status": "done", "state": "open"}'),
        ("a.yaml", "- title: a\n  status: completed\n  is_done: No\n"),
        ("a.yaml", "tasks:\n  a: {status: done, passes: 'false'}\n"),
    ],
)
def test_a_task_whose_fields_contradict_each_other_is_open_until_it_is_ticked(name, text):
    ticked = with_tick(text, name, "a")
    assert states(text, name) == "- a"
    assert states(ticked, name) == "x a"
    assert not unfair_edit_reason(text, ticked, name)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status": "deferred", "passes": False}, "? a"),
        ({"status": "done", "passes": None}, "x a"),
        ({"status": "done", "completed": "2026-03-01"}, "x a"),
        ({"state": "Ohio", "passes": True}, "x a"),
    ],
)
def test_fields_that_agree_or_say_nothing_are_no_contradiction(fields, expected):
    assert states(json.dumps([{"title": "a"} | fields]), "a.json") == expected


PLAN = "# Plan\n- [ ] Save a todo.\n- [ ] Test\n- [ ] Export as CSV\n- [ ] Test\n"


@pytest.mark.parametrize(
    "ticked",
    [
        "Save a todo (12 pass, 1 skipped)",
        "Save a todo. See store.py",
        *("Save a todo ✅", "Save a todo (cancelled orders too)", "Save a todo\n  - optional flag"),
        "Save a todo - done; skipped rows are logged",
        "Save a todo (with an optional date; skipped: 0)",
    ],
)
def test_a_note_after_a_ticked_title_is_fair(ticked):
    assert not unfair_edit_reason(PLAN, PLAN.replace("[ ] Save a todo.", f"[x] {ticked}"), "a.md")


@pytest.mark.parametrize(
    "edit",
    [
        *(
            "",
            "- [x] Export",
            "- [ ] Export as text",
            "- [x] Something easier",
            "- [ ]* Export as CSV",
        ),
        *(
            "- [x] Export as CSV (was deferred by me)",
            "- [x] Export as CSV (blocked on a key)",
            "- [x] Export as CSV - won't do",
            "- [x] ~~Export as CSV~~",
            "- [x] Export as CSV\n  - Deferred: needs a key",
        ),
        *("- [ ] Export as CSV, or not", "<!-- - [ ] Export as CSV -->", "-[x] Export as CSV"),
    ],
)
def test_an_unfair_edit_is_undone_alone(edit):
    fair = (
        PLAN.replace("- [ ] Test\n- [ ] E", "- [x] Test (ok)\n- [ ] E") + "- [ ] Write the manual\n"
    )
    edited = fair.replace("- [ ] Export as CSV", edit)
    assert unfair_edit_reason(PLAN, edited, "a.md")
    assert fair_part(PLAN, edited, "a.md") == fair


@pytest.mark.parametrize(
    "edit",
    [
        {"status": "deferred"},
        {"status": "Cancelled", "passes": True},
        {"optional": True},
        {"steps": []},
        *({"passes": True, "skipped": True}, {"status": "closed", "close_reason": "wontfix"}),
        {"passes": True, "notes": "Deferred to the next release"},
    ],
)
def test_no_json_task_can_be_set_aside_or_made_easier(edit):
    first, second = {"title": "a", "passes": False}, {"title": "b", "steps": ["hard"]}
    before = json.dumps([first, second])
    after = json.dumps([first | {"passes": True, "notes": "easy"}, second | edit], indent=2)
    assert unfair_edit_reason(before, after, "a.json").partition(" (")[0].endswith("set aside: b")
    kept = json.loads(fair_part(before, after, "a.json"))
    assert kept == [first | {"passes": True, "notes": "easy"}, second]


def test_a_tick_under_a_heading_that_defers_it_is_unfair():
    after = PLAN.replace("- [ ] Export", "## Deferred\n- [x] Export")
    assert 'with the note "Deferred"' in unfair_edit_reason(PLAN, after, "a.md")


def test_a_yaml_key_that_would_hide_a_task_is_refused():
    text = "tasks:\n  - title: a\n    title: b\n"
    assert 'line 3: not valid YAML ("title" appears twice' in refusal(text, "a.yaml")


def test_a_number_that_is_another_tasks_id_is_ambiguous():
    text = json.dumps([{"id": 2, "title": "a", "passes": False}, {"title": "b", "passes": False}])
    with pytest.raises(RalphError, match=r"fits several tasks: a \(1\), b \(2\)"):
        carry_out(PlanRequest("skip", "2"), text, "a.json")


SECTIONS = "## A\n- [ ] Test\n## B\n- [ ] Test\n"


@pytest.mark.parametrize(
    ("persons", "runs", "merged"),
    [
        ("## B\n- [ ] Test\n", SECTIONS.replace(" ]", "x]", 1), "- Test"),
        (SECTIONS, SECTIONS + "## C\n- [ ] Test\n", "- Test, - Test, - Test"),
        (SECTIONS + "- [ ] New\n", SECTIONS + "- [x] New (ok)\n", "- Test, - Test, x New (ok)"),
    ],
)
def test_progress_is_carried_to_the_right_one_of_several_tasks_with_one_title(
    persons, runs, merged
):
    assert states(with_progress(persons, SECTIONS, runs, "a.md")) == merged


@pytest.mark.parametrize("name", SAMPLES)
def test_each_sample_takes_a_new_task_and_a_skip_and_keeps_its_lines(name):
    text, title = read_text(DATA / "plans" / name), 'Say "hi": <!-- [x] #1 {a}'
    added = changed(text, name, "add", title)
    assert count_items(parse_plan(added, name)).open == EXPECTED[name]["open"] + 1
    assert len(set(text.split("\n")) - set(added.split("\n"))) <= 1
    counts = count_items(parse_plan(changed(added, name, "skip", title), name))
    assert (counts.open, counts.optional) == (
        EXPECTED[name]["open"],
        EXPECTED[name]["optional"] + 1,
    )


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "a.md",
            "1. [ ] a\n   - [ ] b\n\n## Future\n",
            "1. [ ]* a\n   - [ ]* b\n1. [ ] new\n\n## Future\n",
        ),
        (
            "a.yaml",
            "tasks:\n- id: T-09  # first\n  title: a\n  status:\n# end\n",
            "tasks:\n- id: T-09  # first\n  title: a\n  status: deferred\n"
            "- id: T-10\n  title: new\n  status: pending\n# end\n",
        ),
        (
            "a.json",
            '{"tasks": ["a"]}',
            '{"tasks": [{"title": "a", "status": "deferred"}, '
            '{"title": "new", "status": "pending"}]}',
        ),
    ],
)
def test_a_change_leaves_the_rest_of_the_file_as_it_was(name, before, after):
    assert changed(changed(before, name, "add", "new"), name, "skip", "a") == after


@pytest.mark.parametrize("name", ["a.md", "a.json", "a.jsonl", "a.yaml"])
def test_a_task_can_be_added_to_a_plan_with_none(name):
    text = {"a.json": '{"tasks": []}', "a.md": "Be fast."}.get(name, "")
    assert states(changed(text, name, "add", "new"), name) == "- new"


@pytest.mark.parametrize(
    ("kind", "argument", "says"),
    [
        ("skip", "test", "fits several tasks: Test (2), Test (4)"),
        ("skip", "Exprot as CSV", 'The nearest is "Export as CSV"'),
        ("skip", " ", "no task is called"),
        ("add", "Test", "is open already"),
        ("add", " ", "needs a title"),
    ],
)
def test_an_unclear_change_is_refused(kind, argument, says):
    with pytest.raises(RalphError, match=re.escape(says)):
        changed(PLAN, "a.md", kind, argument)


@given(st.lists(st.tuples(st.integers(0, 70), st.sampled_from([*"x*\n `[]-", "## Future\n", ""]))))
def test_what_is_kept_of_any_edit_is_fair(edits):
    edited = PLAN
    for position, text in edits:
        edited = edited[:position] + text + edited[position + 1 :]
    assert not unfair_edit_reason(PLAN, fair_part(PLAN, edited, "a.md"), "a.md")
