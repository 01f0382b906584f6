"""The YAML at the top of a Markdown file, where Cursor keeps a plan's todos."""

import re

from ralph_git.plans import vocabulary
from ralph_git.plans.item import Place
from ralph_git.plans.vocabulary import fields_of, normalize

_START = re.compile(r"\s*+(?<![ \t])---[ \t]*\n(?=(?:[ \t]*+(?:#.*+)?\n)*+[\w\"'][^:\n]*+:)")
_END = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"^([ \t{-]*+)[\"']?([\w-]++)[\"']?[ \t]*+:", re.MULTILINE)


def with_tasks_in(text: str) -> str:
    """Return the text up to the end of its front matter, if that may have tasks.

    Any other front matter need not be valid YAML. The first `---` stays, so that each position in
    the result is the same in the file.
    """
    start = _START.match(text)
    end = _END.search(text, start.end()) if start else None
    if not start or not end:
        return ""
    for indent, key in _KEY.findall(text, start.end(), end.start()):
        # A status that is not indented is the document's.
        if is_task_key(key) or (indent and vocabulary.has_state({normalize(key): ""})):
            return text[: end.start()]
    return ""


def is_task_key(key: object) -> bool:
    return normalize(key).endswith(("todo", "todos", "tasks", "developmentstatus"))


def is_task(value: object, place: Place) -> bool:
    """Front matter also lists related issues, features and the like, which are no work."""
    if any(map(is_task_key, place[:-1])):
        return True
    return isinstance(place[-1], int) and vocabulary.has_state(fields_of(value))
