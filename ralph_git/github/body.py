"""The title and the description of a pull request."""

import re
from itertools import accumulate, pairwise
from typing import NamedTuple

from ralph_git import templates
from ralph_git.model.task import Issue
from ralph_git.report import format, report
from ralph_git.report.overview import Overview, cleaned
from ralph_git.text import without_closing_keywords, without_mentions

MAX_BYTES = 65_000  # GitHub takes 65,536 characters
UNFINISHED = "WIP: "  # also shows where there are no drafts, and makes one on Gitea
_START = re.compile(r"<!-- ralph-git: pushed ([0-9a-f]{40})( as a draft)? -->")
_END = "<!-- ralph-git: end -->"
_CUT = "\n*Cut to fit. `ralph report` has all of it.*\n\n"


class Marker(NamedTuple):
    """What ralph last did to a pull request, in a comment at the start of the report."""

    commit: str = ""
    is_draft: bool = False

    def __str__(self) -> str:
        return f"<!-- ralph-git: pushed {self.commit}{' as a draft' if self.is_draft else ''} -->"


def read_marker(description: str) -> Marker:
    return Marker(found[1], bool(found[2])) if (found := _START.search(description)) else Marker()


def marked_as_draft(description: str) -> str:
    return _START.sub(lambda found: str(Marker(found[1], is_draft=True)), description, count=1)


def title(overview: Overview) -> str:
    return _inert(format.goal(cleaned(overview).run)).removesuffix(":")


def with_state(title: str, is_draft: bool) -> str:
    return (UNFINISHED if is_draft else "") + title.removeprefix(UNFINISHED)


def issue_line(issue: Issue | None, repository: str, closes: bool) -> str:
    if not issue:
        return ""
    prefix = "" if issue.repository == repository else issue.repository
    return f"{'Closes' if closes else 'Work on'} {prefix}#{issue.number}.\n\n"


def description(
    overview: Overview, old: str, marker: Marker, heading: str, notes: list[str]
) -> str:
    """Return the report between two markers. What people wrote outside them stays."""
    start = _START.search(old)
    before = old[: start.start()] if start else old
    head = f"{before.strip()}\n\n{marker}\n{heading}".lstrip()
    tail = f"\n{_END}{old.rpartition(_END)[2] if start and _END in old else ''}"
    text = "".join(f"> {templates.escape_markdown(note)}\n\n" for note in notes)
    text = _inert(text + report.markdown(overview, with_next_steps=False))
    return head + fit(text, MAX_BYTES - len((head + tail).encode())) + tail


def fit(markdown: str, room: int) -> str:
    """Shorten the longest sections until all have that many bytes. No code block is left open."""
    from markdown_it import MarkdownIt

    lines, tokens = re.findall(r"(?m)^.*\n?", markdown), MarkdownIt().parse(markdown)
    in_code = {n for t in tokens if t.type == "fence" and t.map for n in range(*t.map)[1:]}
    starts = [t.map[0] for t in tokens if t.type == "heading_open" and t.tag == "h2" and t.map]
    offsets = [0, *accumulate(len(line.encode()) for line in lines)]
    spans = sorted(pairwise([0, *starts, len(lines)]), key=lambda s: offsets[s[1]] - offsets[s[0]])
    sections = {}
    for position, (start, end) in enumerate(spans):
        share, section = room // (len(spans) - position), "".join(lines[start:end])
        if offsets[end] - offsets[start] > share:
            limit = offsets[start] + share - len(_CUT)
            ends = (n for n in range(start, end) if offsets[n] <= limit and n not in in_code)
            section = "".join(lines[start : max(ends, default=start)]) + _CUT
        sections[start, end], room = section, room - len(section.encode())
    return "".join(sections[span] for span in sorted(sections))


def _inert(text: str) -> str:
    """Return text that mentions nobody, closes no issue and has no marker, even in code blocks."""
    text = text.replace("<!-- ralph-git", "<!--\u200b ralph-git")
    return without_closing_keywords(without_mentions(text))
