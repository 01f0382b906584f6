"""Telling a line that explains a mark from a task. In doubt, it is a task."""

import re

from ralph_git.plans.markdown_blocks import Outline

_MARK = r"(?:\[[^\]]{0,3}\]\*?|[☐☑☒⬜🔲])"
_STATE = (
    r"(?:to.?do|not (?:yet )?(?:started|done)|open|pending|incomplete|done|completed?|finished"
    r"|in.progress|started|blocked|skipped|deferred|cancell?ed|optional|failed|on hold|unclear)"
)
_DEFINITION = re.compile(rf"\W*{_MARK} (=|marks|means|indicates|denotes) ")
_ONE_LINE = re.compile(rf"\W*(?:{_MARK}\W{{1,5}}{_STATE}\W{{1,5}}?){{1,9}}{_MARK}", re.IGNORECASE)
_ENTRY = re.compile(rf"\W*?({_MARK})\W+{_STATE}(?: task)?\W*?((?:[^\w\s] ?\w.*)?)", re.IGNORECASE)
_LINES_ABOVE = 20


def is_legend(outline: Outline, index: int) -> bool:
    """Return True for `[!] = blocked`, `[ ] open, [x] done`, and a list of such below "Legend"."""
    line = outline.lines[index][:300]
    if _DEFINITION.match(line) or _ONE_LINE.match(line):
        return True
    if not (entry := _ENTRY.fullmatch(line)):
        return False
    nearby = (
        _ENTRY.fullmatch(other[:300]) for other in outline.lines[max(index - 2, 0) : index + 3]
    )
    if not any(other and other[1] != entry[1] for other in nearby):
        return False
    # "- [ ] Pending: the migration" below "Status" is a task.
    words = "legend" if entry[2] else r"legend|key|status|mark|symbol|notation|meaning"
    return bool(re.search(words, _introduction(outline, index), re.IGNORECASE))


def _introduction(outline: Outline, index: int) -> str:
    """Return the nearest line above that has words and no mark."""
    above = reversed(outline.lines[max(index - _LINES_ABOVE, 0) : index])
    return next(
        (line for line in above if re.search(r"\w", line) and not re.search(_MARK, line)), ""
    )
