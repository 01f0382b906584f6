"""The ways other than a box in which one line of text can give a task's state."""

import re
import unicodedata
from typing import Literal, NamedTuple

# How sure it is that a mark belongs to a task:
#   sure: it is used for nothing else
#   likely: if its neighbours have marks too
#   possible: if it also stands in a list that is introduced as one of tasks
Certainty = Literal["sure", "likely", "possible"]


class Mark(NamedTuple):
    is_open: bool
    certainty: Certainty


_TO_DO = r"to[ _-]?do|not[ _-](?:yet[ _-])?(?:started|done)|待办|未开始"
_UNDER_WAY = (
    r"pending|in[ _-]?(?:progress|review)|doing|wip|backlog|ready[ _-]for[ _-]dev|blocked"
    r"|incomplete|进行中|未完成"
)
_VAGUELY_OPEN = r"open|new|ready|planned|started|review|waiting|next|on[ _-]hold|no|false"
_DONE = r"done|completed?|finished|closed|yes|true|已?完成"
_WORD = re.compile(
    rf"(?:(?P<sure>{_TO_DO})|(?P<likely>{_UNDER_WAY})|(?P<possible>{_VAGUELY_OPEN})|{_DONE})"
    r"(?=[\W_]*$|\s*[^\w\s-]|\s+-)",  # "pending (Kim)", but not "pending orders"
    re.IGNORECASE,
)
_TICKS, _UNDER_WAY_SIGNS, _VAGUE_SIGNS = "✅✔✓🟢", "⏳⌛🚧🔄🔜⬜🔲◻□○◯⭕", "❌✗✘🔴🟠🟡⚪"

# Bullets, numbers and heading marks of Markdown, Org, AsciiDoc and reST, and HTML's tags.
_LEAD = re.compile(r"\s*(?:(?:[-+•]|[*=.#]{1,6}|#\.|\d[\d.]{0,8}[.)])\s+|<[^<>]{1,200}>\s*)*")
# "TODO items can be deleted" is a requirement for a todo app.
_AS_A_NOUN = r"(?i:lists?|apps?|application|items?|comments?|entries|is|are|can|and|or|to)\b"
_KEYWORD = re.compile(
    r"(?:[*_]{1,2}|#\+)?(?:(?P<sure>TODO|DOING|To-?[Dd]o(?=:)|todo(?=::))"
    rf"|(?P<likely>WIP|NEXT|WAITING|LATER|NOW|STARTED|IN[ _-]PROGRESS)|DONE)"
    rf"(?:\(\w+\))?[*_]{{0,2}}(?::{{1,2}}[*_]{{0,2}}\s*|\s+(?!{_AS_A_NOUN}))[^\w|/→>,]{{0,9}}\w"
)
_TAG = re.compile(r"(?<!\S)@(?:(done)|todo|today|started)(?:\([^()]*\))?(?:\s+@\S+)*\s*$")
_TODO_TXT = re.compile(r"(?:(?P<done>x)|\([A-Z]\)) (?:\d{4}-\d\d-\d\d |.*\s[+@][^\W\d])")
_LAST_PART = re.compile(r"(?:[(\[:—–]|\s-{1,2}\s)([^(\[:—–]{2,24})$")
_FIRST_PART = re.compile(r"[*_]*[(\[]([^()\[\]]{2,20})[)\]][*_]*\s+\w")
_ABOUT_A_STATE = re.compile(r"(?i)\b(?:status|state|default|initial|result|expected|actual)\b")
_FIELD = re.compile(
    r"(?:^[^\w\"]{0,20}|[|·<]\s?|\*\*|\s(?=[\w-]+=[\"'])(?:data-)?|(?P<in_sentence>[(,;] ?))_{0,2}"
    r"(?:(?:status|state|状态)[*_]{0,2} ?[:=>：]"
    r"|(?:done|completed|passes)[*_]{0,2} ?[:=>](?=\W{0,4}(?:true|false|yes|no)\b))"
    r"(?P<value>.{1,40})",
    re.IGNORECASE,
)
_CHECKBOX = re.compile(r"(?i)(?:^\W*|>\s*)<input\b[^<>]{0,200}\btype=[\"']?checkbox")
_TASK_TAG = re.compile(r"(?:^\s*|>)<(?:task|todo)\s[^<>]*=|^\[\[(?:tasks?|todos?)\]\]|^todos:$")


def without_lead(line: str) -> str:
    """Return a line without its bullet, number or heading marks."""
    lead = _LEAD.match(line)
    return line[lead.end() if lead else 0 :].strip()


def of_value(value: str) -> Mark | None:
    """Read a table's cell or a field's value, such as "⏳ In progress"."""
    word = _WORD.match(re.sub(r"^[\W_]+", "", value))
    if word is None:
        return _of_sign(value.strip(" *_")[:1])
    if word["sure"]:
        return Mark(True, "sure")
    if word["possible"]:
        return Mark(True, "possible")
    return Mark(bool(word["likely"]), "likely")


def of_field(line: str) -> Mark | None:
    """Read `Status: todo`, `done = false`, `<status>todo</status>` and the like."""
    field = _FIELD.search(line)
    if not field:
        return None
    value = field["value"].strip(" *_")
    choices = filter(None, map(of_value, re.split(r"[|/,→]|->| or ", value)))
    if len(list(choices)) > 1:  # as in "status: todo, doing or done"
        return None
    mark = of_value(value)
    if mark and field["in_sentence"] and mark.certainty != "sure":
        return None  # as in "an order is saved (status: pending)"
    return mark


def of_syntax(line: str) -> Mark | None:
    """Read the syntax that Org, TaskPaper, todo.txt, HTML, XML and TOML have for a task."""
    if _CHECKBOX.search(line) or _TASK_TAG.search(line):
        return Mark(True, "sure")
    tag = _TAG.search(line)
    if tag:
        return Mark(not tag[1], "sure")
    todo_txt = _TODO_TXT.match(line)
    if todo_txt:
        return Mark(not todo_txt["done"], "sure")
    text = without_lead(line)
    keyword = _KEYWORD.match(text)
    # An indented "# TODO" is a comment in pasted code.
    if not keyword or line.startswith(" #"):
        return None
    if keyword["likely"]:
        return Mark(True, "possible")
    # A lone "TODO: ask Kim" in a paragraph is its author's note.
    return Mark(bool(keyword["sure"]), "likely" if text == line.strip() else "sure")


def of_entry(text: str) -> Mark | None:
    """Read a sign or a word at either end of a list item or a heading, or its strike-through."""
    if re.match(r"[*_]*(?:~~.+~~|<(?:s|del)>)", text):
        return Mark(False, "possible")
    parts = [_FIRST_PART.match(text)]
    if not _ABOUT_A_STATE.search(text):  # as in "Default: pending"
        parts.append(_LAST_PART.search(text))
    for part in filter(None, parts):
        mark = of_value(part[1])
        if mark and mark.certainty != "possible":
            return mark
    bare = text.strip(" *_\ufe0f")
    return _of_sign(bare[:1]) or _of_sign(bare[-1:])


def is_decorated(text: str) -> bool:
    """Return whether a text starts with an emoji that gives no state."""
    return bool(text) and unicodedata.category(text[0]) == "So" and not _of_sign(text[0])


def _of_sign(sign: str) -> Mark | None:
    if not sign:
        return None
    if sign in _VAGUE_SIGNS:  # these also stand for "out of scope" and for priorities
        return Mark(True, "possible")
    if sign in _UNDER_WAY_SIGNS + _TICKS:
        return Mark(sign not in _TICKS, "likely")
    return None
