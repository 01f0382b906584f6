"""Recognizing the words that say that a task is put off, in a heading or in a note on a tick."""

import re

_OPTIONAL = r"(?:optional|future|nice[ -]to[ -]haves?)"
_WORK = (
    r"(?:work|tasks?|items?|features?|enhancements?|improvements?|ideas?|extras?|extensions?"
    r"|goals?|steps?|plans?|considerations?|directions?|polish|stuff|backlog|roadmap|scope"
    r"|phases?|releases?|versions?|follow.?ups?|stretch|requirements?|additions?|todos?|and|or)"
)
_SEPARATOR = r"(?:[^\w\s-]|\s-|^-?|$)"
# As in "Future work" and "Polish (optional)", but not in "Optional chaining".
_OPTIONAL_HEADING = re.compile(
    rf"{_SEPARATOR}[\s\d]*(?:(?:possible|potential|for(?: the)?|{_WORK}) ){{0,3}}{_OPTIONAL}"
    rf"(?: (?:{_WORK}|{_OPTIONAL})){{0,4}}[ \d]*{_SEPARATOR}",
    re.IGNORECASE,
)
_STATE = (
    r"(?:deferr?(?:ed|ing)?|skipp(?:ed|ing)|cancell?ed|postponed|descoped|optional|blocked|dropped"
    r"|obsolete|later|n/a|partly|partial(?:ly)?)"
)
# As in "deferred to v2", but not in "skipped rows are logged" or "12 pass, 1 skipped".
_NOT_DONE = re.compile(
    rf"{_SEPARATOR}\s*(?:(?:it|this|task|was|is|now|only|but|status|marked|as) ){{0,4}}{_STATE}"
    r"(?!: 0|[-.]\w)\s*(?:\W|$|(?:to|until|for|because|since|as|due|by|on|per|done|implemented)\b)"
    r"(?<!\w )|\b(?:won.?t ?(?:do|fix)|not (?:yet )?(?:done|implemented|needed|required)"
    r"|out of scope|do \w* ?later|blocked (?:on|by))\b",
    re.IGNORECASE,
)


def is_optional_heading(text: str) -> bool:
    return bool(_OPTIONAL_HEADING.search(text[:300]))


def takes_tick_back(note: str) -> bool:
    return bool(_NOT_DONE.search(" ".join(note[:2000].replace("_", " ").split())))
