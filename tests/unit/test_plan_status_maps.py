"""Plans that map each task to its status word, such as a sprint file."""

import json

import pytest
from harness import DATA
from plan_texts import changed, refusal, states, with_tick

from ralph_git.plans.plan import parse_plan
from ralph_git.plans.progress import fair_part, unfair_edit_reason, with_added_tasks, with_progress
from ralph_git.plans.waves import waves

NAME = "sprint-status.yaml"
SPRINT = (DATA / "plans/26-sprint-status.yaml").read_text()
CSV = "  2-1-export-as-csv: backlog\n"
LAST = "  epic-2-retrospective: optional\n"


@pytest.mark.parametrize(
    ("stories", "expected"),
    [
        ("epic-1: contexted, 1-1-a: done, 1-2-b: needs-qa, 1-3-c: ''", "x 1-1-a, - 1-2-b, - 1-3-c"),
        ("epic-1: done, 1-1-a: drafted", "- 1-1-a"),
        ("epic-1: backlog, epic-1-retrospective: optional", "- epic-1, ? epic-1-retrospective"),
        ("epic-1: deferred, 1-1-a: backlog, hotfix: backlog", "? 1-1-a, - hotfix"),
        ("epic-1: done, 1-1-a: done, extra-epic-1: backlog, e1-1-b: review", "x 1-1-a, - e1-1-b"),
        ("1-1-a: {status: done}, 1-2-b: needs-qa", "x 1-1-a, - 1-2-b"),
        ("epic-1: {1-1-a: done, 1-2-b: backlog}", "x 1-1-a, - 1-2-b"),
        ("epic-1: {status: backlog, stories: {1-1-a: review}}", "- 1-1-a"),
    ],
)
def test_stories_are_tasks_and_their_epics_are_phases(stories, expected):
    assert states(f"project: shop\ndevelopment_status: {{{stories}}}", NAME) == expected


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ({"board": {"b": "Done", "c": "todo", "d": "with Kim"}}, "- a, x b, - c, - d"),
        ({"sprint": {"story_status": {"b": "with Kim"}}}, "- a, - b"),
        ({"checks": {"lint": True, "types": "optional"}}, "- a"),
        ({"metadata": {"design": "done"}}, "- a"),
        ({"release": {"phase": "in-progress", "owner": "Kim"}}, "- a"),
        ({"board": {"T1": "pending"}}, "- a"),
    ],
)
def test_a_map_under_any_key_has_tasks_if_its_values_tell_of_progress(other, expected):
    plan = {"tasks": [{"id": "T1", "title": "a", "passes": False}]} | other
    assert states(json.dumps(plan), "a.json") == expected


def test_an_action_item_with_no_title_is_refused():
    assert "line 21: a task has no title" in refusal(SPRINT.replace("action:", "owner:"), NAME)


def test_epics_go_in_order():
    assert waves(parse_plan(SPRINT, NAME))[:2] == [[1, 2], [4]]


def test_a_tick_a_skip_and_a_new_story_each_change_one_line():
    done, deferred = (CSV.replace("backlog", word) for word in ("done", "deferred"))
    assert with_tick(SPRINT, NAME, "2-1-export-as-csv") == SPRINT.replace(CSV, done)
    assert changed(SPRINT, NAME, "skip", "csv") == SPRINT.replace(CSV, deferred)
    assert changed(SPRINT, NAME, "add", "Sync") == SPRINT.replace(LAST, f"{LAST}  Sync: backlog\n")


def test_the_agent_may_move_stories_and_epics_along():
    edited = SPRINT.replace("epic-1: in-progress", "epic-1: done").replace(": review", ": done")
    assert not unfair_edit_reason(SPRINT, edited.replace(": backlog", ": in-progress"), NAME)


@pytest.mark.parametrize(
    ("old", "new"),
    [(CSV, ""), (CSV, CSV.replace("backlog", "optional")), ("epic-2: backlog", "epic-2: dropped")],
)
def test_a_story_that_the_agent_set_aside_comes_back_and_its_tick_stays(old, new):
    fair = SPRINT.replace(": review", ": done")
    edited = fair.replace(old, new)
    assert unfair_edit_reason(SPRINT, edited, NAME).endswith("set aside: 2-1-export-as-csv")
    assert fair_part(SPRINT, edited, NAME) == fair


def test_ticks_and_new_stories_are_carried_into_another_version():
    xml = "  2-2-export-as-xml: backlog\n"
    runs = SPRINT.replace(": review", ": done").replace(CSV, CSV + xml)
    persons = SPRINT.replace("ready-for-dev\n", "deferred\n")
    added = persons.replace(LAST, LAST + xml)
    assert with_added_tasks(persons, SPRINT, runs, NAME) == added
    assert with_progress(persons, SPRINT, runs, NAME) == added.replace(": review", ": done")
