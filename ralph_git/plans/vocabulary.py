"""The keys and words of JSON and YAML plans. All are compared in their normalized form."""

import unicodedata
from collections.abc import Iterator
from typing import Any

Fields = dict[str, Any]  # an object, by normalized key

TITLES = (
    *("title", "name", "description", "task", "summary", "subject", "text", "content", "story"),
    "action",
)
STATUSES = ("status", "state")
SURE_FLAGS = ("passes", "completed")  # beside one of these, no flag but "done" ticks a task
FLAGS = (
    *(*SURE_FLAGS, "done", "passed", "passing", "complete", "finished", "checked"),
    *("implemented", "isdone", "iscomplete", "iscompleted"),
)
DETAILS = ("description", "acceptancecriteria", "steps")
DEPENDENCIES = ("dependson", "dependencies", "depends", "blockedby", "deps")

SUBTASKS = {"subtasks", "children", "subitems", "substories"}
PHASES = {"phases", "milestones", "epics", "sprints", "stages", "sections", "groups", "waves"}
# In these lists, a string is a task too.
TEXT_LISTS = {
    *("tasks", "subtasks", "todos", "userstories", "stories", "issues", "tickets", "bugs"),
    *("todo", "backlog", "open", "pending", "remaining", "doing", "inprogress", "blocked"),
    *("done", "completed"),
}
TASK_LISTS = {"features", "items", "actionitems", *TEXT_LISTS, *SUBTASKS}
# Outside a task list, these have no tasks, even if they have a status.
RECORDS = {
    *("history", "comments", "notes", "changelog", "log", "risks", "decisions", "assumptions"),
    *("questions", "openquestions", "legend", "statuslegend", *DEPENDENCIES),
}
ABOUT_PLAN = {"metadata", "meta", "project", "config", "settings", "summary", "stats", "progress"}

_DONE = {
    *("true", "yes", "1", "x", "✓", "✔", "✅"),
    *("done", "completed", "complete", "closed", "finished"),
    *("passing", "passed", "pass", "resolved", "fixed", "verified", "shipped", "完成", "已完成"),
}
_SET_ASIDE = {
    *("deferred", "cancelled", "canceled", "skipped", "skip", "optional", "postponed", "dropped"),
    *("wontfix", "wontdo", "obsolete", "abandoned", "tombstone"),
}
_SEPARATORS = str.maketrans("", "", "-_ '’")
_OPEN = {
    *("false", "no", "0", "open", "pending", "todo", "backlog", "planned", "notstarted"),
    *("draft", "drafted", "ready", "readyfordev", "started", "inprogress", "doing", "wip"),
    *("review", "inreview", "readyforreview", "blocked", "onhold", "failing", "failed"),
    *("notdone", "incomplete", "reopened", "待办", "未开始", "进行中", "未完成"),
}


def normalize(word: object) -> str:
    """Make dependsOn, depends_on and DependsOn the same."""
    return unicodedata.normalize("NFKC", scalar(word)).lower().translate(_SEPARATORS).rstrip(".")


def scalar(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def fields_of(value: object) -> Fields:
    return {normalize(k): each for k, each in value.items()} if isinstance(value, dict) else {}


def title_key(fields: Fields) -> str:
    return next((key for key in (*TITLES, "id") if scalar(fields.get(key))), "")


def has_state(fields: Fields) -> bool:
    return any(key in fields and not isinstance(fields[key], list) for key in (*STATUSES, *FLAGS))


def is_state(value: object) -> bool:
    """Return whether a value can only be a state, whatever its key."""
    return len(word := normalize(value)) > 1 and word in _DONE | _SET_ASIDE | _OPEN


def is_done(fields: Fields) -> bool:
    """Return whether a field says that the task is done, and no other field denies it."""
    if any(normalize(fields.get(key)) in _OPEN for key in (*STATUSES, *FLAGS)):
        return False
    flags = (*SURE_FLAGS, "done") if fields.keys() & SURE_FLAGS else FLAGS
    return any(normalize(fields[key]) in _DONE for key in fields.keys() & {*STATUSES, *flags})


def is_optional(fields: Fields) -> bool:
    is_set_aside = any(normalize(fields.get(key)) in _SET_ASIDE for key in STATUSES)
    return is_set_aside or normalize(fields.get("optional")) in _DONE


def dependencies(fields: Fields) -> Iterator[str]:
    """Yield the ids or titles. Beads has an object for each link, of which only some block."""
    named: object = next((fields[key] for key in DEPENDENCIES if fields.get(key)), [])
    for each in named if isinstance(named, list) else [named]:
        link = fields_of(each) or {"id": each}
        name = scalar(link.get("dependsonid") or link.get("id") or link.get("title"))
        is_blocking = normalize(link.get("type", "blocks")) == "blocks"
        if is_blocking and name.lower() not in ("", "null", "none", "~"):
            yield name
