"""Objects that map each task to its status word, as a BMAD sprint file does under its own key."""

import re
from collections.abc import Iterable
from typing import Any

from ralph_git.plans import vocabulary
from ralph_git.plans.item import Place
from ralph_git.plans.vocabulary import normalize

_NAME = re.compile(r"(development|story|stories|tasks?|features?)status(es)?")
# A setting may be "true", "optional" or "skip". Only work is in one of these states.
_PROGRESS = {
    *("backlog", "todo", "pending", "notstarted", "readyfordev", "inprogress", "review"),
    *("done", "completed"),
}
_EPIC = re.compile(r"(?:[a-z]+-)?epic[-_ ]?(\d+)", re.IGNORECASE)
_STORY = re.compile(r"\D{0,12}(\d+)[a-z]?[-._]", re.IGNORECASE)


def is_status_map(members: dict[Any, Any], place: Place) -> bool:
    """Return whether an object's name says so, or else most of its values."""
    if not place:
        return False
    if _NAME.fullmatch(normalize(place[-1])):
        return True
    if any(isinstance(key, int) or normalize(key) in vocabulary.ABOUT_PLAN for key in place):
        return False
    if vocabulary.has_state(vocabulary.fields_of(members)):  # it is one thing with a status
        return False
    states = [normalize(value) for value in members.values() if vocabulary.is_state(value)]
    return 2 * len(states) > len(members) and not _PROGRESS.isdisjoint(states)


def epics_of_stories(keys: Iterable[str]) -> dict[str, str]:
    """Map each story such as 2-1-export to the nearest epic above it that has its number."""
    latest: dict[str, str] = {}
    epics = {}
    for key in keys:
        epic, story = _EPIC.fullmatch(key), _STORY.match(key)
        if epic:
            latest[epic[1]] = key
        elif story and story[1] in latest and not key.startswith(latest[story[1]] + "-retro"):
            epics[key] = latest[story[1]]
    return epics
